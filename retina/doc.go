// Package retina captures Retina's live stream of forwarding info elements:
//
//	client, err := retina.NewClient(retina.OptionsFromEnv())
//	stats, err := client.Fetch(ctx, db, store.Destination{Table: "fies", Policy: store.Append}, stop)
//
// Closing stop, or the end of [Options.Duration], stores all that was received and
// ends the run; cancelling ctx abandons what is not stored yet. The table has the
// layout of computed FIEs. [Client.FIEs] begins a pipeline of your own.
//
// # What can be lost
//
// Retina keeps no history, and drops FIEs for a client that falls behind. So the
// client reads on while the sink is busy, and reconnects when a connection is cut
// or silent. What is lost all the same is in the run's counts: [Gaps],
// [FIEsMissingInGaps], [mpat.MalformedLines], [CutLines] and [Reconnects]. How many
// FIEs pass between two connections cannot be known.
//
// Package retinatest has a fake server.
package retina
