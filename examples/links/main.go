// Links finds the distinct pairs of neighbouring addresses in a table of FIEs.
package main

import (
	"context"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

func main() {
	program := cli.New("links", "FIES DEST", "Write each distinct pair of a near and a far address in the table FIES to the table DEST.\n"+
		"If a look-up table has several snapshots, each link uses the snapshot nearest to the latest measurement that saw it.")
	lookups := program.LookupFlags()
	analyzer := program.AnalysisFlags()

	program.Main(func(ctx context.Context, args []string) error {
		return analyzer.Use(ctx, func(db *store.Store) error {
			return lookups.Use(ctx, db, analyzer.Options.Selection.Study(args[0]), analyzer.PrintSQL, func(set *lookup.Set) error {
				return analyzer.Run(ctx, db, fie.Links(args[0], set, analyzer.Options), args[1], "links")
			})
		})
	})
}
