// Sql runs a statement or a script and prints the results, or writes one to a file.
package main

import (
	"context"
	"os"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/export"
)

func main() {
	var format export.Format
	program := cli.New("sql", "[QUERY]", "Run QUERY, or else the script on standard input, and print the results or write one to a file.")
	path := program.StringP("output", "o", "", "write to this `file`: .csv, .jsonl (either may end in .gz) or .parquet")
	program.TextVar(&format, "format", export.Table, "`format` of standard output: table, vertical, csv, jsonl or parquet")
	program.BoolFunc("vertical", "print a line for each column; short for --format vertical", func(string) error { return program.Set("format", "vertical") })
	history := program.String("history", "", "print the history of the writes to this `table`, instead of running a query")
	database := program.ReadFlags()
	readScript := program.ScriptFlags(database)

	program.Main(func(ctx context.Context, args []string) error {
		switch _, err := export.FormatOf(*path); {
		case *history != "" && len(args) > 0:
			return cli.Usagef("give either QUERY or --history")
		case *history != "" && (*path != "" || program.Changed("format")), *path != "" && program.Changed("format"):
			return cli.Usagef("give only one of --output, --format and --history")
		case program.Changed("output") && err != nil:
			return cli.Usagef("%w", err)
		case *history != "":
			return database.Use(ctx, func(db *store.Store) error { return cli.PrintHistory(ctx, os.Stdout, db, *history) })
		}
		script, err := readScript(args)
		if err != nil {
			return err
		}
		return database.Use(ctx, func(db *store.Store) (err error) {
			if *path != "" {
				_, err = script.File(ctx, db, *path)
			} else {
				_, err = script.Write(ctx, db, program.Stdout(), format)
			}
			return err
		})
	})
}
