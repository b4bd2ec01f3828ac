// Package atlas reads and writes traceroute results in the format of RIPE Atlas:
//
//	results := mpat.From(atlas.Files("download.json")).Filter(keep)
//	stats, err := results.Run(ctx, atlas.NewFile("kept.json.gz"))
//
// A [Result] is one traceroute. [Files] reads downloads from Atlas's API or its daily dumps,
// from probe firmware 4460 on, and the files that package ark writes. A Result also works with
// encoding/json, and [Result.AppendJSON] is the fast way to write one. JSON keys for which
// Result has no field are dropped.
package atlas
