package fie

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A Definition describes an [Analysis]: a query over FIEs, and the layout of its answer. The built-in
// analyses are defined in the same way.
type Definition struct {
	Inputs []string     // the FIE tables to read
	Layout schema.Table // the columns and sort order of the answer's table
	Method string       // what the analysis finds, for the table's history; default the layout's name

	// Query returns a SELECT whose columns have the same names as the layout's. The SELECT must read
	// each input through [Input.FIEs]. Query is called a few times before the run and then for each
	// chunk, possibly from several goroutines at once. Conditions on addresses are rewritten as in
	// store.Query.
	Query func(inputs []Input) string

	// Key is the column of [Input.FIEs] by which the FIEs are split into chunks. All FIEs with the
	// same value are in one chunk, so every GROUP BY, DISTINCT, window and join in Query must include
	// the key. "near" is the fastest key, since FIE tables are sorted by it. The key must be
	// passed to every call of FIEs, so it cannot be a column that Query computes.
	//
	// To catch a wrong key, [Analysis.Run] first runs the query on a sample, both whole and split in
	// two by the key. It fails if the numbers of rows differ.
	//
	// Without a key, all FIEs form one chunk. That is right for any query, but the run shows no
	// progress and cannot resume.
	Key string

	// PerShard says that Query never combines FIEs of two destination prefixes. If the layout has
	// a Destination, each shard of a cluster then runs the query on its own FIEs.
	PerShard bool
}

// NewAnalysis makes an analysis of your own. If the definition is invalid, [Analysis.Run] and
// [Analysis.SQL] return the error.
//
// An earlier run counts as the same job only if its query had the same text. Only then is an
// interrupted run resumed, or an append skipped as already done. So it is safe to edit a query
// and run it again.
func NewAnalysis(d Definition, options AnalysisOptions) Analysis {
	d.Inputs, d.Method = slices.Clone(d.Inputs), cmp.Or(d.Method, d.Layout.Name)
	if len(d.Inputs) == 0 || len(d.Layout.Columns) == 0 || d.Query == nil {
		return Analysis{invalid: errors.New("an analysis needs inputs, a layout with columns, and a query")}
	}
	a := Analysis{definition: d, options: options, columns: make([][]string, len(d.Inputs))}
	// Call the query once with placeholder inputs, to record which columns it reads.
	inputs := make([]Input, len(d.Inputs))
	for i := range inputs {
		inputs[i].placeholder = func(columns []string) string {
			if a.columns[i] = append(a.columns[i], columns...); d.Key != "" && !slices.Contains(columns, d.Key) {
				a.invalid = fmt.Errorf("the key is %s, but it must be one of the columns passed to FIEs(...): %s; choose one that the query groups by, or no key",
					d.Key, columnList(columns))
			}
			return fmt.Sprint("input", i, columns)
		}
	}
	a.outline = d.Query(inputs)
	for i, columns := range a.columns {
		if len(columns) == 0 {
			a.invalid = fmt.Errorf("the query reads no column of %s through Input.FIEs", schema.Quote(d.Inputs[i]))
		}
	}
	if options.PoolAgents && slices.Contains(slices.Concat(a.columns...), "agent") {
		a.definition.Method += pooledMethod
	}
	return a
}

// columnList lists the distinct names among columns, for an error.
func columnList(columns []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(columns))), ", ")
}

// builtIn is [NewAnalysis] for the built-in analyses, which skip the trial run that checks the key. A
// built-in analysis is identified by its method and not by its query's text. That text may change
// between releases, or name a dictionary that is created for each run.
func builtIn(d Definition, options AnalysisOptions) Analysis {
	a := NewAnalysis(d, options)
	a.isBuiltIn, a.outline = true, ""
	return a
}

// An Input stands for the FIEs of one input table in one chunk. [Definition.Query] receives it.
type Input struct {
	reading     reading
	from, where string
	set         string // SQL for the rows of Analysis.set, to put after IN
	poolAgents  bool   // as in the options

	placeholder func(columns []string) string // if not nil, FIEs returns this function's result; see NewAnalysis
}

// FIEs returns a subquery to put after FROM. The subquery has the given columns of the FIEs that are
// selected and pass the filter. A column may be any column of the table, or one of these:
//
//	near, far  IPv6      the router's address, and its next hop's
//	prefix     IPv6      the first address of the destination's /24 or /64
//	agent      String    the name or address, see [Analysis]; empty if the agents are pooled
//	time       DateTime  the FIE's time in UTC, see [Selection]
//	date       Date      the day of that time
//
// A column of [schema.FIEs] that an older table lacks reads as 0 or as empty text.
func (in Input) FIEs(columns ...string) string {
	if in.placeholder != nil {
		return in.placeholder(columns)
	}
	r := in.reading.pooledIf(in.poolAgents && slices.Contains(columns, "agent"))
	return "(" + indent(r.forwarding(in.from, in.where, columns...), 1) + "\n)"
}

// narrowed returns the input restricted to the FIEs that meet a condition.
func (in Input) narrowed(condition string) Input {
	in.where = sqltext.And(in.where, condition)
	return in
}

// pooledAsAsked applies [AnalysisOptions.PoolAgents] to the columns name and id. The column agent
// follows that option without this call.
func (in Input) pooledAsAsked() Input {
	in.reading = in.reading.pooledIf(in.poolAgents)
	return in
}

// nest indents every line of a subquery but the first by the given number of levels.
func nest(subquery string, levels int) string {
	return strings.TrimLeft(indent(subquery, levels), "\n ")
}
