// Load-exchanges stores the prefixes and members of Internet exchanges, from PeeringDB or CAIDA.
package main

import (
	"context"
	"fmt"

	"github.com/mpat-go/mpat/examples/cli"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

func main() {
	var options lookup.LoadOptions
	program := cli.New("load-exchanges", "DEST FILE...", "Store in the table DEST a row for each prefix of an exchange and each address of a member.\n"+
		"A FILE is a path or an http(s) URL, compressed or not. Give PeeringDB's tables ix, ixlan, ixpfx and netixlan\n"+
		"together, or CAIDA's copies of PeeringDB, or CAIDA's ixs lists with or without their ix-asns.")
	program.TimeFlag(&options.Snapshot, "timestamp", "the snapshot's `time`; by default it is taken from the files' content or names")
	database := program.WriteFlags(store.Fail)

	program.Main(func(ctx context.Context, args []string) error {
		return database.Use(ctx, func(db *store.Store) error {
			stats, err := lookup.LoadExchanges(ctx, db, args[1:], database.Destination(args[0]), options)
			if err == nil {
				fmt.Printf("%d prefixes and addresses written to %s\n", stats.Written, args[0])
			}
			return err
		})
	})
}
