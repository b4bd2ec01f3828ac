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

// A Definition is what makes one [Analysis] differ from another: a query over FIEs,
// and the layout of its answer. This package's analyses are made from one each.
type Definition struct {
	Inputs []string     // the FIE tables to read
	Layout schema.Table // of the answer
	Method string       // what the analysis finds, for the table's history; default the layout's name

	// Query returns a SELECT whose columns are named as the layout's. It reads each input through
	// [Input.FIEs]. It is called for each chunk, perhaps from several goroutines, and a few times beforehand.
	Query func(inputs []Input) string

	// Key is a column of [Input.FIEs], by which the FIEs are cut into chunks. All FIEs with the
	// same value are in one chunk, so every GROUP BY, DISTINCT, window and join in Query must
	// include it. "near" is the fastest, since FIE tables are sorted by it. [Analysis.Run] first tries the
	// query on a sample, whole and cut in two by the key, and stops if the numbers of rows differ.
	//
	// Without a key, all FIEs are one chunk. That suits any query, but shows no progress and cannot resume.
	Key string

	// PerShard says that Query never combines FIEs of two destination prefixes. If the layout has
	// a Destination, each shard of a cluster then runs the query on its own FIEs.
	PerShard bool
}

// NewAnalysis makes an analysis of your own. If the definition is faulty, [Analysis.Run]
// and [Analysis.SQL] say how.
//
// An interrupted run resumes, and an append is skipped as already done, only if the
// query's text is the same. So you can edit a query and run it again.
func NewAnalysis(d Definition, options AnalysisOptions) Analysis {
	d.Inputs, d.Method = slices.Clone(d.Inputs), cmp.Or(d.Method, d.Layout.Name)
	if len(d.Inputs) == 0 || len(d.Layout.Columns) == 0 || d.Query == nil {
		return Analysis{invalid: errors.New("an analysis needs inputs, a layout with columns, and a query")}
	}
	a := Analysis{definition: d, options: options, columns: make([][]string, len(d.Inputs))}
	// A first call of the query, on stand-ins, shows which columns it reads.
	inputs := make([]Input, len(d.Inputs))
	for i := range inputs {
		inputs[i].standIn = func(columns []string) string {
			if a.columns[i] = append(a.columns[i], columns...); d.Key != "" && !slices.Contains(columns, d.Key) {
				a.invalid = fmt.Errorf("the key is %s, which the query does not read; choose a column that it groups by, or no key", d.Key)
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

// builtIn is [NewAnalysis] for one of this package's analyses, whose key needs no trial. Its method alone
// identifies it, since its query may change with the release, or name a dictionary that is made anew for each run.
func builtIn(d Definition, options AnalysisOptions) Analysis {
	a := NewAnalysis(d, options)
	a.isBuiltIn, a.outline = true, ""
	return a
}

// An Input is the FIEs of one table that one chunk of an analysis reads.
type Input struct {
	reading     reading
	from, where string
	set         string // the rows of Analysis.set, to follow IN
	poolAgents  bool   // as in the options

	standIn func(columns []string) string // if set, it answers in place of FIEs
}

// FIEs is a subquery, to follow FROM, for some columns of the FIEs that are selected
// and pass the filter. A column is any of the table's, or one of these:
//
//	near, far  IPv6      the router's address, and its next hop's
//	prefix     IPv6      the first address of the destination's /24 or /64
//	agent      String    as an [Analysis] knows it; empty if the agents are pooled
//	time       DateTime  as a [Selection] defines it, in UTC
//	date       Date      the day of that time
//
// A column of [schema.FIEs] that an older table lacks reads as 0 or as empty text.
func (in Input) FIEs(columns ...string) string {
	if in.standIn != nil {
		return in.standIn(columns)
	}
	r := in.reading.pooledIf(in.poolAgents && slices.Contains(columns, "agent"))
	return "(" + indent(r.forwarding(in.from, in.where, columns...), 1) + "\n)"
}

// narrowed keeps the FIEs that meet a condition.
func (in Input) narrowed(condition string) Input {
	in.where = sqltext.And(in.where, condition)
	return in
}

// pooledAsAsked makes the columns name and id follow [AnalysisOptions.PoolAgents], as the column agent always does.
func (in Input) pooledAsAsked() Input {
	in.reading = in.reading.pooledIf(in.poolAgents)
	return in
}

// nest moves the later lines of a subquery some levels in.
func nest(subquery string, levels int) string {
	return strings.TrimLeft(indent(subquery, levels), "\n ")
}
