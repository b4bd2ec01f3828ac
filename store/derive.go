package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
)

// A Derivation computes a table from others, in the server, by running one query
// for each range of a key.
//
// Under [Append], a derivation that the destination already holds is skipped. If one
// of its inputs has changed since, it is refused, unless it is Incremental.
type Derivation struct {
	Layout     schema.Table
	Provenance Provenance
	Inputs     []string // tables, none of which may be the destination
	Where      string   // condition on the rows of every input that are to be read; default all

	// Key is a column of every input, or an expression over their columns. Rows with the same
	// value stay in one chunk, so Query may group by it. It can be a number, text, date, time,
	// address or UUID. Rows where it is NULL or NaN make one chunk. Without a key, all rows do.
	Key string
	// Subkeys are further columns that Query always groups by. A value of Key with more than
	// twice ChunkRows is split between rows that differ in them. Floats and Nullable ones are not used.
	Subkeys []string

	// InPasses is for a query that groups by something no Key can hold, such as the elements of an array.
	// A chunk with more than ChunkRows rows is then read in up to eight passes, each of which is stored and
	// resumed like a chunk. Query must give each group in one pass only: WHERE hash % Passes = Pass, of [Slice].
	InPasses bool

	// Query is a SELECT of the layout's inserted columns for one slice. It must apply
	// [Slice.Where], and may leave addable columns out. Its columns are matched by name,
	// or in order if they are not all named. A value that does not fit its column is an error.
	Query func(Slice) string
	// Identity, if given, stands for the text of Query, Interim and Set in deciding whether
	// an earlier run was the same job. It is for a query that names something made anew for each run.
	Identity string
	// Set, if given, is a SELECT over the whole of the inputs. It runs before the
	// chunks, and the server holds its rows in memory for Query to test with IN.
	// It rules out PerShard.
	Set string
	// PerShard says that Query never combines rows of two destination prefixes, so
	// that each shard of a cluster can run it on its own rows.
	PerShard bool
	// Counts maps descriptions for [mpat.Stats.Counts] to conditions on the inputs' rows.
	Counts map[string]string

	// Interim, if given, is a SELECT for one slice that runs before Query, and applies Slice.Where in
	// its place. The server holds its rows as [Slice.Interim], so that Query and InterimCounts share the work.
	Interim func(Slice) string
	// InterimCounts maps descriptions for [mpat.Stats.Counts] to aggregate expressions over those rows.
	InterimCounts map[string]string

	// Incremental says that there is one input, that Query never combines rows of two measurements,
	// agents or traces, and that it passes measurement_id and agent_name on. An append then derives only
	// the pieces of the input that the destination lacks, and those that have changed at their
	// source. Provenance.Method must name everything else that shapes the rows.
	Incremental bool
	// Unidentified, if given, is called before an incremental derivation reads rows that have
	// no measurement_id, with the condition for them. Its error ends the run.
	Unidentified func(ctx context.Context, where string) error
	// Prepare, if given, is called once before any query is written, with the condition for the rows
	// that the run will read, and not at all if the destination lacks nothing. It sets up what the queries
	// need for those rows, and describes that. The description becomes Provenance.Selection, so a run
	// resumes only if it is the same. Prepare needs Identity.
	Prepare func(ctx context.Context, where string) (selection string, err error)

	ChunkKeys int // most values of the key in a chunk; default no limit
	ChunkRows int // input rows at which a chunk ends, default 500,000
	Workers   int // chunks under way at once; default the server's cores, up to 6
}

// A Slice is what one run of a [Derivation]'s query works on. Its fields are SQL.
type Slice struct {
	Inputs   []string // the tables to read
	Where    string   // the condition on their rows
	Sequence string   // a number that no other row of the destination has; use it once, in the outermost SELECT
	Time     string   // when the computation began
	Set      string   // the rows of [Derivation.Set], to follow IN
	Interim  string   // the table with the rows of [Derivation.Interim]
	// Platform and MeasurementID are literals if all rows of the slice are known to share
	// them, which spares the query those columns. Otherwise they are empty.
	Platform, MeasurementID string
	// Pass counts from 0, and is below Passes. That is 1 unless the derivation runs [Derivation.InPasses].
	Pass, Passes int
}

// WholeSlice covers all of the tables, and is for printing a query.
func WholeSlice(tables ...string) Slice {
	slice := Slice{Where: "true", Sequence: "rowNumberInAllBlocks()", Time: "now()", Passes: 1}
	for _, table := range tables {
		slice.Inputs = append(slice.Inputs, schema.Quote(table))
	}
	return slice
}

// Derive carries out a derivation, all or nothing. No rows pass through the
// client. Rows that are added to an input meanwhile may or may not be read.
func (s *Store) Derive(ctx context.Context, dest Destination, d Derivation) (mpat.Stats, error) {
	switch {
	case slices.Contains(d.Inputs, dest.Table):
		return mpat.Stats{}, fmt.Errorf("%s is both an input and the output", schema.Quote(dest.Table))
	case len(d.Inputs) == 0 || d.Query == nil:
		return mpat.Stats{}, errors.New("a derivation needs inputs and a query")
	case d.ChunkKeys < 0 || d.ChunkRows < 0 || d.Workers < 0:
		return mpat.Stats{}, errors.New("neither the chunk size nor the number of workers can be negative")
	case d.Prepare != nil && d.Identity == "":
		return mpat.Stats{}, errors.New("a derivation with Prepare needs an Identity")
	case d.Incremental && (len(d.Inputs) > 1 || d.Set != "" || d.Where != ""):
		return mpat.Stats{}, errors.New("an incremental derivation has one input, and neither Set nor Where")
	}
	return mpat.Measure(ctx, func(ctx context.Context) error {
		f, err := s.beginFinite(ctx, dest, d.Layout)
		if err != nil {
			return err
		}
		defer f.end(ctx)
		run := &deriving{job: d, finite: f, db: s.server}
		if err := run.plan(ctx); err != nil {
			return err
		}
		return dest.wrap(run.run(ctx))
	})
}
