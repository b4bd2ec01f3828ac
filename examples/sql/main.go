// Sql runs a statement and prints its result, or writes it to a file.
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
				err = cli.PrintHistory(ctx, os.Stdout, db, *history)
			case *path != "":
				_, err = export.File(ctx, db, args[0], *path)
			default:
				_, err = export.Write(ctx, db, args[0], program.Stdout(), format)
			}
			return err
		})
	})
}
