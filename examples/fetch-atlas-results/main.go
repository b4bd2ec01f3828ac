// Fetch-atlas-results stores the traceroutes of RIPE Atlas measurements in a table for compute-fies.
package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/ripe/atlasapi"
	"github.com/mpat-go/mpat/store"
)

func main() {
	debug.SetMemoryLimit(200 << 20) // the heap is mostly a few large buffers, so frequent garbage collection costs little
	var selection atlasapi.Selection
	var fetch atlasapi.FetchOptions
	options := atlasapi.OptionsFromEnv()
	program := cli.New("fetch-atlas-results", "DEST",
		"Store the replies of RIPE Atlas traceroute measurements in the table DEST.\n"+
			"With --policy append, a later run adds only the new and the late results.\n"+
			"A measurement that is not public needs ATLAS_API_KEY.\n"+
			"MPAT_ATLAS_ENDPOINT overrides the API's URL, "+atlasapi.DefaultEndpoint+".")
	program.Func("measurement", "`ids` of the measurements, such as 5001,5004", addIDs(&selection.Measurements))
	program.RangeFlags(&selection.From, &selection.To, "traceroutes that began")
	program.Func("probes", "`ids` of the probes (default all)", addIDs(&selection.Probes))
	program.DurationVar(&fetch.Window, "window", 0, "time span that one request covers (default a span with up to about 20,000 results)")
	program.IntVar(&fetch.Workers, "workers", atlasapi.DefaultWorkers, "number of requests at once; large responses are read one at a time")
	retries := program.Uint16("max-retries", atlasapi.DefaultAttempts-1, "retries for each request")
	delay := program.Duration("retry-delay", atlasapi.DefaultRetryDelay, "time to wait before the first retry; it then doubles, up to two minutes")
	database := program.WriteFlags(store.Fail)

	program.Main(func(ctx context.Context, args []string) error {
		if len(selection.Measurements) == 0 {
			return cli.Usagef("missing --measurement")
		}
		options.Attempts, options.RetryDelay = int(*retries)+1, cmp.Or(*delay, time.Nanosecond) // 0 would mean the default
		client, err := atlasapi.NewClient(options)
		if err = cmp.Or(err, selection.Validate(), fetch.Validate()); err != nil {
			return cli.Usagef("%w", err)
		}
		return database.Use(ctx, func(db *store.Store) error {
			stats, err := client.Fetch(ctx, db, selection, database.Destination(args[0]), fetch)
			if err == nil {
				fmt.Printf("%d replies written to %s\n", stats.Written, args[0])
			}
			return err
		})
	})
}

func addIDs(ids *[]int) func(string) error {
	return func(list string) error {
		more, err := atlasapi.ParseIDs(list)
		*ids = append(*ids, more...)
		return err
	}
}
