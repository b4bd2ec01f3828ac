// Route-scores counts the destination prefixes that each router was seen forwarding.
package main

import (
	"context"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/store"
)

func main() {
	program := cli.New("route-scores", "FIES DEST", "Write each router in the table FIES, with its number of destination prefixes and its next hops, to the table DEST.")
	forwarding := program.Bool("forwarding-table", false, "write the next hops of each router towards each prefix, instead of the scores")
	analyzer := program.AnalysisFlags()

	program.Main(func(ctx context.Context, args []string) error {
		analysis, rows := fie.RouteScores(args[0], analyzer.Options), "routers"
		if *forwarding {
			analysis, rows = fie.ForwardingTable(args[0], analyzer.Options), "routes"
		}
		return analyzer.Use(ctx, func(db *store.Store) error {
			return analyzer.Run(ctx, db, analysis, args[1], rows)
		})
	})
}
