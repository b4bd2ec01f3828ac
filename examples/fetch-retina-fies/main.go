// Fetch-retina-fies stores Retina's live stream of forwarding info elements.
package main

import (
	"context"
	"fmt"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/retina"
	"github.com/mpat-go/mpat/store"
)

func main() {
	options := retina.OptionsFromEnv()
	program := cli.New("fetch-retina-fies", "DEST", "Store Retina's live FIEs in the table DEST, which can be queried meanwhile.\n"+
		"On Ctrl-C, SIGTERM or the end of --timeout, the program stores everything that it received and exits with 0.")
	program.DurationVar(&options.Duration, "timeout", 0, "capture for this long, such as 90s or 24h; 0 reads to the end of the stream")
	program.StringVar(&options.Endpoint, "endpoint", options.Endpoint, "the stream's `URL`; default MPAT_RETINA_ENDPOINT, else "+retina.DefaultEndpoint)
	program.Lookup("endpoint").DefValue = "" // the variable may hold a password, which --help must not show
	program.BoolVar(&options.Follow, "follow", false, "reconnect even when the stream ends normally; --timeout implies this")
	program.IntVar(&options.BatchSize, "batch-size", retina.DefaultBatchSize, "insert as soon as this many FIEs have arrived; fewer are inserted after a second")
	program.IntVar(&options.Buffer, "buffer", retina.DefaultBuffer, "number of FIEs to buffer while the database is busy, before reading pauses")
	program.DurationVar(&options.IdleTimeout, "idle-timeout", retina.DefaultIdleTimeout, "reconnect after this long without data")
	database := program.WriteFlags(store.Fail)

	program.Main(func(ctx context.Context, args []string) error {
		if options.Duration < 0 || options.BatchSize <= 0 || options.Buffer <= 0 || options.IdleTimeout <= 0 || program.Changed("endpoint") && options.Endpoint == "" {
			return cli.Usagef("--batch-size, --buffer and --idle-timeout must be positive, --timeout not negative, and --endpoint not empty")
		}
		client, err := retina.NewClient(options)
		if err != nil {
			return cli.Usagef("%w", err)
		}
		return database.Use(ctx, func(db *store.Store) error {
			// A signal only stops the stream. The run's context is not cancelled, so the buffered FIEs
			// are still stored.
			stats, err := client.Fetch(context.WithoutCancel(ctx), db, database.Destination(args[0]), ctx.Done())
			if err == nil {
				fmt.Printf("%d FIEs written to %s\n", stats.Written, args[0])
			}
			return err
		})
	})
}
