// Package atlas reads and writes traceroute results in the format of RIPE Atlas:
//
//	results := mpat.From(atlas.Files("download.json")).Filter(keep)
//	stats, err := results.Run(ctx, atlas.NewFile("kept.json.gz"))
//
// [Files] reads downloads from Atlas's API or its daily dumps, from firmware 4460
// on, and what package ark writes. A [Result] also works with encoding/json, and
// [Result.AppendJSON] is the fast way to write one. Keys that Result has no field
// for are left out.
package atlas
