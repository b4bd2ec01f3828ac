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
// Every long call in this module returns [Stats], and reports its [Progress] if
// its context comes from [WithProgress]. Sources and transforms add to both with
// [Expect], [Count] and [Announce]. Work that is no pipeline runs in [Measure].
// Notes and counts are reported wherever they are made: in a run, in a run nested
// in another, or outside any. A run's counts include those of the runs nested in it.
package mpat
