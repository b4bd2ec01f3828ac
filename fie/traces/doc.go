// Package traces loads traceroutes from warts files and RIPE Atlas results into
// one table, from which fie.Compute derives FIEs:
//
//	paths := []string{"ams-nl.20151211.1449794700.warts.gz", "atlas.json.bz2"}
//	stats, err := traces.Load(ctx, db, paths, store.Destination{Table: "traces"}, traces.Options{})
//
// The table has a row for each [Reply], in the layout schema.Traces. Each trace
// gets a number of its own, so two never merge, whatever their addresses and ports.
// [Files] and [Codec] are the two halves of [Load], for a pipeline of your own.
package traces
