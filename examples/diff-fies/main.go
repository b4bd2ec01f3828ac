// Diff-fies finds the next hops that differ between two tables of FIEs.
package main

import (
	"context"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/store"
)

func main() {
	program := cli.New("diff-fies", "OLD NEW DEST", "Write each agent, router and prefix whose next hops differ between the FIE tables OLD and NEW to the table DEST.\n"+
		"To compare two measurements of one table: diff-fies FIES FIES DEST --measurement OLD_ID,NEW_ID")
	analyzer := program.AnalysisFlags()
	program.PoolAgentsFlag(&analyzer.Options.PoolAgents)

	program.Main(func(ctx context.Context, args []string) error {
		return analyzer.Use(ctx, func(db *store.Store) error {
			return analyzer.Run(ctx, db, fie.Diff(args[0], args[1], analyzer.Options), args[2], "differences")
		})
	})
}
