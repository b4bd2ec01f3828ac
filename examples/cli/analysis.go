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

// AnalysisFlags adds --filter, --workers and --print-sql to those of
// [Program.FIESelectionFlags] and [Program.WriteFlags].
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
	p.Func("workers", "`number` of chunks at once; default the server's cores, up to 6", func(text string) error {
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
	p.Func("measurement", "use only the FIEs of this measurement's `ID`; repeat the flag, or put commas between several", func(text string) error {
		for id := range strings.SplitSeq(text, ",") {
			selection.Measurements = append(selection.Measurements, strings.TrimSpace(id))
		}
		return selection.Validate()
	})
	p.RangeFlags(&selection.From, &selection.To, "use only the FIEs seen")
}

// PoolAgentsFlag adds --pool-agents.
func (p *Program) PoolAgentsFlag(pool *bool) {
	p.BoolVar(pool, "pool-agents", false, "take all agents as one, for prefixes that move between them; best with --filter")
}

// FilterFlag adds --filter, which alone means both filters.
func (p *Program) FilterFlag(filter *fie.Filter) {
	p.TextVar(filter, "filter", fie.Filter(0), "`which` FIEs to leave out: private (with a private address), destination (with its reply) or both, as --filter alone does")
	p.Lookup("filter").NoOptDefVal = (fie.NoPrivate | fie.NoDestination).String()
}

// Run writes an analysis to the table dest and says how many rows, of the given
// name, that were. With --print-sql it prints the query in place of that.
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
