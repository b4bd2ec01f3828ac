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
// A snapshot is the rows of a table that have the same query_time. If a table has several snapshots, either choose one
// with [Options.Snapshot], or set [Options.Study] so that each measurement uses the snapshot nearest in time. With a
// study, a query must say which measurement each row belongs to:
//
//	set.At(set.MeasurementTime("platform", "measurement_id")).Origins("reply_src_addr")
//
// # In the server
//
// A look-up is the structure in the server that answers for one table. It is normally an IP_TRIE dictionary, which the
// server fills using its account "default". mpat gives the dictionary no password, because the server would store it in
// its metadata. So if that account has a password or may not read the table, the look-up is a Join table instead, which
// gives the same answers more slowly. A look-up exists only on the DSN's server, and not on a cluster's shards.
package lookup
