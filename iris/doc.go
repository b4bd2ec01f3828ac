// Package iris brings traceroute replies from the Iris platform into ClickHouse:
//
//	client, err := iris.NewClient(iris.OptionsFromEnv())
//	day := iris.Day{Date: time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC), Kind: iris.Zeph}
//	stats, err := client.Fetch(ctx, db, iris.ByDay(day), store.Destination{Table: "results"}, iris.FetchOptions{})
//
// # Terms
//
// A measurement is one run of a probing tool on several machines, its agents.
// Each agent has a results table, with one row for each reply. A [Selection] says
// which tables to read, and [Client.Measurements] lists what there is. To list
// measurements in a program that links no database code, use package irisapi.
//
// # Exactness
//
// A table is read in chunks, which are ranges of its sorting key. Each is counted
// first, kept only if exactly that many rows arrive, and otherwise asked for again.
// The result is the table as it was when the fetch began, or an error.
//
// # Rows in Go
//
// [Client.Fetch] moves column blocks and never decodes a row. For [Result] values,
// start a pipeline at [Client.Results], or at a fetched table with [Codec] or [LiteCodec].
//
// The package is tested against iristest, a fake of the service in front of a real
// ClickHouse, and has not been run against the live service.
package iris
