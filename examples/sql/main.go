// Sql runs a statement and prints its result, or writes it to a file.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/export"
)

func main() {
	var format export.Format
	program := cli.New("sql", "[QUERY]", "Run a statement and print its result, or write it to a file.")
	path := program.StringP("output", "o", "", "write to this `file`: .csv, .jsonl (either may end in .gz) or .parquet")
	program.TextVar(&format, "format", export.Table, "`format` of standard output: table, csv, jsonl or parquet")
	history := program.String("history", "", "in place of a query, print what filled this `table`")
	database := program.ReadFlags()

	program.Main(func(ctx context.Context, args []string) error {
		switch _, err := export.FormatOf(*path); {
		case (len(args) == 0) == (*history == ""):
			return cli.Usagef("give either QUERY or --history")
		case *history != "" && (*path != "" || program.Changed("format")), *path != "" && program.Changed("format"):
			return cli.Usagef("give only one of --output, --format and --history")
		case program.Changed("output") && err != nil:
			return cli.Usagef("%w", err)
		}
		return database.Use(ctx, func(db *store.Store) (err error) {
			switch {
			case *history != "":
				err = printHistory(ctx, db, *history)
			case *path != "":
				_, err = export.File(ctx, db, args[0], *path)
			default:
				_, err = export.Write(mpat.WithProgress(ctx, mpat.ProgressOptions{Report: onlyCounts}), db, args[0], os.Stdout, format)
			}
			return err
		})
	})
}

// onlyCounts stands in for the progress bar, which would be drawn among the rows.
func onlyCounts(p mpat.Progress) {
	if p.Done && len(p.Counts) > 0 {
		fmt.Fprintln(os.Stderr, p.Stats)
	}
}

func printHistory(ctx context.Context, db *store.Store, table string) error {
	records, err := db.History(ctx, table)
	if err == nil && len(records) == 0 {
		fmt.Fprintf(os.Stderr, "mpat has no record of a write to %s\n", table)
	}
	for _, r := range records {
		fmt.Printf("%s  %d rows  policy %v  mpat %s\n", r.Time.UTC().Format(time.RFC3339), r.Rows, r.Policy, r.Version)
		for _, line := range [][2]string{{"source", r.Source}, {"selection", r.Selection}, {"method", r.Method}} {
			if line[1] != "" {
				fmt.Printf("  %-10s %s\n", line[0], line[1])
			}
		}
	}
	return err
}
