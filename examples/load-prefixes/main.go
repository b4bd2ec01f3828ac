// Load-prefixes stores a routing table from pfx2as files or py-radix pickles.
package main

import (
	"context"
	"fmt"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/store"
)

func main() {
	var options ripe.LoadOptions
	program := cli.New("load-prefixes", "DEST FILE...", "Store in the table DEST a row for each origin of each prefix in the files.\n"+
		"A FILE is pfx2as or a py-radix pickle, compressed or not; give CAIDA's IPv4 and IPv6 files together.")
	program.TimeFlag(&options.Snapshot, "timestamp", "the snapshot's `time`; default the one in each file's name, else when it was modified")
	database := program.WriteFlags(store.Fail)

	program.Main(func(ctx context.Context, args []string) error {
		return database.Use(ctx, func(db *store.Store) error {
			stats, err := ripe.Load(ctx, db, args[1:], database.Destination(args[0]), options)
			if err == nil {
				fmt.Printf("%d prefixes written to %s\n", stats.Written, args[0])
			}
			return err
		})
	})
}
