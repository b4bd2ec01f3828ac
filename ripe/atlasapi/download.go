package atlasapi

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
	"github.com/mpat-go/mpat/ripe/atlas"
)

// maxWindowResults bounds the memory of a download at about 100 MB.
const maxWindowResults = 100 * resultsPerWindow

// errAskForLess stops the retries of a request, so that the download can request half the time
// range instead.
var errAskForLess = errors.New("halving the time range of each request")

// A download reads one window, in as many requests as it takes.
type download struct {
	client *Client
	emit   func([]atlas.Result) error

	answers int              // how many answers have been read, including the current one
	seen    map[identity]int // for each emitted result, the number of the last answer that held it
	seed    maphash.Seed
}

// An identity distinguishes the results of one measurement. It includes a hash of the content,
// because Atlas does not promise that a probe has only one result a second.
type identity struct {
	probe, start uint32
	content      uint64
}

// download emits each of a window's results once.
func (c *Client) download(ctx context.Context, w window, emit func([]atlas.Result) error) error {
	d := download{client: c, emit: emit, seen: map[identity]int{}, seed: maphash.MakeSeed()}
	end := min(w.end, time.Now().Unix()+1)
	for next, length := w, end-w.start; next.start < end; {
		next.end = min(next.start+length, end)
		switch err := d.readWithRetries(ctx, next); {
		case errors.Is(err, errAskForLess):
			mpat.Count(ctx, HalvedRequests, 1)
			mpat.Announce(ctx, err.Error())
			length = (next.end - next.start + 1) / 2
		case err != nil:
			return err
		default:
			next.start = next.end
		}
	}
	return nil
}

// readWithRetries reads a time range with retries. It returns errAskForLess after two failures
// that suggest the range is too large, or after one such failure that is permanent. A range of
// minWindow or less is never halved, and gets all its attempts.
func (d *download) readWithRetries(ctx context.Context, w window) error {
	suspicions := 0
	return d.client.retry(ctx, w.String(), func() error {
		err := d.read(ctx, w)
		if errors.Is(err, errBlank) {
			// A blank answer may mean that there are no results, or may be a failure. Ask
			// again, and take a second blank answer to mean that there are none.
			if err = d.read(ctx, w); errors.Is(err, errBlank) {
				mpat.Count(ctx, BlankAnswers, 1)
				return nil
			}
		}
		if !mayBeTooLarge(err) || w.end-w.start <= int64(minWindow/time.Second) {
			return err
		}
		if suspicions++; suspicions == 2 || retry.IsPermanent(err) {
			return retry.Permanent(fmt.Errorf("%w; %w", err, errAskForLess))
		}
		return err
	})
}

func mayBeTooLarge(err error) bool {
	return web.HasStatus(err, http.StatusRequestEntityTooLarge, http.StatusGatewayTimeout) || errors.Is(err, errBrokeOff) || errors.Is(err, web.ErrIdle)
}

// read makes one request, and emits the results that are new. It is not known whether Atlas
// includes the second "stop". So read sends w.end, the first second after the window, and
// drops any results outside the window.
func (d *download) read(ctx context.Context, w window) error {
	parameters := url.Values{"start": {strconv.FormatInt(w.start, 10)}, "stop": {strconv.FormatInt(w.end, 10)}}
	if len(w.probes) > 0 && len(w.probes) <= maxProbesInURL {
		parameters.Set("probe_ids", joinIDs(w.probes))
	}
	requestCtx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	response, err := d.client.get(requestCtx, fmt.Sprintf("measurements/%d/results/", w.measurement), parameters)
	if err != nil {
		return err
	}
	defer response.Body.Close()

	d.answers++
	var bounds boundsCheck
	for results, err := range d.client.decodeAnswer(response.Body, hangUp).Batches(ctx) {
		if err != nil {
			return err
		}
		bounds.add(w, results)
		results = slices.DeleteFunc(results, func(r atlas.Result) bool { return !w.holds(&r) || !d.isNew(ctx, &r) })
		if len(d.seen) > maxWindowResults {
			return retry.Permanent(fmt.Errorf("the window is over the limit of %d results; choose a shorter window", maxWindowResults))
		}
		if err := d.emit(results); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return bounds.err()
}

func (w window) holds(r *atlas.Result) bool {
	_, selected := slices.BinarySearch(w.probes, r.ProbeID)
	return (selected || len(w.probes) == 0) && w.start <= r.Start.Unix() && r.Start.Unix() < w.end
}

func (d *download) isNew(ctx context.Context, r *atlas.Result) bool {
	id := d.identify(r)
	answer, seen := d.seen[id]
	if answer == d.answers {
		mpat.Count(ctx, RepeatedResults, 1)
	}
	d.seen[id] = d.answers
	return !seen
}

// identify hashes the measured values. It does not hash the JSON text, whose keys can come in
// any order.
func (d *download) identify(r *atlas.Result) identity {
	type fact struct {
		addr   [16]byte
		number int64
	}
	var h maphash.Hash
	h.SetSeed(d.seed)
	add := func(addr netip.Addr, number int64) { maphash.WriteComparable(&h, fact{addr.As16(), number}) }
	add(r.Destination, int64(r.ParisID))
	add(r.Source, r.End.Unix())
	for _, hop := range r.Hops {
		add(netip.Addr{}, int64(hop.TTL))
		for i := range hop.Replies {
			add(hop.Replies[i].From, int64(hop.Replies[i].RTT))
		}
	}
	return identity{uint32(r.ProbeID), uint32(r.Start.Unix()), h.Sum64()}
}

// A boundsCheck detects that Atlas selected an answer's results by stored_timestamp, and not
// by when they began. The client would then lose every result that began in one window and was
// stored in another.
type boundsCheck struct{ beganEarlier, storedOutside bool }

func (b *boundsCheck) add(w window, results []atlas.Result) {
	const rounding = 60 // Atlas keeps results by the minute
	for i := range results {
		stored := results[i].Stored.Unix()
		b.beganEarlier = b.beganEarlier || results[i].Start.Unix() <= w.start-rounding
		b.storedOutside = b.storedOutside || stored < w.start || stored > w.end
	}
}

func (b *boundsCheck) err() error {
	if b.beganEarlier && !b.storedOutside {
		return retry.Permanent(errors.New("the service chose results by when they were stored and not by when they began, so some would be missed"))
	}
	return nil
}
