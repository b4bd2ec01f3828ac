// Package mpat brings Internet measurements from Iris, Retina, RIPE and CAIDA Ark
// into ClickHouse. The module replaces the command mp and the ark-to-atlas scripts.
// Start with packages iris and fie; this one holds the pipeline that they share,
// which moves batches from a source, through transforms, into a sink:
//
//	traces := mpat.From(source).Filter(keep)
//	rows := mpat.Transform(traces, toRows, mpat.Workers(8))
//	stats, err := rows.Rebatch(100_000, 2*time.Second).Run(ctx, sink)
//
// The other packages of this module supply the sources and sinks: iris, retina,
// ripe and ark for the platforms, store for ClickHouse, and fie for what is
// derived there. [SourceFunc] and [SinkFunc] make your own.
//
// # Clients
//
// Packages iris, retina, ripe, ripe/atlasapi and ark/archive each have a client for one
// service, and all five are used in the same way:
//
//	client, err := iris.NewClient(iris.OptionsFromEnv())
//	stats, err := client.Fetch(ctx, db, selection, dest, iris.FetchOptions{})
//	source := client.Results(selection, iris.FetchOptions{})
//
// Options says how to reach the service. Beside any login, it always has these fields.
// One left at zero takes the package's default, such as DefaultAttempts:
//
//	Endpoint     the service's URL
//	HTTPClient   your own, for a proxy or a certificate; leave its Timeout unset
//	Attempts     for each request, default 5; 1 turns retries off
//	RetryDelay   before the second attempt, default 1 s; it then doubles
//	IdleTimeout  silence that fails an attempt, default 2 minutes
//
// Only OptionsFromEnv reads the environment. NewClient checks the options and sends
// nothing. A client is safe for concurrent use.
//
// A selection says what to read, dest where to store it, and FetchOptions how, such as
// with how many Workers. Fetch returns [Stats]. To store nothing, take the same data as
// a [Source], from the method that is named after its items.
//
// A cut or silent connection and the statuses 408, 429 and 5xx are retried, and counted
// as [RetriedRequests]. An error that comes from a status wraps an [HTTPError]. No error
// shows a credential or the query of a URL.
//
// Where a service differs, so does its client:
//
//   - Retina is one live stream, so there is nothing to select, and Fetch takes a channel
//     that stops it. The client reconnects sooner and without limit, and counts reconnects.
//   - In package ripe the selection is a Query, which the client makes. It has the method
//     Fetch and is itself the source. RIPEstat is slow, so the defaults are more patient.
//   - Atlas throttles for minutes, so the default is 10 attempts.
//   - Ark's archive holds files, so Fetch takes a folder in place of db and dest.
//
// Packages iris/irisapi and ripe/ripestat have the calls to Iris and RIPEstat that need no
// table. A program that imports only those, ark or a file format links no database code.
//
// # Order and back-pressure
//
// Nothing starts before [Pipeline.Run]. Every stage keeps the order of its
// input and holds a bounded number of batches, so a slow sink slows the source.
// Whoever receives a batch owns it. Empty batches are dropped.
//
// # How a run ends
//
// When the source ends, or a stop is requested through [Pipeline.StopOn], the
// stages pass on what they hold and the sink commits. After an error, a panic or
// a cancelled context, the sink aborts. Either way, every goroutine of the run
// has ended when Run returns, and a panic in any stage reaches Run's caller.
//
// # Statistics and progress
//
// Every long call in this module returns [Stats]. Whatever it skips is in
// [Stats.Counts], under a key that has a constant: in this package if several packages
// count the same thing, and otherwise in the one that does.
//
// A call also reports its [Progress] if its context comes from [WithProgress]. Your own
// sources and transforms add to both with [Expect], [Count] and [Announce]. To give
// statistics and progress to work that is not a pipeline, run it in [Measure].
package mpat
