package fie

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// AnalysisOptions configures an [Analysis]. The zero value works.
type AnalysisOptions struct {
	Filter    Filter
	ChunkRows int // FIEs at which a chunk ends, default 500,000
	Workers   int // chunks under way at once; default the server's cores, up to 6
}

// An Analysis is a question to ask of FIE tables, whose answer is a table. [Links],
// [RouteScores], [ForwardingTable] and [Diff] make one; the zero value is not usable.
//
// It takes computed and streamed FIEs, and mp's. It uses those that show
// forwarding: both sides replied, from different addresses. A destination prefix
// is a /24 or a /64, and an agent is known by its name, or else by its address.
type Analysis struct {
	layout   schema.Table
	method   string
	inputs   []string
	origins  Origins // may be nil
	options  AnalysisOptions
	perShard bool
	query    func(inputs []reading, slice store.Slice) string
	set      func(inputs []reading) string // may be nil
	// withoutNames, if given, is the query less the part that names a dictionary,
	// which may be another in each run. The method stands for that part.
	withoutNames func(inputs []reading, slice store.Slice) string
}

// Inputs names the tables that the analysis reads.
func (a Analysis) Inputs() []string { return append([]string(nil), a.inputs...) }

// Run writes the answer, in the server. It is all or nothing, and resumes after an
// interruption. The statistics count FIEs read and rows written.
func (a Analysis) Run(ctx context.Context, db *store.Store, dest store.Destination) (mpat.Stats, error) {
	if a.origins != nil && a.origins.Table() == dest.Table {
		return mpat.Stats{}, fmt.Errorf("%s is both an input and the output", schema.Quote(dest.Table))
	}
	tables := make([]schema.Table, len(a.inputs))
	for i, name := range a.inputs {
		var err error
		if tables[i], err = db.Describe(ctx, name); err != nil {
			return mpat.Stats{}, err
		}
	}
	d, err := a.derivation(tables)
	if err != nil {
		return mpat.Stats{}, err
	}
	return db.Derive(ctx, dest, d)
}

// SQL is the query that [Analysis.Run] runs, over the whole of the inputs and not
// chunk by chunk. It is a pure function of their columns: give a description of
// each of [Analysis.Inputs], such as [schema.FIEs] or one from [store.Store.Describe].
func (a Analysis) SQL(inputs ...schema.Table) (string, error) {
	d, err := a.derivation(inputs)
	if err != nil {
		return "", err
	}
	slice := store.WholeSlice(a.inputs...)
	slice.Set = "(" + indent(d.Set, 2) + "\n    )"
	return d.Query(slice), nil
}

func (a Analysis) derivation(tables []schema.Table) (store.Derivation, error) {
	if a.query == nil {
		return store.Derivation{}, errors.New("the zero Analysis asks nothing")
	}
	if len(tables) != len(a.inputs) {
		return store.Derivation{}, fmt.Errorf("%d descriptions for %d inputs", len(tables), len(a.inputs))
	}
	inputs := make([]reading, len(tables))
	for i, table := range tables {
		var err error
		if inputs[i], err = newReading(a.inputs[i], table, a.options.Filter); err != nil {
			return store.Derivation{}, err
		}
	}
	d := store.Derivation{
		Layout:     a.layout,
		Provenance: store.Provenance{Source: "FIEs in " + sqltext.Names(a.inputs), Selection: "filter " + a.options.Filter.String(), Method: a.method},
		Inputs:     a.inputs,
		// FIE tables are in this order, so each chunk reads only its own rows.
		Key:       "near_reply_address",
		Query:     func(slice store.Slice) string { return a.query(inputs, slice) },
		PerShard:  a.perShard,
		Counts:    a.options.Filter.counts(),
		ChunkRows: a.options.ChunkRows,
		Workers:   a.options.Workers,
	}
	if a.withoutNames != nil {
		d.Identity = a.method + a.withoutNames(inputs, store.WholeSlice(a.inputs...))
	}
	if a.set != nil {
		d.Set = a.set(inputs)
	}
	return d, nil
}

// A reading gives any FIE table the same columns, under short names.
type reading struct {
	table   string // quoted
	columns map[string]string
	filter  Filter
}

func newReading(name string, table schema.Table, filter Filter) (reading, error) {
	orElse := func(column, fallback string) string {
		if _, ok := table.Column(column); ok {
			return column
		}
		return fallback
	}
	seen := func(side string) string {
		return fmt.Sprintf("toDateTime(if(toUInt32(%s_received_timestamp) = 0, production_timestamp, %[1]s_received_timestamp))", side)
	}
	const destination = "toIPv6(destination_address)"
	r := reading{table: schema.Quote(name), filter: filter, columns: map[string]string{
		"near":      "toIPv6(near_reply_address)",
		"far":       "toIPv6(far_reply_address)",
		"near_ttl":  "toUInt8(near_probe_ttl)",
		"near_seen": seen("near"),
		"far_seen":  seen("far"),
		"near_rtt":  "toUInt32(" + orElse("near_rtt_us", "0") + ")",
		"far_rtt":   "toUInt32(" + orElse("far_rtt_us", "0") + ")",
		"prefix":    sqltext.Prefix(destination),
		// A block is about a million prefixes at most. Counting them block by block
		// lets the server spill to disk, which one router's single set could not.
		"block": fmt.Sprintf("IPv6CIDRToRange(%s, if(%s, 104, 44)).1", destination, sqltext.IsIPv4(destination)),
		// An agent is its name and its id, one of which is blank. mp stored "::" for named agents.
		"name": "''",
		"id":   "if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id))",
	}}
	if _, named := table.Column("agent_name"); named {
		r.columns["name"] = "if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name)"
		r.columns["id"] = "if(name = '', " + r.columns["id"] + ", toIPv6('::'))"
	}
	return r, errors.Join(filterNames.Check(filter), schema.CheckReadable(schema.FIEs(), table))
}

// all selects columns of every FIE. The column id needs name beside it.
func (r reading) all(from string, columns ...string) string {
	list := make([]string, len(columns))
	for i, name := range columns {
		list[i] = "    " + r.columns[name] + " AS " + name
	}
	return "SELECT\n" + strings.Join(list, ",\n") + "\nFROM " + from
}

// forwarding selects columns of the FIEs that meet a condition and pass the filter.
func (r reading) forwarding(from, where string, columns ...string) string {
	return r.all(from, columns...) + "\nWHERE " + where + "\n    AND " + r.filter.condition()
}

// agentText spells the agent of the columns name and id.
const agentText = "if(name = '', replaceOne(toString(id), '::ffff:', ''), name)"

// Origins finds the origin ASes of addresses, in SQL. A ripe.Dictionary is one.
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
