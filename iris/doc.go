// Package iris brings traceroute replies from the Iris platform into ClickHouse:
//
//	client, err := iris.NewClient(iris.OptionsFromEnv())
//	day := iris.Day{Date: time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC), Kind: iris.Zeph}
//	stats, err := client.Fetch(ctx, db, iris.ByDay(day), store.Destination{Table: "results"}, iris.FetchOptions{})
//
// # Terms
//
// A measurement is one run of a probing tool on several machines, its agents. Each agent of a
// measurement has a results table, with one row for each reply. A [Selection] says which
// tables to read, and [Client.Measurements] lists the measurements. To list them in a program
// that links no database code, use package irisapi.
//
// # Exactness
//
// A table is read in chunks, which are ranges of its sorting key. The client counts the rows
// of each chunk first. It keeps a chunk only if exactly that many rows arrive, and otherwise
// requests it again. A fetch therefore gives the table as it was when the fetch began, or an
// error.
//
// # Rows in Go
//
// [Client.Fetch] copies column blocks and never decodes a row. To get [Result] values, start a
// pipeline at [Client.Results], or read a fetched table with [Codec] or [LiteCodec].
//
// The package is tested against iristest, a fake of the service in front of a real
// ClickHouse, and has not been run against the live service.
package iris
