package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
)

// A Derivation computes a table from other tables, in the server. The input rows are divided into chunks by a key, and
// one query runs for each chunk. Only Layout, Inputs and Query are required, and most derivations add just a Key. To
// analyse FIEs, use fie.NewAnalysis, which is simpler. Conditions on addresses are rewritten as in [Query].
//
// Under [Append], a derivation whose result the destination already holds is skipped. If an input has changed since
// that result was stored, the append is refused, unless the derivation is Incremental.
type Derivation struct {
	Layout     schema.Table
	Provenance Provenance // for the destination's history
	Inputs     []string   // tables, none of which may be the destination
	Where      string     // an SQL condition that selects the rows to read in every input; default all rows

	// Query returns the SELECT for one chunk. The SELECT must read [Slice.Inputs] and apply [Slice.Where]. If all of
	// its columns are named as columns of the layout, they are matched by name, and otherwise by position. It may leave
	// out the layout's addable columns. A value that does not fit its column is an error.
	Query func(Slice) string

	// Key is a column that every input has, or an expression over such columns. Rows with the same key stay in one
	// chunk, so Query may group by it. The key can be a number, text, date, time, address or UUID. The rows whose key
	// is NULL or NaN form one chunk. Without a Key, all rows form one chunk.
	Key string
	// Subkeys are further columns that Query always groups by. If one value of Key has more than twice ChunkRows rows, they are
	// split into several chunks by the subkeys. Float and Nullable subkeys are ignored, and so are all subkeys of a float Key.
	Subkeys []string
	// InPasses is for a query that groups by something that cannot be a Key, such as the elements of an array. A chunk
	// with more than ChunkRows rows is then read in up to eight passes, each of which is stored and resumed like a
	// chunk. Query must keep only the groups whose hash, modulo [Slice.Passes], equals [Slice.Pass].
	InPasses bool
	// PerShard says that Query never combines rows of two destination prefixes, so
	// that each shard of a cluster can run it on its own rows.
	PerShard bool

	ChunkKeys int // the most distinct keys in a chunk; default no limit
	ChunkRows int // the approximate number of input rows in a chunk, default 500,000
	Workers   int // how many chunks run at once; default the server's number of cores, up to 6

	// Counts maps keys of [mpat.Stats.Counts] to SQL conditions. Each key counts the input rows that meet its condition.
	Counts map[string]string
	// Set, if given, is a SELECT that runs once over the whole inputs, before the chunks. The server keeps its result
	// in memory, and Query can test values against it with IN and [Slice.Set]. With a Set, PerShard has no effect.
	Set string
	// Identity names the computation, so that a rerun can resume or skip an earlier run of the same one. By default the text of
	// the queries identifies it. Set Identity if that text changes between runs, as it does when it names a temporary table.
	Identity string

	Interim     *Interim     // if given, each chunk is computed in two steps
	Incremental *Incremental // if given, an append derives only what is new in the input
}

// An Interim is the first of two steps in each chunk of a [Derivation]. The server stores the step's result in a temporary
// table, [Slice.Interim]. The derivation's Query and the counts below both read that table, so the work is done only once.
type Interim struct {
	// Query returns the SELECT for one chunk. It must apply [Slice.Where], which the derivation's Query then need not do.
	Query func(Slice) string
	// Counts maps keys of [mpat.Stats.Counts] to aggregate expressions over the interim table. The values
	// of all chunks are added up.
	Counts map[string]string
}

// Incremental makes an append derive only the pieces of the input that the destination lacks,
// or that have changed at their source. The zero value works.
//
// The [Derivation] must have one input, and neither Set nor Where. Its query must never combine rows of
// two measurements, agents or traces, and must pass measurement_id and agent_name on. Its
// Provenance.Method must name every option that shapes the rows.
type Incremental struct {
	// CheckUnidentified, if given, is called if some of the rows to read have no measurement_id. It gets the SQL
	// condition that selects those rows. If it returns an error, the run ends.
	CheckUnidentified func(ctx context.Context, where string) error
	// Prepare, if given, sets up what the queries need, such as a look-up. It is called before the first query, with
	// the SQL condition for the rows to read; it is not called if there is nothing to read. Its result becomes
	// Provenance.Selection, and an interrupted run resumes only if the result is the same. A derivation with Prepare
	// must have an Identity.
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
	// Platform and MeasurementID are string literals if all rows of the slice are known to have the same values. The
	// query can then use them instead of reading those columns. Otherwise they are empty.
	Platform, MeasurementID string
	// Pass is the number of this pass, from 0 to Passes-1. Passes is 1 unless [Derivation.InPasses] is set.
	Pass, Passes int
}

// WholeSlice returns a slice that covers all rows of the tables. Use it to print a derivation's query.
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
