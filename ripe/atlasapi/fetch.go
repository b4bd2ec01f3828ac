package atlasapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/web"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/store"
)

// DefaultWorkers is the default of [FetchOptions.Workers].
const DefaultWorkers = 4

const maxWorkers = 16

// FetchOptions says how results are read. The zero value works.
type FetchOptions struct {
	// Window is the length of time that one request covers. It must be whole seconds, and at
	// least a minute. By default it is chosen for each measurement, to hold up to about 20,000
	// results.
	Window time.Duration
	// Workers is the number of concurrent requests, default DefaultWorkers and at most 16.
	// Windows of 2,000 results or more are still read one at a time.
	Workers int
}

func (o FetchOptions) workers() int { return cmp.Or(o.Workers, DefaultWorkers) }

// Validate reports what is wrong with the options. The client's methods call it.
func (o FetchOptions) Validate() error {
	switch {
	case o.Window != 0 && (o.Window < minWindow || o.Window%time.Second != 0):
		return fmt.Errorf("the window is %v; it must be whole seconds, and at least %v", o.Window, minWindow)
	case o.Workers < 0 || o.Workers > maxWorkers:
		return fmt.Errorf("cannot use %d workers: the number must be from 1 to %d", o.Workers, maxWorkers)
	}
	return nil
}

// settlingTime is how long after its end a window counts as settled: Atlas then has all its
// results, except from probes that were offline. Results usually arrive within minutes.
const settlingTime = day

// Results is a source of the selected results, each exactly once. It yields one measurement
// after another, and each measurement's windows in order of time. Within a window the results
// are in Atlas's order, which is only roughly by time.
//
// Every measurement is looked up before the first result is yielded. The error
// may then be [ErrNotFound], [ErrDenied] or [ErrNotTraceroute].
func (c *Client) Results(selection Selection, options FetchOptions) mpat.Source[atlas.Result] {
	return mpat.SourceFunc[atlas.Result](func(ctx context.Context, emit func([]atlas.Result) error) error {
		windows, err := c.plan(ctx, selection, options)
		if err != nil {
			return err
		}
		reader := c.newWindowReader(windows, options.workers())
		defer reader.close()
		return reader.source(0, len(windows))(ctx, emit)
	})
}

// Fetch writes the replies in [Client.Results] to a table of the layout schema.Traces, all or
// nothing. The statistics count replies as rows, and also have a count of traces.
//
// After an interruption, the same call resumes. It keeps the finished windows, except those
// that had ended less than a day before they were read. Under [store.Append], it downloads the
// whole selection and adds the traces that the table lacks, however late they were uploaded.
func (c *Client) Fetch(ctx context.Context, db *store.Store, selection Selection, dest store.Destination, options FetchOptions) (mpat.Stats, error) {
	windows, err := c.plan(ctx, selection, options)
	if err != nil {
		return mpat.Stats{}, err
	}
	// Load reads the resumable inputs first, which are the settled windows. The reader
	// requests windows ahead, so it must have them in that same order.
	var settled, recent []window
	for _, w := range windows {
		if w.end < time.Now().Add(-settlingTime).Unix() {
			settled = append(settled, w)
		} else {
			recent = append(recent, w)
		}
	}
	windows = slices.Concat(settled, recent)
	reader := c.newWindowReader(windows, options.workers())
	defer reader.close()
	replies := func(first, end int) mpat.Source[traces.Reply] {
		return traces.FromAtlas(reader.source(first, end), traces.Options{})
	}

	service := web.Redact(c.web.Endpoint)
	common := " at " + service + ", probes " + joinIDs(sortedSet(selection.Probes))
	var inputs []store.Input[traces.Reply]
	for first := 0; first < len(settled); {
		end := nextCheckpoint(settled, first)
		inputs = append(inputs, store.Input[traces.Reply]{Rows: replies(first, end), ID: fmt.Sprint(settled[first:end]) + common, Version: "settled"})
		first = end
	}
	inputs = append(inputs, store.Input[traces.Reply]{Rows: replies(len(settled), len(windows))})

	dest.Provenance.Source = cmp.Or(dest.Provenance.Source, "RIPE Atlas at "+service)
	dest.Provenance.Selection = cmp.Or(dest.Provenance.Selection, selection.String())
	return traces.Codec.Load(ctx, db, dest, inputs...)
}

// nextCheckpoint returns the end of the group windows[first:end], which a resumed fetch keeps
// or repeats as a whole.
//
// Recording that a small window is done takes longer than reading it, so small windows share a
// checkpoint. A group expects at most resultsPerWindow results, and has at most a quarter as
// many windows as came before it, so that an interruption loses little work.
func nextCheckpoint(windows []window, first int) (end int) {
	expected := windows[first].expected
	for end = first + 1; end < min(first+first/4, len(windows)); end++ {
		if expected += windows[end].expected; expected > resultsPerWindow {
			break
		}
	}
	return end
}
