package iris

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/batches"
	"github.com/mpat-go/mpat/internal/web"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// The defaults of [FetchOptions].
const (
	DefaultChunkRows = 500_000
	DefaultWorkers   = 4
)

// FetchOptions says how results are read. The zero value works.
type FetchOptions struct {
	Full      bool // fetch every column, in the layout [schema.Results]; default only those of [schema.ResultsLite]
	ChunkRows int  // rows per request, rounded to whole prefixes or flows; default DefaultChunkRows
	Workers   int  // concurrent requests, default DefaultWorkers
}

func (o FetchOptions) codec() store.Codec[Result] {
	if o.Full {
		return Codec
	}
	return LiteCodec
}

// Fetch copies the selected tables into the destination table, all or nothing. After an
// interruption, the same call resumes. Each row gets its measurement's UUID, and its agent's
// [Agent.Name] and public address. The destination's history names the measurements and their
// agents.
//
// Under [store.Append], Fetch skips the source tables that the destination already holds. If
// such a table has changed since, as in an ongoing measurement, its earlier rows are replaced.
//
// Agents that have no table or did not finish are announced and counted. If no table
// exists, the error is [ErrNotFound].
func (c *Client) Fetch(ctx context.Context, db *store.Store, selection Selection, dest store.Destination, options FetchOptions) (mpat.Stats, error) {
	transfer, err := c.transfer(selection, options)
	if err != nil {
		return mpat.Stats{}, err
	}
	return db.Copy(ctx, dest, transfer)
}

// Results is a source of the rows that [Client.Fetch] would store, and needs no
// ClickHouse of your own. A chunk is yielded only once it has arrived whole.
// Tables come one after another, each sorted by flow and then by TTL; an agent's
// IPv4 flows may all come before its IPv6 flows.
func (c *Client) Results(selection Selection, options FetchOptions) mpat.Source[Result] {
	return mpat.SourceFunc[Result](func(ctx context.Context, emit func([]Result) error) error {
		transfer, err := c.transfer(selection, options) // a transfer holds one run's plan, so each run needs its own
		if err != nil {
			return err
		}
		return batches.Each(ctx, options.codec().Receive(transfer), emit)
	})
}

func (c *Client) transfer(selection Selection, options FetchOptions) (store.Transfer, error) {
	if options.ChunkRows < 0 || options.Workers < 0 {
		return store.Transfer{}, errors.New("the chunk size and the number of workers cannot be negative")
	}
	options.ChunkRows, options.Workers = cmp.Or(options.ChunkRows, DefaultChunkRows), cmp.Or(options.Workers, DefaultWorkers)
	f := &fetch{client: c, selection: selection, options: options, layout: options.codec().Layout()}
	return store.Transfer{Layout: f.layout, Workers: options.Workers, Pieces: f.pieces, PlanPieces: f.plan}, selection.Validate()
}

// A fetch plans one transfer.
type fetch struct {
	client    *Client
	selection Selection
	options   FetchOptions
	layout    schema.Table
	tables    []*table
}

// pieces finds the selected tables, and returns a piece with the current version of each table
// that exists.
func (f *fetch) pieces(ctx context.Context) (pieces []store.Piece, err error) {
	if f.tables, err = f.selection.tables(ctx, f.client); err != nil {
		return nil, err
	}
	measurements := map[uuid.UUID][]*table{}
	for _, t := range f.tables {
		t.db, t.filter = f.client.database(t.measurement), f.selection.filter
		measurements[t.measurement] = append(measurements[t.measurement], t)
	}
	err = inParallel(ctx, f.options.Workers, slices.Collect(maps.Values(measurements)), func(ctx context.Context, tables []*table) error {
		return identifyAll(ctx, tables, f.layout)
	})
	if err != nil {
		return nil, err
	}
	for _, t := range f.tables {
		if !t.missing {
			pieces = append(pieces, t.piece)
		}
	}
	if len(pieces) == 0 {
		reportAgents(ctx, f.tables)
		return nil, fmt.Errorf("%s: results %w, as no agent has a table", f.selection, ErrNotFound)
	}
	return pieces, nil
}

// plan splits into chunks the tables whose pieces the destination lacks.
func (f *fetch) plan(ctx context.Context, lacking []store.Piece) (_ store.Provenance, chunks []store.Chunk, err error) {
	wanted := slices.DeleteFunc(slices.Clone(f.tables), func(t *table) bool { return !slices.Contains(lacking, t.piece) })
	err = inParallel(ctx, f.options.Workers, wanted, func(ctx context.Context, t *table) error {
		return t.withName(t.plan(ctx, f.layout, int64(f.options.ChunkRows)))
	})
	if err != nil {
		return store.Provenance{}, nil, err
	}
	for _, t := range wanted {
		chunks = append(chunks, t.chunks...)
	}
	// Report a missing table only when another table of its measurement is fetched. Otherwise
	// every later append would report it again.
	reported := slices.DeleteFunc(slices.Clone(f.tables), func(t *table) bool {
		return !slices.ContainsFunc(wanted, func(w *table) bool { return w == t || t.missing && w.measurement == t.measurement })
	})
	reportAgents(ctx, reported)
	reportPlan(ctx, wanted)
	return store.Provenance{
		Source:    "Iris at " + web.Redact(f.client.web.Endpoint),
		Selection: f.selection.String() + listAgents(reported),
		Method:    "layout " + f.layout.Name + ", with each row's measurement and agent",
	}, chunks, nil
}

func inParallel[T any](ctx context.Context, workers int, items []T, work func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error { return work(ctx, item) })
	}
	return group.Wait()
}

func reportPlan(ctx context.Context, tables []*table) {
	var rows, chunks int64
	for _, t := range tables {
		rows, chunks = rows+t.rows, chunks+int64(len(t.chunks))
		mpat.Count(ctx, RowsLeftOutBySource, t.filtered)
	}
	mpat.Announce(ctx, fmt.Sprintf("%s, %s, %s", plural(int64(len(tables)), "table"), plural(chunks, "chunk"), plural(rows, "row")))
	for _, t := range tables {
		mpat.Announce(ctx, fmt.Sprintf("  %s: %s in %s", t.name, plural(t.rows, "row"), plural(int64(len(t.chunks)), "chunk")))
	}
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// reportAgents counts and announces the agents whose rows are absent or may be incomplete.
func reportAgents(ctx context.Context, tables []*table) {
	for _, t := range tables {
		if !t.listed {
			continue
		}
		report := func(what, note string) {
			mpat.Count(ctx, what, 1)
			mpat.Announce(ctx, fmt.Sprintf("agent %s of measurement %s %s", t.agent.ID, t.measurement, note))
		}
		if t.missing {
			report(AgentsWithoutTable, fmt.Sprintf("(%s) has no results table and is skipped", t.agent.State))
		} else if t.agent.State != Finished {
			report(UnfinishedAgents, fmt.Sprintf("(%s) has not finished, so its results may be partial", t.agent.State))
		}
	}
}

// listAgents describes each agent's state, row count and source addresses, for the
// destination's history. The rows themselves do not show that an agent failed.
func listAgents(tables []*table) string {
	var text strings.Builder
	for i, t := range tables {
		if !t.listed {
			continue
		}
		if i == 0 || t.measurement != tables[i-1].measurement {
			fmt.Fprintf(&text, "\nmeasurement %s:", t.measurement)
		}
		fmt.Fprintf(&text, "\n  agent %s (%s), %s, ", t.agent.ID, t.agent.Name, t.agent.State)
		if t.missing {
			text.WriteString("no table")
			continue
		}
		text.WriteString(plural(t.rows, "row"))
		for _, addr := range t.sources {
			fmt.Fprintf(&text, ", source %s", addr.Unmap())
		}
	}
	return text.String()
}
