// Links finds the distinct pairs of neighbouring addresses in a table of FIEs.
package main

import (
	"context"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/store"
)

func main() {
	program := cli.New("links", "FIES DEST", "Write each distinct pair of a near and a far address in the table FIES to the table DEST.")
	prefixes := program.PrefixFlags()
	analyzer := program.AnalysisFlags()

	program.Main(func(ctx context.Context, args []string) error {
		return analyzer.Use(ctx, func(db *store.Store) error {
			return prefixes.Use(ctx, db, analyzer.PrintSQL, func(origins fie.Origins) error {
				return analyzer.Run(ctx, db, fie.Links(args[0], origins, analyzer.Options), args[1], "links")
			})
		})
	})
}
