package mpat

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"
)

// abortTimeout limits how long [Writer.Abort] may take. Abort cannot use the run's context, which may
// be cancelled.
const abortTimeout = 30 * time.Second

// errStopped is the cause of the source's cancellation when a stop is requested.
var errStopped = fmt.Errorf("stop requested: %w", context.Canceled)

// A Pipeline is a source and the stages after it. It is an immutable
// description: each method returns a new one, and nothing runs before
// [Pipeline.Run]. The zero Pipeline is not usable; start with [From].
type Pipeline[T any] struct {
	open  func(context.Context, head) iter.Seq2[[]T, error]
	stops []<-chan struct{}
}

// head holds what a run passes to its first stage, which reads the source.
type head struct {
	stops []<-chan struct{}
	meter *meter // nil when another pipeline counts the items
}

// From starts a pipeline at a source.
func From[T any](source Source[T]) Pipeline[T] {
	if p, ok := source.(Pipeline[T]); ok {
		return p
	}
	return Pipeline[T]{open: func(ctx context.Context, h head) iter.Seq2[[]T, error] {
		return func(yield func([]T, error) bool) {
			sourceCtx, release := cancelOn(ctx, h.stops)
			defer release()
			for batch, err := range source.Batches(sourceCtx) {
				if len(batch) > 0 {
					h.meter.advance(int64(len(batch)), 0)
					if !yield(batch, nil) {
						return
					}
				}
				if ctx.Err() != nil {
					break
				}
				if err != nil {
					if !errors.Is(err, context.Canceled) || sourceCtx.Err() == nil {
						yield(nil, err)
					}
					return
				}
			}
			if ctx.Err() != nil {
				yield(nil, context.Cause(ctx))
			}
		}
	}}
}

// cancelOn returns a context that is cancelled with errStopped when any of the stop channels is closed.
func cancelOn(ctx context.Context, stops []<-chan struct{}) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watchers group
	for _, stop := range stops {
		select {
		case <-stop:
			cancel(errStopped)
		default:
		}
		watchers.spawn(func() {
			select {
			case <-stop:
				cancel(errStopped)
			case <-ctx.Done():
			}
		})
	}
	return ctx, func() {
		cancel(nil)
		watchers.wait()
	}
}

// StopOn ends the run early, and successfully, when stop is closed. Only the source is cancelled,
// wherever StopOn is in the chain. Everything that the source has yielded, including what it yields
// while it shuts down, is written and committed.
func (p Pipeline[T]) StopOn(stop <-chan struct{}) Pipeline[T] {
	p.stops = append(slices.Clip(p.stops), stop)
	return p
}

// Batches runs the stages without a sink, which makes a Pipeline a [Source].
func (p Pipeline[T]) Batches(ctx context.Context) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		// An enclosing pipeline stops its source, which is this pipeline, by cancelling ctx.
		// Turn that cancellation back into a stop request. Otherwise the stages here would drop
		// the items that they hold.
		stagesCtx, abort := context.WithCancelCause(context.WithoutCancel(ctx))
		stop := make(chan struct{})
		relay := func() {
			if cause := context.Cause(ctx); !errors.Is(cause, errStopped) {
				abort(cause)
			}
			close(stop)
		}
		var watcher group
		defer watcher.wait()
		defer abort(nil)
		if ctx.Err() != nil {
			relay()
		} else {
			watcher.spawn(func() {
				select {
				case <-ctx.Done():
					relay()
				case <-stagesCtx.Done():
				}
			})
		}
		p.open(stagesCtx, head{stops: p.StopOn(stop).stops})(yield)
	}
}

// Run writes every batch to the sink and commits, or aborts and returns the first error. The sink is
// opened before the source, so nothing is downloaded if the destination is refused. After an abort,
// the statistics say how far the run got.
func (p Pipeline[T]) Run(ctx context.Context, sink Sink[T]) (Stats, error) {
	return Measure(ctx, func(ctx context.Context) (err error) {
		writer, err := sink.Open(ctx)
		if err != nil {
			return err
		}
		committed := false
		defer func() {
			if !committed {
				abortCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
				defer cancel()
				err = errors.Join(err, writer.Abort(abortCtx))
			}
		}()
		for batch, err := range p.open(ctx, head{stops: p.stops, meter: meterOf(ctx)}) {
			if err != nil {
				return err
			}
			size := int64(len(batch))
			if err := writer.Write(ctx, batch); err != nil {
				return err
			}
			Advance(ctx, 0, size)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err = writer.Commit(ctx)
		committed = err == nil
		return err
	})
}

// Collect returns every item of a source, or nil and the first error.
func Collect[T any](ctx context.Context, source Source[T]) ([]T, error) {
	var items []T
	for batch, err := range source.Batches(ctx) {
		if err != nil {
			return nil, err
		}
		items = append(items, batch...)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return items, nil
}
