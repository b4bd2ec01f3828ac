package fie

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

// AnalysisOptions configures an [Analysis]. The zero value works.
type AnalysisOptions struct {
	Filter    Filter
	Selection Selection // default all FIEs

	// PoolAgents makes [Diff] and [RouteChanges] take all agents as one, whose name is
	// empty. It is for platforms that move prefixes between agents, as Iris does. Use it
	// with [NoPrivate], since agents' private routers share addresses. It also empties
	// the column agent of [Input.FIEs]. The other analyses have no row for each agent, and ignore it.
	PoolAgents bool

	ChunkRows int // FIEs at which a chunk ends, default 500,000
	Workers   int // chunks under way at once; default the server's cores, up to 6
}

// An Analysis is a question to ask of FIE tables, whose answer is a table. [Links],
// [RouteScores], [ForwardingTable], [Diff] and [RouteChanges] make one, and
// [NewAnalysis] one of your own. The zero value is not usable.
//
// It takes computed and streamed FIEs, and mp's. It uses those that show
// forwarding: both sides replied, from different addresses. A destination prefix
// is a /24 or a /64. An agent is known by its name, or else by its address. If two
// platforms use the same one, each agent gets its platform in front, as in "ark/paris".
type Analysis struct {
	definition Definition
	options    AnalysisOptions
	invalid    error      // what is wrong with the arguments, if anything
	columns    [][]string // that the query reads of each input
	outline    string     // the query's text, without the SQL that reads the inputs

	// The rest is for this package's own analyses.
	isBuiltIn bool
	lookups   lookup.Tables // that the query reads besides its inputs
	// set, if given, is the [store.Derivation.Set] over the whole of the inputs.
	set func(inputs []reading) string
	// review, if given, sees the selected measurements before the run. It may refuse or warn.
	review func(ctx context.Context, selected []measurement) error
}

// Inputs names the tables that the analysis reads.
func (a Analysis) Inputs() []string { return slices.Clone(a.definition.Inputs) }

// Run writes the answer, in the server. It is all or nothing, and resumes after an
// interruption. The statistics count selected FIEs read and rows written.
func (a Analysis) Run(ctx context.Context, db *store.Store, dest store.Destination) (mpat.Stats, error) {
	if a.lookups.Has(dest.Table) {
		return mpat.Stats{}, fmt.Errorf("%s is both an input and the output", schema.Quote(dest.Table))
	}
	tables := make([]schema.Table, len(a.definition.Inputs))
	for i, name := range a.definition.Inputs {
		var err error
		if tables[i], err = db.Describe(ctx, name); err != nil {
			return mpat.Stats{}, err
		}
	}
	inputs, err := a.readings(tables)
	if err != nil {
		return mpat.Stats{}, err
	}
	selected, err := survey(ctx, db, inputs)
	if err == nil && a.review != nil {
		err = a.review(ctx, selected)
	}
	if err == nil && !a.isBuiltIn {
		err = a.try(ctx, db, inputs)
	}
	if err != nil {
		return mpat.Stats{}, err
	}
	return db.Derive(ctx, dest, a.derivation(inputs))
}

// SQL is the query that [Analysis.Run] runs, over the whole of the inputs and not
// chunk by chunk. It is a pure function of their columns: give a description of
// each of [Analysis.Inputs], such as [schema.FIEs] or one from [store.Store.Describe].
func (a Analysis) SQL(inputs ...schema.Table) (string, error) {
	readings, err := a.readings(inputs)
	if err != nil {
		return "", err
	}
	d := a.derivation(readings)
	slice := store.WholeSlice(a.definition.Inputs...)
	slice.Where, slice.Set = a.options.Selection.condition(), "("+indent(d.Set, 2)+"\n    )"
	return d.Query(slice), nil
}

func (a Analysis) readings(tables []schema.Table) ([]reading, error) {
	switch {
	case a.invalid != nil:
		return nil, a.invalid
	case a.definition.Query == nil:
		return nil, errors.New("the zero Analysis asks nothing")
	case len(tables) != len(a.definition.Inputs):
		return nil, fmt.Errorf("%d descriptions for %d inputs", len(tables), len(a.definition.Inputs))
	}
	inputs, err := newReadings(a.definition.Inputs, tables, a.options.Filter, a.options.Selection)
	for i, r := range inputs {
		for _, name := range a.columns[i] {
			if _, known := r.columns[name]; !known {
				return nil, fmt.Errorf("the FIEs in %s have no column %s; besides the table's, there are near, far, prefix, agent, time and date", r.table, name)
			}
		}
	}
	return inputs, err
}

// key is the derivation's key. Having none is always right, if slower.
func (a Analysis) key(inputs []reading) string {
	key := inputs[0].key(a.definition.Key)
	if a.options.PoolAgents && a.definition.Key == "agent" || slices.ContainsFunc(inputs, func(r reading) bool { return r.key(a.definition.Key) != key }) {
		return ""
	}
	return key
}

func (a Analysis) query(readings []reading, slice store.Slice) string {
	inputs := make([]Input, len(readings))
	for i, r := range readings {
		inputs[i] = Input{reading: r, from: slice.Inputs[i], where: slice.Where, set: slice.Set, poolAgents: a.options.PoolAgents}
	}
	return a.definition.Query(inputs)
}

func (a Analysis) derivation(inputs []reading) store.Derivation {
	selection, where := "filter "+a.options.Filter.String(), ""
	if !a.options.Selection.isAll() {
		selection, where = a.options.Selection.String()+", "+selection, a.options.Selection.condition()
	}
	d := store.Derivation{
		Layout:     a.definition.Layout,
		Provenance: store.Provenance{Source: "FIEs in " + sqltext.Names(a.definition.Inputs), Selection: selection, Method: a.definition.Method},
		Inputs:     a.definition.Inputs,
		Where:      where,
		Key:        a.key(inputs),
		Query:      func(slice store.Slice) string { return a.query(inputs, slice) },
		// The query's full text would not do, since it changes when an input gains a platform or a column.
		Identity:  a.definition.Method + ", " + selection + a.outline,
		PerShard:  a.definition.PerShard,
		Counts:    a.options.Filter.counts(),
		ChunkRows: a.options.ChunkRows,
		Workers:   a.options.Workers,
	}
	if a.set != nil {
		d.Set = a.set(inputs)
	}
	return d
}

// Origins finds the origin ASes of addresses, in SQL. A [lookup.Set] is one, and so is a ripe.Dictionary.
type Origins interface {
	// Origins is an expression for a sorted Array(UInt32), given one for an IPv6 value.
	Origins(addr string) string
	// Table is the table of prefixes, which an analysis refuses to write.
	Table() string
	// String says where they come from, for a table's history. An interrupted run
	// resumes only if it is the same, so it must differ whenever the origins do.
	String() string
}

// indent starts a subquery on a new line, some levels in.
func indent(query string, levels int) string {
	return strings.ReplaceAll("\n"+query, "\n", "\n"+strings.Repeat("    ", levels))
}
