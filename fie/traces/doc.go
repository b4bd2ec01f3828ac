// Package traces loads traceroutes from files, folders and URLs into one table, from
// which fie.Compute derives FIEs:
//
//	paths := []string{"ark-folder", "https://example.org/traceroute-2026-06-01T0800.bz2"}
//	stats, err := traces.Load(ctx, db, paths, store.Destination{Table: "traces"}, traces.Options{})
//
// A file's format is detected from its content. The formats are:
//
//   - warts and scamper's JSON, including multipath traces and M-Lab's files
//   - RIPE Atlas results
//   - caracal's and Iris's CSV
//   - Iris's JSON Lines export
//
// A trace is one traceroute. The table has the layout schema.Traces, with a row for each [Reply]. Each
// trace gets a unique number, so two traces are never merged, even if they have the same addresses and
// ports. A trace's platform, measurement and agent come from the file's content if possible, and
// otherwise from its name. So a renamed copy normally gives the same rows, which are stored only once.
//
// [Load] combines the source [Files] with [Codec]; use those two for a pipeline of your own. [Export]
// and [ToAtlas] go the other way, from a table of replies to RIPE Atlas results.
package traces
