// Package traces loads traceroutes from files, folders and URLs into one table, from
// which fie.Compute derives FIEs:
//
//	paths := []string{"ark-folder", "https://example.org/traceroute-2026-06-01T0800.bz2"}
//	stats, err := traces.Load(ctx, db, paths, store.Destination{Table: "traces"}, traces.Options{})
//
// A file's format is known by its content. The formats are warts and scamper's JSON,
// multipath traces and M-Lab's files included; RIPE Atlas results; caracal's and
// Iris's CSV; and Iris's JSON Lines export.
//
// The table has a row for each [Reply], in the layout schema.Traces. Each trace
// gets a number of its own, so two never merge, whatever their addresses and ports.
// A trace's platform, measurement and agent come from its file's content where they
// can, so that a renamed copy gives the same rows and is stored once.
//
// [Files] and [Codec] are the two halves of [Load], for a pipeline of your own.
package traces
