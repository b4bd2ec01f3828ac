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
// A [Destination] names a table, and its [Policy] says what happens to the rows that the table already has. A [Codec]
// maps a Go type to a table's layout. There are several ways to write, and each adds a [Record] to the table's history:
//
//   - [Codec.Sink] writes the Go values of a pipeline that comes to an end.
//   - [Codec.Stream] and [Codec.Gather] write those of an endless pipeline, and the rows are visible as they
//     arrive.
//   - [Codec.Load] writes Go values too, but stores each trace or prefix only once.
//   - [Store.Copy] copies column blocks from another ClickHouse.
//   - [Store.Derive] computes a table from other tables, with a query that runs in the server.
//
// The fetches, loads and analyses of the other packages are built on Load, Copy and Derive, so most programs never call
// those three themselves.
//
// Every write except a stream is all or nothing. Rows are collected in staging tables, whose names begin with "_mpat_",
// until a commit puts them in the destination. After an error, a cancel, a kill or a power cut, either the destination
// is unchanged or the next [Open] finishes the commit.
//
// Load, Copy and Derive divide their work into chunks. When an interrupted one runs again, it resumes after the chunks
// that it had finished.
//
// Under [Append], Load, Copy and Derive add only what the table lacks, and return [ErrAmbiguous] if they cannot tell what that
// is. For this the store records which pieces each table holds. A piece is a set of rows that is stored, skipped or replaced as
// a unit, such as one agent's replies in one measurement. A sink or a stream appends whatever it is given.
//
// A destination has one writer at a time; a second writer gets [ErrBusy].
//
// # Reading
//
// [Codec.Source] starts a pipeline at a table. [Query] gives the rows of any SELECT as Go
// values, and [Store.Conn] runs any other statement.
// [Store.Tables] and [Store.Measurements] say what the database holds.
package store
