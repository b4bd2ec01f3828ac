// Load-prefixes stores a routing table from MRT dumps, text tables or py-radix pickles.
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
		"A FILE is a path or an http(s) URL, compressed or not: an MRT dump, pfx2as, a py-radix pickle,\n"+
		"or a table from pyasn, RIS whois or bgp.tools. Give the IPv4 and IPv6 files of one time together.")
	program.TimeFlag(&options.Snapshot, "timestamp", "the snapshot's `time`; by default it is taken from each file's content or name, or else its modification time")
	program.Uint32Var(&options.MinPeers, "min-peers", 1, "leave out origins that are seen by fewer than this many of the collector's peers")
	database := program.WriteFlags(store.Fail)

	program.Main(func(ctx context.Context, args []string) error {
		return database.Use(ctx, func(db *store.Store) error {
			stats, err := ripe.Load(ctx, db, args[1:], database.Destination(args[0]), options)
			if err == nil {
				fmt.Printf("%d rows written to %s, one for each origin of a prefix\n", stats.Written, args[0])
			}
			return err
		})
	})
}
