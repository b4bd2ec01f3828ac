// Quickstart fetches two days of measurements from a fake Iris on this machine, computes
// their FIEs and shows the route that changed. It needs no account and keeps nothing.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/export"
	"github.com/mpat-go/mpat/store/local"
)

var firstDay = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

func main() {
	program := cli.New("quickstart", "[RESULTS.csv]", "Fetch two days of generated replies, or those in a file, from a fake Iris, and compute their FIEs.")
	program.Main(func(ctx context.Context, args []string) (err error) {
		days := [][]iristest.Agent{
			iristest.Agents(3, iristest.Generated{Seed: 1, Prefixes: 1000}),
			iristest.Agents(3, iristest.Generated{Seed: 1, Prefixes: 1000, Day: 1, Detours: 1}),
		}
		if len(args) > 0 {
			days = [][]iristest.Agent{{{Data: iristest.CSV(args[0])}}}
		}
		if err := local.Install(ctx, os.Stderr); err != nil {
			return err
		}
		engine, err := local.Start(ctx, local.Temporary)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, engine.Close()) }()
		fake, err := iristest.Start(ctx, engine.DSN(), iristest.Options{})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, fake.Close()) }()
		for day, agents := range days {
			if _, err := fake.Add(ctx, iristest.Measurement{Created: firstDay.AddDate(0, 0, day), Agents: agents}); err != nil {
				return err
			}
		}
		// For the real Iris, take iris.OptionsFromEnv() and a database that lasts.
		client, err := iris.NewClient(fake.Account(iristest.Ordinary))
		if err != nil {
			return err
		}
		db, err := store.Open(ctx, engine.DSN(), store.Options{})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, db.Close()) }()
		return study(ctx, client, db, len(days))
	})
}

// study does what a daily job would: each day it asks for the whole range, and only the new day is added.
func study(ctx context.Context, client *iris.Client, db *store.Store, days int) error {
	for day := range days {
		soFar := iris.ByQuery(iris.Query{}.Between(firstDay, firstDay.AddDate(0, 0, day)))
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
