package atlasapi

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/web"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/store"
)

// settlingTime is how long after its end a window has all its results, but for
// those of probes that were offline. The usual delay is minutes.
const settlingTime = day

// Results is a source of the selected results, each once. Measurements come one
// after another, and so do their windows. Within a window the order is Atlas's,
// which is only roughly that of time.
//
// Every measurement is looked up before the first result is yielded. The error
// may then be [ErrNotFound], [ErrDenied] or [ErrNotTraceroute].
func (c *Client) Results(selection Selection) mpat.Source[atlas.Result] {
	return mpat.SourceFunc[atlas.Result](func(ctx context.Context, emit func([]atlas.Result) error) error {
		windows, err := c.plan(ctx, selection)
		reader := c.newWindowReader(windows)
		defer reader.close()
		for i := 0; i < len(windows) && err == nil; i++ {
			err = reader.read(ctx, i, emit)
		}
		return err
	})
}

// Fetch writes the replies in [Client.Results] to a table of the layout
// schema.Traces, all or nothing. The statistics count replies, and traces beside them.
//
// After an interruption, the same call keeps the windows that it had finished, unless
// they were less than a day old. Under the policy append, it downloads the whole
// selection and adds the traces that the table lacks, however late they were uploaded.
func (c *Client) Fetch(ctx context.Context, db *store.Store, selection Selection, dest store.Destination) (mpat.Stats, error) {
	windows, err := c.plan(ctx, selection)
	if err != nil {
		return mpat.Stats{}, err
	}
	// Load reads the inputs that it can resume first, and the reader must expect them in that order.
	settled := time.Now().Add(-settlingTime).Unix()
	isSettled := func(w window) bool { return w.end < settled }
	windows = append(slices.DeleteFunc(slices.Clone(windows), func(w window) bool { return !isSettled(w) }), slices.DeleteFunc(windows, isSettled)...)
	reader := c.newWindowReader(windows)
	defer reader.close()

	service := web.Redact(c.endpoint)
	probes := joinIDs(sortedSet(selection.Probes))
	inputs := make([]store.Input[traces.Reply], len(windows))
	for i, w := range windows {
		results := mpat.SourceFunc[atlas.Result](func(ctx context.Context, emit func([]atlas.Result) error) error {
			return reader.read(ctx, i, emit)
		})
		inputs[i] = store.Input[traces.Reply]{Rows: traces.FromAtlas(results, traces.Options{}), ID: service + " " + w.String() + " " + probes}
		if isSettled(w) {
			inputs[i].Version = "settled"
		}
	}
	dest.Provenance.Source = cmp.Or(dest.Provenance.Source, "RIPE Atlas at "+service)
	dest.Provenance.Selection = cmp.Or(dest.Provenance.Selection, selection.String())
	return traces.Codec.Load(ctx, db, dest, inputs...)
}
