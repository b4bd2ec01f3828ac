// Package atlasapi downloads the results of traceroute measurements from RIPE Atlas:
//
//	client, err := atlasapi.NewClient(atlasapi.OptionsFromEnv())
//	selection := atlasapi.Selection{Measurements: []int{5001}, From: monday, To: friday}
//	stats, err := client.Fetch(ctx, db, selection, store.Destination{Table: "traces", Policy: store.Append}, atlasapi.FetchOptions{})
//
// [Client.Fetch] fills a table for fie.Compute. [Client.Results] is a source of the same
// results for a pipeline of your own. A result is one traceroute by one probe, and package
// atlas defines its type.
//
// # Windows
//
// Atlas sends all results of a request in one answer, with no pages and no count. So the
// client splits the selected time into windows, and requests them separately. When an answer
// breaks off, it requests the whole window again and passes on only the results that are new.
// Each result therefore arrives once.
//
// # Late results
//
// A probe that was offline uploads its results later, and no limit to that delay
// is known. A fetch that appends therefore downloads its whole selection again,
// and the table takes only the traces that it lacks.
//
// The client has never been run against the live service. It is tested against
// package atlastest, a fake that your own tests can use too.
package atlasapi
