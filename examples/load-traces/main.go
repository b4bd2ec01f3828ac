// Load-traces loads traceroutes from files, folders and URLs into a table for compute-fies.
package main

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/store"
)

func main() {
	debug.SetMemoryLimit(200 << 20) // the heap is mostly a few large buffers, so frequent garbage collection costs little
	program := cli.New("load-traces", "DEST FILE...",
		"Load the replies in trace files into the table DEST, each trace once. A FILE may be compressed, a folder or a URL.\n"+
			"The formats are warts, scamper's and M-Lab's JSON, Atlas results, caracal's CSV, and Iris's CSV and JSON Lines.")
	fakeIPs := program.String("fake-ips", "", "CSV `file` from ark-fake-ips, for the monitors whose source address is private")
	database := program.WriteFlags(store.Fail)

	program.Main(func(ctx context.Context, args []string) (err error) {
		var options traces.Options
		if *fakeIPs != "" {
			if options.FakeIPs, err = ark.ReadFakeIPs(*fakeIPs); err != nil {
				return err
			}
		}
		return database.Use(ctx, func(db *store.Store) error {
			stats, err := traces.Load(ctx, db, args[1:], database.Destination(args[0]), options)
			switch {
			case err != nil:
				return err
			case stats.Read == stats.Written:
				fmt.Printf("%d replies of %d traces written to %s\n", stats.Written, stats.Counts[traces.TracesRead], args[0])
			default: // some traces were stored already, or read by a run that was interrupted
				fmt.Printf("%d replies written to %s; %d repeated traces skipped\n", stats.Written, args[0], stats.Counts[store.SkippedTraces])
			}
			return nil
		})
	})
}
