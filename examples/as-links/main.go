// As-links finds the pairs of neighbouring ASes in a table of AS paths.
package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/store"
)

func main() {
	var options fie.ASLinkOptions
	program := cli.New("as-links", "PATHS DEST", "Write each pair of adjacent ASes in the table PATHS to the table DEST. PATHS is the output of as-paths.")
	program.FIESelectionFlags(&options.Selection)
	for _, name := range []string{"measurement", "from", "to"} {
		flag := program.Lookup(name)
		flag.Usage = strings.ReplaceAll(flag.Usage, "FIEs", "paths")
	}
	program.WorkersFlag(&options.Workers)
	printSQL := program.Bool("print-sql", false, "print the query and write no table")
	database := program.DeriveFlags(store.Fail)

	program.Main(func(ctx context.Context, args []string) error {
		if *printSQL {
			query, err := fie.ASLinksSQL(args[0], options.Selection)
			if err == nil {
				fmt.Println(query)
			}
			return err
		}
		return database.Use(ctx, func(db *store.Store) error {
			stats, err := fie.ASLinks(ctx, db, args[0], database.Destination(args[1]), options)
			if err == nil {
				fmt.Printf("%d AS links written to %s\n", stats.Written, args[1])
			}
			return err
		})
	})
}
