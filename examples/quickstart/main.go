// Quickstart fetches a measurement from a fake Iris on this machine, computes its
// FIEs and prints the busiest routers. It needs no account and keeps nothing.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/export"
	"github.com/mpat-go/mpat/store/local"
)

func main() {
	program := cli.New("quickstart", "[RESULTS.csv]", "Fetch generated replies, or those in a file, from a fake Iris, and compute their FIEs.")
	program.Main(func(ctx context.Context, args []string) (err error) {
		agents := iristest.Agents(3, iristest.Generated{Seed: 1, Prefixes: 2000})
		if len(args) > 0 {
			agents = []iristest.Agent{{Data: iristest.CSV(args[0])}}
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
		id, err := fake.Add(ctx, iristest.Measurement{Agents: agents})
		if err != nil {
			return err
		}
		// For the real Iris, take iris.OptionsFromEnv() and a database that lasts.
		return analyse(ctx, fake.Account(iristest.Ordinary), iris.ByMeasurement(id), engine.DSN())
	})
}

func analyse(ctx context.Context, account iris.Options, selection iris.Selection, dsn string) (err error) {
	client, err := iris.NewClient(account)
	if err != nil {
		return err
	}
	db, err := store.Open(ctx, dsn, store.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	fetched, err := client.Fetch(ctx, db, selection, store.Destination{Table: "results"}, iris.FetchOptions{})
	if err != nil {
		return err
	}
	computed, err := fie.Compute(ctx, db, "results", store.Destination{Table: "fies"}, fie.Options{})
	if err != nil {
		return err
	}
	fmt.Printf("%d replies gave %d FIEs. The busiest routers:\n\n", fetched.Written, computed.Written)
	_, err = export.Write(ctx, db, `SELECT near_reply_address AS router, count() AS fies, uniqExact(far_reply_address) AS next_hops
		FROM fies GROUP BY router ORDER BY fies DESC, router LIMIT 10`, os.Stdout, export.Table)
	return err
}
