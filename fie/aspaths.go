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

// defaultPathChunkRows is larger than the default of other jobs, because each chunk has a fixed cost:
// the query is slow to plan, and every router is looked up again.
const defaultPathChunkRows = 1_000_000

// ASPathOptions configures [ASPaths]. Only Prefixes must be set.
type ASPathOptions struct {
	Prefixes  string // the table of prefixes
	Exchanges string // the table of exchanges; without it, crossing an exchange shows up as a gap or a wrong AS
	// Lookup can choose one snapshot for all measurements. By default, each measurement uses the
	// snapshot nearest to it in time. The field Lookup.Study is ignored.
	Lookup lookup.Options

	ChunkRows         int  // approximate number of replies in a chunk, default 1,000,000
	Workers           int  // chunks computed at once; default the server's cores, up to 6
	MergeMeasurements bool // as in [Options]
}

// method describes every option that affects the paths. It names the look-up tables but not their
// contents, which may grow between appends.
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

// ASPaths infers the AS path of each trace or flow in a table of replies. It accepts the same tables
// as [Compute], and groups replies into the same flows. The layout is [schema.ASPaths].
//
// The work is done in the server. The write is all or nothing, and an interrupted run resumes when it
// is repeated. The statistics count replies read and paths written.
//
// A path is made by these rules:
//
//   - An address at an exchange belongs to the member AS that uses it. If the member is unknown,
//     the address is skipped and leaves no gap. Any other address has the origin ASes of its
//     longest matching prefix.
//   - The trace is cut at an address loop: where an address with an AS or an exchange replies again
//     after a different address has replied.
//   - A hop is unknown if it is silent, if none of its addresses has an AS or an exchange, or if
//     its addresses disagree about them.
//   - A hop with several origins takes the AS of the nearest earlier hop with a single AS, if that
//     AS is among its origins. Otherwise it tries the nearest later such hop. If neither fits, the
//     hop is unknown.
//   - Consecutive hops in one AS are merged, together with any unknown hops between them. Unknown
//     hops between two different ASes become a single 0, called a gap. Unknown hops at either end
//     are dropped.
//
// The result is an inference. A router often replies from an address of a neighbouring AS, so a border
// can be off by one hop.
//
// An append adds only the paths that the destination lacks, and loads only the snapshots that those
// paths need. Stored paths are not recomputed when a nearer snapshot is loaded later. The table's
// history names the snapshots that each run used.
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
			_ = set.Close(ctx) // if this fails, the next run drops the look-ups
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
		Key:        chunkKey(table),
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
	if err == nil && set == nil && options.Lookup.Keep { // there was nothing to compute, so the look-ups to keep were never opened
		_, err = open(ctx, "true")
	}
	return stats, err
}

var errNoPrefixes = errors.New("AS paths need a table of prefixes")

// ASPathsSQL returns the query that [ASPaths] runs, written for the whole table instead of one chunk.
// Open the set with that table as its [lookup.Study].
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
