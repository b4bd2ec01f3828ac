// Fetch-iris-results copies traceroute replies from Iris into a table.
package main

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/store"
)

func main() {
	var options iris.FetchOptions
	program := cli.New("fetch-iris-results", "DEST", "Copy replies from Iris into the table DEST, as the account in IRIS_USERNAME and IRIS_PASSWORD.\n"+
		"Select them in one way: --table; --measurement; --from and --to (default now); or --date, --kind and --index.")
	parseSelection := program.SelectionFlags()
	lite := program.Bool("lite", true, "fetch only the columns that FIEs need; --lite=false fetches all columns")
	program.IntVar(&options.ChunkRows, "chunk-size", iris.DefaultChunkRows, "number of rows in each request")
	program.IntVar(&options.Workers, "workers", iris.DefaultWorkers, "number of requests at once")
	program.SmoothingFlag()
	database := program.WriteFlags(store.Fail)

	program.Main(func(ctx context.Context, args []string) error {
		selection, err := parseSelection()
		if err != nil {
			return err
		}
		if options.ChunkRows <= 0 || options.Workers <= 0 {
			return cli.Usagef("--chunk-size and --workers must be positive")
		}
		// Each worker holds up to 55 MB of buffers. Without a limit, the heap would grow to twice their size.
		debug.SetMemoryLimit(int64(max(options.Workers, iris.DefaultWorkers)) * 60 << 20)
		options.Full = !*lite
		client, err := iris.NewClient(iris.OptionsFromEnv())
		if err != nil {
			return err
		}
		return database.Use(ctx, func(db *store.Store) error {
			stats, err := client.Fetch(ctx, db, selection, database.Destination(args[0]), options)
			if err == nil {
				fmt.Printf("%d rows written to %s\n", stats.Written, args[0])
			}
			return err
		})
	})
}
