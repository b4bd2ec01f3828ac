// Fetch-ripe-prefixes stores the prefixes that some ASes originate, from RIPEstat.
package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/store"
)

func main() {
	var date, timestamp time.Time
	options, when := ripe.OptionsFromEnv(), ripe.Dawn
	program := cli.New("fetch-ripe-prefixes", "DEST", "Store in the table DEST the prefixes that some ASes originated in one of RIPEstat's snapshots.")
	lists := program.StringArray("asns", nil, "`list` of ASes, such as 3356,1299 or 'AS3356, as174'")
	tier1 := program.Bool("tier1", false, "fetch the 16 tier-1 ASes instead of --asns")
	program.TimeFlag(&date, "date", "UTC `day` of the snapshot, such as 2026-06-01")
	program.TextVar(&when, "snapshot", when, "`which` snapshot of that day: dawn (08:00), day (16:00) or night (00:00 of the next)")
	program.TimeFlag(&timestamp, "timestamp", "take the last snapshot at or before this `time`, such as 2026-06-01T08:00:00Z")
	retries := program.Int("max-retries", ripe.DefaultAttempts-1, "retries for each AS")
	delay := program.Duration("retry-delay", ripe.DefaultRetryDelay, "time to wait before a retry, unless the service asks for longer")
	program.IntVar(&options.Workers, "workers", 8, "number of requests at once, up to the 8 that the service allows")
	program.StringVar(&options.SourceApp, "sourceapp", "mpat", "your application's `name`, if you have registered one with RIPEstat")
	database := program.WriteFlags(store.Fail)

	program.Main(func(ctx context.Context, args []string) error {
		switch {
		case program.Changed("asns") == *tier1:
			return cli.Usagef("give exactly one of --asns and --tier1")
		case program.Changed("date") == program.Changed("timestamp"):
			return cli.Usagef("give exactly one of --date and --timestamp")
		case program.Changed("snapshot") && program.Changed("timestamp"):
			return cli.Usagef("--snapshot goes with --date, not with --timestamp")
		case *retries < 0 || *delay < 0:
			return cli.Usagef("--max-retries and --retry-delay must not be negative")
		}
		options.Attempts, options.RetryDelay = *retries+1, max(*delay, time.Nanosecond) // 0 would mean the default
		client, err := ripe.NewClient(options)
		asns := ripe.Tier1()
		if err == nil && !*tier1 {
			asns, err = ripe.ParseASNs(strings.Join(*lists, ","))
		}
		if err != nil {
			return cli.Usagef("%w", err)
		}
		query := client.ASNs(asns...).At(timestamp)
		if program.Changed("date") {
			query = query.On(date, when)
		}
		return database.Use(ctx, func(db *store.Store) error {
			stats, err := query.Fetch(ctx, db, database.Destination(args[0]))
			if err == nil {
				fmt.Printf("%d rows written to %s, one for each origin of a prefix\n", stats.Written, args[0])
			}
			return err
		})
	})
}
