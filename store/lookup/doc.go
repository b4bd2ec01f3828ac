// Package lookup says what an address is: which ASes originate it, which exchange it
// is at, and where it is. It answers in SQL and in Go, from the longest prefix around
// the address in a table of prefixes, of exchanges or of locations:
//
//	set, err := lookup.Open(ctx, db, lookup.Tables{Prefixes: "routes", Exchanges: "exchanges"}, lookup.Options{})
//	defer set.Close(ctx)
//	answers, err := set.Find(ctx, netip.MustParseAddr("80.81.192.1"))
//	rows, err := db.Conn().Query(ctx, "SELECT "+set.Exchange("far_reply_address")+" FROM fies")
//
// # Snapshots
//
// A snapshot is the rows of a table that have one query_time. If a table has several,
// [Options.Snapshot] fixes one, or [Options.Study] gives each measurement the nearest.
// A query then says which measurement a row belongs to:
//
//	set.At(set.MeasurementTime("platform", "measurement_id")).Origins("reply_src_addr")
//
// # In the server
//
// Each look-up is an IP_TRIE dictionary, which the server fills as its account "default".
// If that has a password, which the server would have to keep in its metadata, or may not
// read the table, it is a Join table. That gives the same answers more slowly. Either is
// on the DSN's server only, and not on a cluster's shards.
package lookup
