// Quickstart fetches three days of measurements from a fake Iris on this machine, computes
// their FIEs and shows the route that changed. It needs no account and keeps nothing.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/examples/toynet"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/export"
)

func main() {
	program := cli.New("quickstart", "[RESULTS.csv]", "Fetch three days of a made-up network, or the replies in a file, from a fake Iris, and compute their FIEs.")
	program.Main(func(ctx context.Context, args []string) error {
		days := toynet.Measurements()
		if len(args) > 0 {
			days = []iristest.Measurement{{Created: toynet.Day(0), Agents: []iristest.Agent{{Data: iristest.CSV(args[0])}}}}
		}
		return toynet.Serve(ctx, days, func(fake *iristest.Server, dsn string) (err error) {
			// For the real Iris, use iris.OptionsFromEnv(), and open a persistent database with local.Open.
			client, err := iris.NewClient(fake.Account(iristest.Ordinary))
			if err != nil {
				return err
			}
			db, err := store.Open(ctx, dsn, store.Options{})
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, db.Close()) }()
			return study(ctx, client, db, len(days))
		})
	})
}

// study does what a daily job would do. Each day it asks for the whole range so far, and the append
// adds only the new day.
func study(ctx context.Context, client *iris.Client, db *store.Store, days int) error {
	for day := range days {
		soFar := iris.ByQuery(iris.Query{}.Between(toynet.Day(0), toynet.Day(day+1)))
		fetched, err := client.Fetch(ctx, db, soFar, store.Destination{Table: "results", Policy: store.Append}, iris.FetchOptions{})
		if err != nil {
			return err
		}
		computed, err := fie.Compute(ctx, db, "results", store.Destination{Table: "fies", Policy: store.Append}, fie.Options{})
		if err != nil {
			return err
		}
		fmt.Printf("Day %d: %d replies gave %d FIEs.\n", day+1, fetched.Written, computed.Written)
	}
	title, query := "The busiest routers", `SELECT near_reply_address AS router, count() AS fies, uniqExact(far_reply_address) AS next_hops
		FROM fies GROUP BY router ORDER BY fies DESC, router LIMIT 10`
	if days > 1 {
		if _, err := fie.RouteChanges("fies", 0, fie.AnalysisOptions{}).Run(ctx, db, store.Destination{Table: "changes"}); err != nil {
			return err
		}
		title, query = "The route that changed", `SELECT agent, router_address, destination_prefix, old_next_hops, new_next_hops, new_first_seen
			FROM changes ORDER BY ALL`
	}
	fmt.Printf("\n%s:\n\n", title)
	_, err := export.Write(ctx, db, query, os.Stdout, export.Table)
	return err
}
