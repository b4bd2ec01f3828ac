package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
)

// A Derivation computes a table from others, in the server. The inputs' rows are cut into
// chunks by a key, and one query runs for each chunk. Only Layout, Inputs and Query are required,
// and most derivations add just a Key. For FIEs, fie.NewAnalysis is simpler.
//
// Under [Append], a derivation that the destination already holds is skipped. If one
// of its inputs has changed since, it is refused, unless it is Incremental.
type Derivation struct {
	Layout     schema.Table
	Provenance Provenance // for the destination's history
	Inputs     []string   // tables, none of which may be the destination
	Where      string     // the condition for the rows to read, in every input; default all

	// Query returns the SELECT for one chunk. It must read [Slice.Inputs] and apply [Slice.Where].
	// Its columns are matched with the layout's by name, or in order if they are not all named.
	// It may leave addable columns out. A value that does not fit its column is an error.
	Query func(Slice) string

	// Key is a column of every input, or an expression over their columns. Rows with the same
	// value stay in one chunk, so Query may group by it. It can be a number, text, date, time,
	// address or UUID. Rows where it is NULL or NaN make one chunk. Without a key, all rows do.
	Key string
	// Subkeys are further columns that Query always groups by. A value of Key with more than
	// twice ChunkRows rows is split between rows that differ in them. Floats and Nullable ones are not used.
	Subkeys []string
	// InPasses is for a query that groups by something no Key can hold, such as the elements of an array.
	// A chunk with more than ChunkRows rows is then read up to eight times, and each pass is stored and resumed
	// like a chunk. Query must keep only the groups whose hash, modulo [Slice.Passes], equals [Slice.Pass].
	InPasses bool
	// PerShard says that Query never combines rows of two destination prefixes, so
	// that each shard of a cluster can run it on its own rows.
	PerShard bool

	ChunkKeys int // most values of the key in a chunk; default no limit
	ChunkRows int // input rows at which a chunk ends, default 500,000
	Workers   int // chunks under way at once; default the server's cores, up to 6

	// Counts adds to [mpat.Stats.Counts]: for each description, the number of input rows that meet its condition.
	Counts map[string]string
	// Set, if given, is a SELECT over the whole of the inputs. It runs before the chunks, and
	// the server holds its rows in memory for Query to test with IN. It rules out PerShard.
	Set string
	// Identity decides whether an earlier run was the same job, to be resumed or skipped. By default the
	// text of the queries does. Give one if that text changes between runs, as when it names a temporary table.
	Identity string

	Interim     *Interim     // if given, each chunk is computed in two steps
	Incremental *Incremental // if given, an append derives only what is new in the input
}

// An Interim is the first of two steps in each chunk of a [Derivation]. The server holds its rows
// as the table [Slice.Interim], so that the derivation's query and some counts can share the work.
type Interim struct {
	// Query returns the SELECT for one chunk. It applies [Slice.Where] in place of the derivation's query.
	Query func(Slice) string
	// Counts adds to [mpat.Stats.Counts]: for each description, an aggregate expression over those rows.
	Counts map[string]string
}

// Incremental makes an append derive only the pieces of the input that the destination lacks,
// or that have changed at their source. The zero value works.
//
// The [Derivation] must have one input, and neither Set nor Where. Its query must never combine rows of
// two measurements, agents or traces, and must pass measurement_id and agent_name on. Its
// Provenance.Method must name every option that shapes the rows.
type Incremental struct {
	// CheckUnidentified, if given, is called if some of the rows to read have no
	// measurement_id, with the condition for those. Its error ends the run.
	CheckUnidentified func(ctx context.Context, where string) error
	// Prepare, if given, sets up what the queries need, such as a look-up. It is called before them, with
	// the condition for the rows to read, unless there are none. What it returns becomes Provenance.Selection,
	// and a run resumes only if that is the same. The derivation then needs an Identity.
	Prepare func(ctx context.Context, where string) (selection string, err error)
}

// A Slice is one chunk of a [Derivation], as its query sees it. The strings are SQL.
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
	case d.Interim != nil && d.Interim.Query == nil:
		return mpat.Stats{}, errors.New("an interim step needs a query")
	case d.Incremental != nil && d.Incremental.Prepare != nil && d.Identity == "":
		return mpat.Stats{}, errors.New("a derivation with Prepare needs an Identity")
	case d.Incremental != nil && (len(d.Inputs) > 1 || d.Set != "" || d.Where != ""):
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
