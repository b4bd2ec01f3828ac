// Package mpat brings Internet measurements from Iris, Retina, RIPE and CAIDA Ark into ClickHouse. The
// module replaces the command mp and the ark-to-atlas scripts. Start with packages iris and fie. This
// package holds the pipeline that the others share, which moves batches from a source, through
// transforms, into a sink:
//
//	traces := mpat.From(source).Filter(keep)
//	rows := mpat.Transform(traces, toRows, mpat.Workers(8))
//	stats, err := rows.Rebatch(100_000, 2*time.Second).Run(ctx, sink)
//
// A batch is a slice of items. A [Source] yields batches, a stage such as [Transform] changes them,
// and a [Sink] stores them. A run is one call of [Pipeline.Run].
//
// The other packages of this module supply the sources and sinks: iris, retina, ripe and ark for the
// measurement platforms, store for ClickHouse, and fie for the tables that are derived in ClickHouse.
// To write your own, use [SourceFunc] and [SinkFunc].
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
// Each package's Options says how to reach the service. Besides any credentials, it always has the
// fields below. A field left at zero takes the package's default, such as DefaultAttempts.
//
//	Endpoint     the service's URL
//	HTTPClient   your own client, for a proxy or a certificate; leave its Timeout unset
//	Attempts     attempts for each request, default 5; 1 turns retries off
//	RetryDelay   the wait before the second attempt, default 1 s; it then doubles
//	IdleTimeout  an attempt fails after this long without data, default 2 minutes
//
// Only OptionsFromEnv reads the environment. NewClient checks the options and sends
// nothing. A client is safe for concurrent use.
//
// The selection says what to read, dest says where to store it, and FetchOptions says how to fetch it,
// for example with how many Workers. Fetch returns [Stats]. To read the same data without storing it,
// call the method that is named after the items, such as Results, which returns a [Source].
//
// A request is retried if its connection drops or stalls, or if the status is 408, 429 or 5xx. Retries
// are counted as [RetriedRequests]. An error caused by an HTTP status wraps an [HTTPError]. No error
// shows a credential or the query string of a URL.
//
// Where a service differs, so does its client:
//
//   - Retina is one live stream, so there is nothing to select, and Fetch takes a channel that
//     stops the capture. The client reconnects sooner than the others and without limit, and counts
//     its reconnects.
//   - In package ripe, the client builds a Query, which is both the selection and the source, and
//     has the method Fetch. RIPEstat is slow, so the defaults wait longer.
//   - Atlas can throttle a client for minutes, so the default is 10 attempts.
//   - Ark's archive holds files, so Fetch takes a folder in place of db and dest.
//
// Packages iris/irisapi and ripe/ripestat hold the calls to Iris and RIPEstat that need no
// table. A program links no database code if it imports only those two, package ark, or the
// packages for file formats.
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
// Every long-running call in this module returns [Stats]. Whatever the call skips is counted in
// [Stats.Counts]. Each key has a constant, which is in this package if several packages use the key,
// and otherwise in the package that uses it.
//
// A call also reports its [Progress] if its context comes from [WithProgress]. Your own sources and
// transforms add to the statistics and the progress with [Expect], [Count] and [Announce]. To get
// statistics and progress for work that is not a pipeline, run it in [Measure].
package mpat
