// Package retina captures Retina's live stream of forwarding info elements (FIEs), each of
// which is a router, its next hop and a destination:
//
//	client, err := retina.NewClient(retina.OptionsFromEnv())
//	stats, err := client.Fetch(ctx, db, store.Destination{Table: "fies", Policy: store.Append}, stop)
//
// When stop is closed or [Options.Duration] has passed, Fetch stores all that it has received
// and returns. Cancelling ctx discards what is not stored yet. The table has the same layout
// as computed FIEs. To process the stream yourself, use [Client.FIEs].
//
// # What can be lost
//
// Retina keeps no history, and drops FIEs for a client that falls behind. So the client keeps
// reading while the sink is busy, and reconnects when a connection breaks or goes silent.
// Losses that still happen appear in the run's counts: [Gaps], [FIEsMissingInGaps],
// [mpat.MalformedLines], [CutLines] and [Reconnects]. The number of FIEs that are missed
// between two connections cannot be known.
//
// Package retinatest has a fake server.
package retina
