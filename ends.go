package mpat

import (
	"context"
	"iter"
	"slices"
)

// A Source yields items in batches.
type Source[T any] interface {
	// Batches starts nothing before the loop does, and releases everything when
	// the loop ends. An error is the last thing yielded. The receiver owns each
	// slice. The sequence must end soon after ctx does.
	Batches(ctx context.Context) iter.Seq2[[]T, error]
}

// SourceFunc makes a [Source] of a function that calls emit for each batch.
// When emit returns an error, the function must return: nobody wants more.
// Check ctx or emit's error, and a stop or a cancel needs no other handling.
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

// Items is a source of the given items, in batches of up to 4,096.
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

// A Sink is a destination. Each sink says what an abort leaves behind.
type Sink[T any] interface {
	// Open begins a write, which must end in Commit or Abort.
	Open(ctx context.Context) (Writer[T], error)
}

// A Writer is one write to a [Sink]. It is used by one goroutine at a time.
type Writer[T any] interface {
	// Write takes a batch, which it may keep.
	Write(ctx context.Context, batch []T) error
	// Commit completes the write. If it fails, Abort follows.
	Commit(ctx context.Context) error
	// Abort gives the write up. Its context is fresh, since the run's may be done.
	Abort(ctx context.Context) error
}

// SinkFunc makes a [Sink] of a function that takes each batch. It has nothing
// to commit, and an abort undoes nothing.
type SinkFunc[T any] func(ctx context.Context, batch []T) error

// Open implements [Sink].
func (f SinkFunc[T]) Open(context.Context) (Writer[T], error) { return funcWriter[T](f), nil }

type funcWriter[T any] SinkFunc[T]

func (w funcWriter[T]) Write(ctx context.Context, batch []T) error { return w(ctx, batch) }
func (funcWriter[T]) Commit(context.Context) error                 { return nil }
func (funcWriter[T]) Abort(context.Context) error                  { return nil }
