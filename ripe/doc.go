// Package ripe brings BGP prefixes and their origins into ClickHouse, and looks
// addresses up in them:
//
//	client, err := ripe.NewClient(ripe.OptionsFromEnv())
//	query := client.ASNs(3356, 174).On(date, ripe.Dawn)
//	stats, err := query.Fetch(ctx, db, store.Destination{Table: "prefixes"})
//
//	dictionary, err := ripe.NewDictionary(ctx, db, "prefixes", ripe.DictionaryOptions{})
//	rows, err := db.Conn().Query(ctx, "SELECT "+dictionary.Origins("near_reply_address")+" FROM fies")
//
// A [Query] asks RIPEstat for the prefixes of some ASes, and is also a source.
// [Load] reads whole routing tables from files into the same layout.
//
// An origin is an AS that announces a prefix. A snapshot is the routing table at one time.
// RIPEstat has snapshots for 00:00, 08:00 and 16:00 UTC, and publishes each some hours later.
//
// Package ripestat is the RIPEstat client alone, for programs without a database. It also has
// the keys of a query's counts. Package ripetest has a fake RIPEstat. Packages rib and atlas
// read file formats.
package ripe
