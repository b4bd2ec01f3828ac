package ripe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/web"
	"github.com/mpat-go/mpat/ripe/rib"
	"github.com/mpat-go/mpat/store"
)

// A Query asks for the prefixes of both families that some ASes originate, without
// default routes, single addresses and private space. It is an immutable value,
// and a source: nothing is asked before it is read.
//
// It yields nothing until every AS has answered, all from one snapshot. Without
// [Query.On] or [Query.At], that is the newest. If an AS fails, the error is an [*ASError].
type Query struct {
	client *Client
	asns   []uint32
	at     time.Time
	err    error
}

// ASNs begins a query for the given ASes. Repeats are dropped.
func (c *Client) ASNs(asns ...uint32) Query { return Query{client: c, asns: distinct(asns)} }

// Tier1 begins a query for the ASes of [Tier1].
func (c *Client) Tier1() Query { return c.ASNs(Tier1()...) }

// On chooses one of a date's snapshots. The date is the one that the value shows, whatever its zone.
func (q Query) On(date time.Time, when TimeOfDay) Query {
	q.at, q.err = when.on(date), timeOfDayNames.Check(when)
	return q
}

// At chooses the last snapshot taken at or before a time, or the newest for the zero Time.
func (q Query) At(t time.Time) Query {
	q.at, q.err = t.UTC(), nil
	return q
}

func (q Query) snapshot() time.Time { return q.at.Truncate(snapshotInterval) }

// String names the ASes and the snapshot.
func (q Query) String() string {
	names := make([]string, len(q.asns))
	for i, asn := range q.asns {
		names[i] = fmt.Sprint("AS", asn)
	}
	if q.at.IsZero() {
		return "the newest snapshot of " + strings.Join(names, ", ")
	}
	return "the snapshot " + q.snapshot().Format(time.RFC3339) + " of " + strings.Join(names, ", ")
}

// Fetch writes the prefixes to a table, all or nothing. Under [store.Append], rows
// that the table holds are skipped and counted. If the answer about an AS in a chosen
// snapshot has changed since it was fetched, it replaces that AS's earlier rows.
func (q Query) Fetch(ctx context.Context, db *store.Store, dest store.Destination) (mpat.Stats, error) {
	if err := q.validate(); err != nil {
		return mpat.Stats{}, err
	}
	dest.Provenance.Source = cmp.Or(dest.Provenance.Source, web.Redact(q.client.web.Endpoint))
	dest.Provenance.Selection = cmp.Or(dest.Provenance.Selection, q.String())
	return Codec.Load(ctx, db, dest, q.inputs()...)
}

// inputs has one for each AS. The first that is read asks about them all, in parallel.
func (q Query) inputs() []store.Input[Prefix] {
	var (
		asked   sync.Once
		answers []answer
		err     error
	)
	inputs := make([]store.Input[Prefix], len(q.asns))
	for i, asn := range q.asns {
		inputs[i].Rows = mpat.SourceFunc[Prefix](func(ctx context.Context, emit func([]Prefix) error) error {
			if asked.Do(func() { answers, err = q.askAll(ctx) }); err != nil {
				return err
			}
			return emit(answers[i].prefixes(ctx, asn))
		})
		inputs[i].Where = func() string {
			return fmt.Sprintf("asn = %d AND toUInt32(query_time) = %d", asn, answers[i].snapshot.Unix())
		}
		if !q.at.IsZero() { // "the newest" is another snapshot each time
			inputs[i].ID = fmt.Sprintf("RIPEstat AS%d at %s", asn, q.snapshot().Format(time.RFC3339))
		}
	}
	return inputs
}

// Routes gives each prefix as a route with one origin, for what takes a routing table.
func (q Query) Routes() mpat.Source[rib.Route] {
	return mpat.Map(mpat.From(q), func(p Prefix) rib.Route { return rib.Route{Prefix: p.Network, Origins: []uint32{p.ASN}} })
}

// Batches implements [mpat.Source]. A batch is one AS's prefixes, sorted, in the order of the ASes.
func (q Query) Batches(ctx context.Context) iter.Seq2[[]Prefix, error] {
	return mpat.SourceFunc[Prefix](func(ctx context.Context, emit func([]Prefix) error) error {
		answers, err := q.askAll(ctx)
		if err != nil {
			return err
		}
		for i, a := range answers {
			if err := emit(a.prefixes(ctx, q.asns[i])); err != nil {
				return err
			}
		}
		return nil
	}).Batches(ctx)
}

func (q Query) validate() error {
	if len(q.asns) == 0 {
		return errors.New("the query to RIPEstat names no AS")
	}
	return q.err
}

func (q Query) askAll(ctx context.Context) ([]answer, error) {
	if err := q.validate(); err != nil {
		return nil, err
	}
	snapshot := q.snapshot()
	if !snapshot.Equal(q.at) {
		mpat.Announce(ctx, fmt.Sprintf("using the snapshot %s, the last before %s", snapshot.Format(time.RFC3339), q.at.Format(time.RFC3339)))
	}
	answers := make([]answer, len(q.asns))
	var done atomic.Int64
	ask := func(ctx context.Context, i int) (err error) {
		if answers[i], err = q.client.ask(ctx, q.asns[i], snapshot); err == nil {
			answers[i].report(ctx, fmt.Sprintf("AS%d (%d of %d)", q.asns[i], done.Add(1), len(q.asns)))
		}
		return err
	}
	first := 0
	if snapshot.IsZero() { // the newest can change between two requests, so the first answer decides
		if err := ask(ctx, 0); err != nil {
			return nil, err
		}
		first, snapshot = 1, answers[0].snapshot
		mpat.Announce(ctx, "using the newest snapshot, "+snapshot.Format(time.RFC3339))
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cap(q.client.slots))
	for i := first; i < len(q.asns); i++ {
		group.Go(func() error { return ask(ctx, i) })
	}
	return answers, group.Wait()
}

func (a answer) prefixes(ctx context.Context, asn uint32) []Prefix {
	prefixes := make([]Prefix, 0, len(a.networks))
	for _, network := range a.networks {
		if network.Bits() == 0 { // it would cover every address
			mpat.Count(ctx, DefaultRoutesLeftOut, 1)
			continue
		}
		prefixes = append(prefixes, Prefix{ASN: asn, Network: network, Snapshot: a.snapshot, Fetched: a.fetched})
	}
	countWithoutOrigin(ctx, prefixes)
	return prefixes
}

func (a answer) report(ctx context.Context, label string) {
	note := fmt.Sprintf("%s: %d prefixes", label, len(a.networks))
	if a.warning != "" {
		note += "; RIPEstat warns: " + a.warning
	}
	mpat.Announce(ctx, note)
	mpat.Count(ctx, UnlistedPrefixes, int64(a.unlisted))
	if len(a.networks) == 0 {
		mpat.Count(ctx, ASesWithoutPrefixes, 1)
	}
}
