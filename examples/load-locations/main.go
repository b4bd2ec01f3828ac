// Load-locations stores a geolocation database from an .mmdb file.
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
	program := cli.New("load-locations", "DEST FILE", "Store in the table DEST a row for each network in FILE, an .mmdb file in MaxMind's or IPinfo's layout.\n"+
		"FILE is a path or an http(s) URL, compressed or not.")
	program.TimeFlag(&options.Snapshot, "timestamp", "the snapshot's `time`; by default, the time when the file was built")
	database := program.WriteFlags(store.Fail)

	program.Main(func(ctx context.Context, args []string) error {
		return database.Use(ctx, func(db *store.Store) error {
			stats, err := lookup.LoadLocations(ctx, db, args[1], database.Destination(args[0]), options)
			if err == nil {
				fmt.Printf("%d networks written to %s\n", stats.Written, args[0])
			}
			return err
		})
	})
}
