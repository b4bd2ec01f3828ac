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
// end an endless one. [Codec.Load] stores each trace or prefix once, [Store.Copy] takes
// column blocks from another ClickHouse, and [Store.Derive] runs a query on other
// tables. The other packages are built on those three, and most programs never call
// them. All follow the [Policy] of their [Destination] and leave a [Record] in its history.
//
// All but streams are all or nothing. Rows gather in staging tables, whose names
// begin with "_mpat_", until a commit puts them in place. After an error, a cancel, a
// kill or a power cut, the destination is as it was, or the next [Open] finishes the
// commit. Load, Copy and Derive continue from their finished chunks when they run again.
//
// Under [Append], those three add only what the table lacks, and return [ErrAmbiguous]
// where they cannot tell. A sink or a stream appends whatever it is given.
//
// A destination has one writer at a time; a second gets [ErrBusy].
//
// # Reading
//
// [Codec.Source] starts a pipeline at a table. [Query] gives the rows of any SELECT as Go
// values, and [Store.Conn] runs any other statement.
// [Store.Tables] and [Store.Measurements] say what the database holds.
package store
