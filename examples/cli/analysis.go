package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// An Analyzer is a [Database] with the flags of a program that runs a [fie.Analysis].
type Analyzer struct {
	*Database
	Options  fie.AnalysisOptions
	PrintSQL bool
}

// AnalysisFlags adds --filter, --workers and --print-sql, and the flags of [Program.FIESelectionFlags]
// and [Program.DeriveFlags].
func (p *Program) AnalysisFlags() *Analyzer {
	a := &Analyzer{}
	p.FIESelectionFlags(&a.Options.Selection)
	p.FilterFlag(&a.Options.Filter)
	p.WorkersFlag(&a.Options.Workers)
	p.BoolVar(&a.PrintSQL, "print-sql", false, "print the query and write no table")
	a.Database = p.DeriveFlags(store.Fail)
	return a
}

// WorkersFlag adds --workers, for a program that derives a table in chunks.
func (p *Program) WorkersFlag(workers *int) {
	p.Func("workers", "`number` of chunks to compute at once; default the server's cores, up to 6", func(text string) error {
		n, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			return errors.New("must be a whole number, such as 4")
		}
		*workers = int(n)
		return nil
	})
}

// FIESelectionFlags adds --measurement, --from and --to.
func (p *Program) FIESelectionFlags(selection *fie.Selection) {
	p.Func("measurement", "use only the FIEs of the measurement with this `ID`; for several, repeat the flag or use commas", func(text string) error {
		for id := range strings.SplitSeq(text, ",") {
			selection.Measurements = append(selection.Measurements, strings.TrimSpace(id))
		}
		return selection.Validate()
	})
	p.RangeFlags(&selection.From, &selection.To, "use only the FIEs seen")
}

// PoolAgentsFlag adds --pool-agents.
func (p *Program) PoolAgentsFlag(pool *bool) {
	p.BoolVar(pool, "pool-agents", false, "treat all agents as one, for platforms that move prefixes between agents; best with --filter")
}

// FilterFlag adds --filter. Given without a value, the flag turns on both filters.
func (p *Program) FilterFlag(filter *fie.Filter) {
	p.TextVar(filter, "filter", fie.Filter(0), "`which` FIEs to leave out: private (those with a private address), destination (those with a reply from the destination) or both; --filter alone means both")
	p.Lookup("filter").NoOptDefVal = (fie.NoPrivate | fie.NoDestination).String()
}

// Run writes an analysis to the table dest, and prints the number of rows written. The argument rows
// is the noun for that message, such as "links". With --print-sql, Run prints the query instead.
func (a *Analyzer) Run(ctx context.Context, db *store.Store, analysis fie.Analysis, dest, rows string) error {
	if a.PrintSQL {
		return printSQL(ctx, db, analysis)
	}
	stats, err := analysis.Run(ctx, db, a.Destination(dest))
	if err == nil {
		fmt.Printf("%d %s written to %s\n", stats.Written, rows, dest)
	}
	return err
}

func printSQL(ctx context.Context, db *store.Store, analysis fie.Analysis) error {
	var inputs []schema.Table
	for _, name := range analysis.Inputs() {
		input, err := db.Describe(ctx, name)
		if errors.Is(err, store.ErrNoTable) {
			fmt.Fprintf(os.Stderr, "%v; this is the query for mpat's own FIE layout\n", err)
			input = schema.FIEs()
		} else if err != nil {
			return err
		}
		inputs = append(inputs, input)
	}
	query, err := analysis.SQL(inputs...)
	if err == nil {
		fmt.Println(query)
	}
	return err
}
