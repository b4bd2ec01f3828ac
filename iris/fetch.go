package iris

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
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
	Full      bool // every column, in the layout [schema.Results]; default those of [schema.ResultsLite]
	ChunkRows int  // rows a request, rounded to whole prefixes or flows; default DefaultChunkRows
	Workers   int  // requests under way at once, default DefaultWorkers
}

func (o FetchOptions) codec() store.Codec[Result] {
	if o.Full {
		return Codec
	}
	return LiteCodec
}

// Fetch copies the selected tables into one, all or nothing, and resumes after an
// interruption if they have not changed. The table's history names the measurements
// and their agents.
//
// Agents that have no table, that did not finish, or that share a source address
// are announced and counted. If no table exists, the error is [ErrNotFound].
func (c *Client) Fetch(ctx context.Context, db *store.Store, selection Selection, dest store.Destination, options FetchOptions) (mpat.Stats, error) {
	transfer, err := c.transfer(selection, options)
	if err != nil {
		return mpat.Stats{}, err
	}
	return db.Copy(ctx, dest, transfer)
}

// Results is a source of the rows that [Client.Fetch] would store, and needs no
// ClickHouse of your own. A chunk is yielded only once it has arrived whole.
// Tables come one after another, each sorted by flow and then by TTL.
func (c *Client) Results(selection Selection, options FetchOptions) mpat.Source[Result] {
	transfer, err := c.transfer(selection, options)
	if err != nil {
		return mpat.SourceFunc[Result](func(context.Context, func([]Result) error) error { return err })
	}
	return options.codec().Receive(transfer)
}

func (c *Client) transfer(selection Selection, options FetchOptions) (store.Transfer, error) {
	if options.ChunkRows < 0 || options.Workers < 0 {
		return store.Transfer{}, errors.New("the chunk size and the number of workers cannot be negative")
	}
	options.ChunkRows, options.Workers = cmp.Or(options.ChunkRows, DefaultChunkRows), cmp.Or(options.Workers, DefaultWorkers)
	layout := options.codec().Layout()
	return store.Transfer{Layout: layout, Workers: options.Workers, Plan: func(ctx context.Context) (store.Provenance, []store.Chunk, error) {
		tables, err := c.plan(ctx, selection, layout, options)
		if err != nil {
			return store.Provenance{}, nil, err
		}
		var chunks []store.Chunk
		for _, t := range tables {
			chunks = append(chunks, t.chunks...)
		}
		return store.Provenance{
			Source:    "Iris at " + web.Redact(c.endpoint),
			Selection: selection.String() + listAgents(tables),
			Method:    "layout " + layout.Name,
		}, chunks, nil
	}}, selection.Validate()
}

func (c *Client) plan(ctx context.Context, selection Selection, layout schema.Table, options FetchOptions) ([]*table, error) {
	tables, err := selection.tables(ctx, c)
	if err != nil {
		return nil, err
	}
	planners, plannersCtx := errgroup.WithContext(ctx)
	planners.SetLimit(options.Workers)
	for _, t := range tables {
		t.db, t.filter = c.database(t.measurement), selection.filter
		planners.Go(func() error { return t.named(t.plan(plannersCtx, layout, int64(options.ChunkRows))) })
	}
	if err := planners.Wait(); err != nil {
		return nil, err
	}
	reportAgents(ctx, tables)
	present := slices.DeleteFunc(slices.Clone(tables), func(t *table) bool { return t.missing })
	if len(present) == 0 {
		return nil, fmt.Errorf("%s: results %w, as no agent has a table", selection, ErrNotFound)
	}
	reportPlan(ctx, present)
	return tables, nil
}

func reportPlan(ctx context.Context, tables []*table) {
	var rows, chunks int64
	for _, t := range tables {
		rows, chunks = rows+t.rows, chunks+int64(len(t.chunks))
		mpat.Count(ctx, "rows left out by the source filter", t.filtered)
	}
	mpat.Announce(ctx, fmt.Sprintf("%s, %s, %s", counted(int64(len(tables)), "table"), counted(chunks, "chunk"), counted(rows, "row")))
	for _, t := range tables {
		mpat.Announce(ctx, fmt.Sprintf("  %s: %s in %s", t.name, counted(t.rows, "row"), counted(int64(len(t.chunks)), "chunk")))
	}
}

func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// reportAgents tells of all that makes the rows other than one would assume.
func reportAgents(ctx context.Context, tables []*table) {
	type source struct {
		measurement uuid.UUID
		addr        netip.Addr
	}
	first := map[source]uuid.UUID{}
	for _, t := range tables {
		if t.agent == nil {
			continue
		}
		report := func(what, note string) {
			mpat.Count(ctx, what, 1)
			mpat.Announce(ctx, fmt.Sprintf("agent %s of measurement %s %s", t.agent.UUID, t.measurement, note))
		}
		if t.missing {
			report("agents without a table", fmt.Sprintf("(%s) has no results table and is skipped", t.agent.State))
		} else if t.agent.State != Finished {
			report("unfinished agents", fmt.Sprintf("(%s) has not finished, so its results may be partial", t.agent.State))
		}
		for _, addr := range t.sources {
			if other, taken := first[source{t.measurement, addr}]; taken {
				report("shared source addresses", fmt.Sprintf("shares the source address %s with agent %s, so their flows merge; "+
					"to keep them apart, fetch each one's table by name", addr.Unmap(), other))
			} else {
				first[source{t.measurement, addr}] = t.agent.UUID
			}
		}
	}
}

// listAgents records which agent is behind each source address, as the rows do not.
func listAgents(tables []*table) string {
	var text strings.Builder
	for i, t := range tables {
		if t.agent == nil {
			continue
		}
		if i == 0 || t.measurement != tables[i-1].measurement {
			fmt.Fprintf(&text, "\nmeasurement %s:", t.measurement)
		}
		fmt.Fprintf(&text, "\n  agent %s, %s, ", t.agent.UUID, t.agent.State)
		if t.missing {
			text.WriteString("no table")
			continue
		}
		text.WriteString(counted(t.rows, "row"))
		for _, addr := range t.sources {
			fmt.Fprintf(&text, ", source %s", addr.Unmap())
		}
	}
	return text.String()
}
