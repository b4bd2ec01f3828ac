package mpat

import (
	"context"
	"iter"
	"slices"
)

// A Source yields items in batches.
type Source[T any] interface {
	// Batches returns the items as a sequence. It starts no work until the caller's loop begins, and
	// releases everything when the loop ends. An error is the last thing yielded. The caller owns each
	// slice. The sequence must end soon after ctx is done.
	Batches(ctx context.Context) iter.Seq2[[]T, error]
}

// SourceFunc turns a function into a [Source]. The function calls emit for each batch, and must return
// when emit returns an error, which means that no more batches are wanted. A function that checks ctx
// or emit's error needs no other code to handle a stop or a cancellation.
type SourceFunc[T any] func(ctx context.Context, emit func(batch []T) error) error

// Batches implements [Source].
func (f SourceFunc[T]) Batches(ctx context.Context) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		wanted := true
		err := f(ctx, func(batch []T) error {
			if wanted && len(batch) > 0 && !yield(batch, nil) {
				wanted = false
				cancel()
			}
			return context.Cause(ctx)
		})
		if wanted && err != nil {
			yield(nil, err)
		}
	}
}

// Items returns a source of the given items, in batches of up to 4,096.
func Items[T any](items ...T) Source[T] {
	return SourceFunc[T](func(_ context.Context, emit func([]T) error) error {
		for batch := range slices.Chunk(items, 4096) {
			if err := emit(slices.Clone(batch)); err != nil {
				return err
			}
		}
		return nil
	})
}

// A Sink is the destination of a pipeline. Each sink documents what an aborted write leaves behind.
type Sink[T any] interface {
	// Open begins a write, which must end in Commit or Abort.
	Open(ctx context.Context) (Writer[T], error)
}

// A Writer is one write to a [Sink]. It is used by one goroutine at a time.
type Writer[T any] interface {
	// Write adds a batch to the write. It may keep the slice.
	Write(ctx context.Context, batch []T) error
	// Commit completes the write. If Commit fails, the caller calls Abort.
	Commit(ctx context.Context) error
	// Abort abandons the write. It gets a new context, since the run's context may be cancelled.
	Abort(ctx context.Context) error
}

// SinkFunc turns a function into a [Sink] that calls it with each batch. Commit and Abort do nothing,
// so an abort does not undo earlier batches.
type SinkFunc[T any] func(ctx context.Context, batch []T) error

// Open implements [Sink].
func (f SinkFunc[T]) Open(context.Context) (Writer[T], error) { return funcWriter[T](f), nil }

type funcWriter[T any] SinkFunc[T]

func (w funcWriter[T]) Write(ctx context.Context, batch []T) error { return w(ctx, batch) }
func (funcWriter[T]) Commit(context.Context) error                 { return nil }
func (funcWriter[T]) Abort(context.Context) error                  { return nil }
