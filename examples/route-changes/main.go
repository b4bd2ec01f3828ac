// Route-changes finds the routers whose next hops towards a prefix changed over time.
package main

import (
	"context"
	"time"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/store"
)

func main() {
	program := cli.New("route-changes", "FIES DEST", "Write the route changes in the table FIES to the table DEST. A route has changed when the next hops that an agent saw\n"+
		"for a router and a prefix have no address in common between one measurement and the next.")
	every := program.Duration("every", 0, "compare periods of this `length`, such as 15m or 1d, in place of measurements; for Atlas and Retina")
	analyzer := program.AnalysisFlags()
	program.PoolAgentsFlag(&analyzer.Options.PoolAgents)

	program.Main(func(ctx context.Context, args []string) error {
		if program.Changed("every") && (*every <= 0 || *every%time.Second != 0) {
			return cli.Usagef("--every must be a positive number of whole seconds")
		}
		return analyzer.Use(ctx, func(db *store.Store) error {
			return analyzer.Run(ctx, db, fie.RouteChanges(args[0], *every, analyzer.Options), args[1], "route changes")
		})
	})
}
