package fie

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqlscript"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

// AnalysisOptions configures an [Analysis]. The zero value works.
type AnalysisOptions struct {
	Filter    Filter
	Selection Selection // default all FIEs

	// PoolAgents makes [Diff] and [RouteChanges] treat all agents as one agent with an empty name. It
	// is for platforms that move prefixes between agents, as Iris does. Use it with [NoPrivate], since
	// different agents' private routers can have the same address.
	//
	// It also empties the column agent of [Input.FIEs]. The other analyses do not group by
	// agent, and ignore it.
	PoolAgents bool

	ChunkRows int // approximate number of FIEs in a chunk, default 500,000
	Workers   int // chunks computed at once; default the server's cores, up to 6
}

// An Analysis is a query over FIE tables whose answer is written to a table. [Links], [RouteScores],
// [ForwardingTable], [Diff] and [RouteChanges] return the built-in analyses, and [NewAnalysis] makes
// your own. The zero value is not usable.
//
// The FIEs may come from [Compute], from Retina's stream or from mp. An analysis uses only the FIEs
// that show forwarding, which means that both sides replied, from different addresses. A destination
// prefix is a /24 or a /64.
//
// An agent is identified by its name, or by its address if it has no name. If two platforms have an
// agent with the same name or address, each gets its platform in front, as in "ark/paris".
type Analysis struct {
	definition Definition
	options    AnalysisOptions
	invalid    error      // an error in the constructor's arguments, which Run and SQL return
	columns    [][]string // for each input, the columns that the query reads
	outline    string     // the query's text, without the SQL that reads the inputs

	// Only the built-in analyses set the remaining fields.
	isBuiltIn bool
	lookups   lookup.Tables // the look-up tables that the query reads besides its inputs
	// set, if not nil, returns the query for [store.Derivation.Set], which reads the whole of the inputs.
	set func(inputs []reading) string
	// review, if not nil, checks the selected measurements before the run. It may return an error or
	// announce a warning.
	review func(ctx context.Context, selected []measurement) error
}

// Inputs names the tables that the analysis reads.
func (a Analysis) Inputs() []string { return slices.Clone(a.definition.Inputs) }

// Run computes the answer in the server and writes it to dest. The write is all or nothing, and an
// interrupted run resumes when it is repeated. The statistics count the selected FIEs as read and the
// answer's rows as written.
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
		return mpat.Stats{}, a.explain(ctx, db, inputs, err)
	}
	stats, err := db.Derive(ctx, dest, a.derivation(inputs))
	return stats, a.explain(ctx, db, inputs, err)
}

// SQL returns the query that [Analysis.Run] runs, written for the whole of the inputs instead of one
// chunk. It needs no database. Pass a description of each table in [Analysis.Inputs], such as
// [schema.FIEs] or the result of [store.Store.Describe].
func (a Analysis) SQL(inputs ...schema.Table) (string, error) {
	readings, err := a.readings(inputs)
	if err != nil {
		return "", err
	}
	d := a.derivation(readings)
	slice := store.WholeSlice(a.definition.Inputs...)
	slice.Where, slice.Set = a.options.Selection.condition(), "("+indent(d.Set, 2)+"\n    )"
	return sqlscript.UnmapAddresses(d.Query(slice), nil), nil // as Derive does
}

func (a Analysis) readings(tables []schema.Table) ([]reading, error) {
	switch {
	case a.invalid != nil:
		return nil, a.invalid
	case a.definition.Query == nil:
		return nil, errors.New("the zero Analysis has no query; make an analysis with NewAnalysis or a function such as Links")
	case len(tables) != len(a.definition.Inputs):
		return nil, fmt.Errorf("got %d table descriptions, but the analysis has %d inputs; pass one for each", len(tables), len(a.definition.Inputs))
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

// key returns the [store.Derivation.Key], or "" if the inputs have no common expression for it.
// Without a key the answer is still right, but it is computed as a single chunk.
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
		// The identity is not the query's full text, which changes when an input gains a platform or a column.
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

// Origins generates the SQL that finds an address's origin ASes. [lookup.Set] and ripe.Dictionary
// implement it.
type Origins interface {
	// Origins returns SQL for a sorted Array(UInt32) of AS numbers, given SQL for an IPv6 value.
	Origins(addr string) string
	// Table names the table of prefixes. An analysis refuses that table as its destination.
	Table() string
	// String describes the source of the origins, for a table's history. An interrupted run resumes
	// only if this text is unchanged, so it must change whenever the origins do.
	String() string
}

// indent puts a line break before a subquery, and indents each of its lines by the given number of levels.
func indent(query string, levels int) string {
	return strings.ReplaceAll("\n"+query, "\n", "\n"+strings.Repeat("    ", levels))
}
