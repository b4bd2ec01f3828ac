package fie

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

// The keys of [mpat.Stats.Counts] under which [ASPaths] describes the paths that it wrote.
const (
	PathsWithoutAS = "paths without any AS"
	PathsWithGap   = "paths with a gap"
	PathsWithLoop  = "paths with an AS loop"
	PathsCut       = "paths cut at an address loop"
)

// defaultPathChunkRows is above the usual, since the query is slow to plan, and looks a router up once in each chunk.
const defaultPathChunkRows = 1_000_000

// ASPathOptions configures [ASPaths]. Only Prefixes must be set.
type ASPathOptions struct {
	Prefixes  string // the table of prefixes
	Exchanges string // the table of exchanges; without one, a link across an exchange is a gap or a false AS
	// Lookup can fix one snapshot. By default each measurement uses the nearest. Its Study is ignored.
	Lookup lookup.Options

	ChunkRows         int  // replies at which a chunk ends, default 1,000,000
	Workers           int  // chunks under way at once; default the server's cores, up to 6
	MergeMeasurements bool // as in [Options]
}

// method names all that shapes the paths, but for the rows of the tables. Those may grow between appends.
func (o ASPathOptions) method() string {
	method := "AS paths with the prefixes " + schema.Quote(o.Prefixes)
	if o.Exchanges != "" {
		method += " and the exchanges " + schema.Quote(o.Exchanges)
	}
	if !o.Lookup.Snapshot.IsZero() {
		method += " at " + o.Lookup.Snapshot.UTC().Format(time.RFC3339)
	}
	if o.Lookup.AllRoutes {
		method += ", with all routes"
	}
	return method
}

// ASPaths infers the AS path of each trace or flow in a table of replies, in the server. It reads
// the same tables and flows as [Compute], is all or nothing, and resumes after an interruption. The
// layout is [schema.ASPaths]. The statistics count replies read and paths written.
//
// A path is made by these rules:
//
//   - An address at an exchange counts as the member that has it. If that is unknown, it is no hop.
//     Any other address has the origins of its longest prefix.
//   - The trace is cut where such an address comes again after another has replied.
//   - A hop is unknown if it is silent, if none of its addresses has an AS or an exchange, or if they disagree.
//   - Of several origins, a hop takes the one that the nearest hop with a single AS has, before it or
//     else after it. Failing that it is unknown.
//   - Repeats of an AS are merged, with the unknown hops between them. Unknown hops between two
//     ASes become one 0, and those at either end are dropped.
//
// The path is inferred. A router often replies from its neighbour's addresses, so a border can be a hop off.
//
// An append adds only the paths that the destination lacks, and loads only the snapshots that they
// need. Stored paths stay as they are when a nearer snapshot arrives. The table's history names the
// snapshots that each run used.
func ASPaths(ctx context.Context, db *store.Store, replies string, dest store.Destination, options ASPathOptions) (mpat.Stats, error) {
	tables := lookup.Tables{Prefixes: options.Prefixes, Exchanges: options.Exchanges}
	switch {
	case options.Prefixes == "":
		return mpat.Stats{}, errNoPrefixes
	case tables.Has(dest.Table):
		return mpat.Stats{}, fmt.Errorf("%s is both an input and the output", schema.Quote(dest.Table))
	}
	table, err := db.Describe(ctx, replies)
	if err != nil {
		return mpat.Stats{}, err
	}
	q, err := newPairing(table, Options{MergeMeasurements: options.MergeMeasurements})
	if err != nil {
		return mpat.Stats{}, err
	}
	var set *lookup.Set
	defer func() {
		if set != nil {
			_ = set.Close(ctx) // or the next run drops the look-ups
		}
	}()
	open := func(ctx context.Context, where string) (_ string, err error) {
		options.Lookup.Study = lookup.Study{Table: replies, Where: where}
		if set, err = lookup.Open(ctx, db, tables, options.Lookup); err != nil {
			return "", err
		}
		return set.String(), nil
	}
	stats, err := db.Derive(ctx, dest, store.Derivation{
		Layout:     schema.ASPaths(),
		Provenance: store.Provenance{Source: "table " + schema.Quote(replies), Method: options.method()},
		Identity:   options.method(),
		Inputs:     []string{replies},
		Key:        pagingKey(table),
		Subkeys:    q.flowColumns(),
		Interim: &store.Interim{
			Query: func(slice store.Slice) string { return q.asPaths(slice, set) },
			Counts: map[string]string{
				PathsWithoutAS: "countIf(empty(asns))", PathsWithGap: "countIf(has(asns, 0))",
				PathsWithLoop: "countIf(has_loop)", PathsCut: "countIf(cut_at_address_loop)",
			},
		},
		Query: func(slice store.Slice) string { return "SELECT * FROM " + slice.Interim },
		Incremental: &store.Incremental{
			CheckUnidentified: func(ctx context.Context, where string) error { return q.checkOneMeasurement(ctx, db, where) },
			Prepare:           open,
		},
		Counts:    map[string]string{RepliesLeftOutByProtocol: "NOT " + q.protocols()},
		ChunkRows: cmp.Or(options.ChunkRows, defaultPathChunkRows),
		Workers:   options.Workers,
	})
	if err == nil && set == nil && options.Lookup.Keep { // no path was missing, but the look-ups are wanted all the same
		_, err = open(ctx, "true")
	}
	return stats, err
}

var errNoPrefixes = errors.New("AS paths need a table of prefixes")

// ASPathsSQL is the query that [ASPaths] runs, over the whole of a table and not chunk by chunk.
// Open the set with the table as its [lookup.Study].
func ASPathsSQL(replies schema.Table, set *lookup.Set) (string, error) {
	if set == nil || set.Tables().Prefixes == "" {
		return "", errNoPrefixes
	}
	q, err := newPairing(replies, Options{})
	if err != nil {
		return "", err
	}
	return q.asPaths(store.WholeSlice(replies.Name), set), nil
}
