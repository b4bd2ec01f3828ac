package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// An Analyzer is a [Database] with the flags of a program that runs a [fie.Analysis].
type Analyzer struct {
	*Database
	Options fie.AnalysisOptions

	printSQL bool
}

// AnalysisFlags adds --filter, --workers and --print-sql to those of [Program.WriteFlags].
func (p *Program) AnalysisFlags() *Analyzer {
	a := &Analyzer{}
	p.FilterFlag(&a.Options.Filter)
	p.Func("workers", "`number` of chunks at once; default the server's cores, up to 6", func(text string) error {
		n, err := strconv.ParseUint(text, 10, 16)
		a.Options.Workers = int(n)
		return err
	})
	p.BoolVar(&a.printSQL, "print-sql", false, "print the query and write no table")
	a.Database = p.WriteFlags(store.Fail)
	return a
}

// FilterFlag adds --filter, which alone means both filters.
func (p *Program) FilterFlag(filter *fie.Filter) {
	p.TextVar(filter, "filter", fie.Filter(0), "leave out private addresses and replies from the destination; `which`: private, destination or both")
	p.Lookup("filter").NoOptDefVal = (fie.NoPrivate | fie.NoDestination).String()
}

// Run writes an analysis to the table dest and says how many rows, of the given
// name, that were. With --print-sql it prints the query in place of that.
func (a *Analyzer) Run(ctx context.Context, db *store.Store, analysis fie.Analysis, dest, rows string) error {
	if a.printSQL {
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

// Prefixes is the prefix table that the flags choose, if any.
type Prefixes struct {
	table   string
	options ripe.DictionaryOptions
}

// PrefixFlags adds --prefixes, --snapshot and --prefixes-user.
func (p *Program) PrefixFlags() *Prefixes {
	x := &Prefixes{}
	p.StringVar(&x.table, "prefixes", "", "`table` of prefixes in which to find each address's origin ASes")
	p.TimeFlag(&x.options.Snapshot, "snapshot", "the prefixes' query_time, if the table has several; a `time` such as 2026-06-01T08:00")
	p.StringVar(&x.options.User, "prefixes-user", "", "`account` without a password as which the server reads the prefixes (default \"default\")")
	return x
}

// Origins makes the table's dictionary, which stays for later queries. Without
// --prefixes it returns nil.
func (x *Prefixes) Origins(ctx context.Context, db *store.Store) (fie.Origins, error) {
	if x.table == "" {
		if x.options != (ripe.DictionaryOptions{}) {
			return nil, Usagef("--snapshot and --prefixes-user need --prefixes")
		}
		return nil, nil
	}
	dictionary, err := ripe.NewDictionary(ctx, db, x.table, x.options)
	if err != nil {
		return nil, err
	}
	return dictionary, nil
}
