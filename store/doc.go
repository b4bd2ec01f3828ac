// Package store keeps measurements in ClickHouse:
//
//	db, err := store.Open(ctx, "clickhouse://user:password@localhost:9000/mpat", store.Options{})
//	dest := store.Destination{Table: "fies", Policy: store.Append}
//	stats, err := mpat.From(source).Run(ctx, fie.Codec.Sink(db, dest))
//
// Package local opens a store that needs no server.
//
// # Writing
//
// [Codec.Sink] ends a pipeline of Go values, and [Codec.Stream] and [Codec.Gather]
// end an endless one. [Store.Copy] takes column blocks from another ClickHouse, and
// [Store.Derive] runs a query on other tables; packages iris and fie are built on
// those two, and most programs never call them. All follow the [Policy] of their
// [Destination] and leave a [Record] in its history.
//
// All but streams are all or nothing. Rows gather in staging tables, whose names
// begin with "_mpat_", and one statement moves them into place. After an error, a
// cancel or a kill, the destination is as it was. Copy and Derive keep their
// finished chunks, and continue from them when the same job runs again.
//
// A destination has one writer at a time; a second gets [ErrBusy].
//
// # Reading
//
// [Codec.Source] starts a pipeline at a table. [Store.Conn] runs your own SQL.
package store
