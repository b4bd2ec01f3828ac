package mpat

import (
	"context"
	"iter"
	"slices"
)

// A stageFunc turns the batches that reach a stage into the batches that leave it. The stage chooses
// the context for input, so that it can cancel the earlier stages.
type stageFunc[T, U any] func(ctx context.Context, input func(context.Context) iter.Seq2[[]T, error], emit func([]U) error) error

// then appends a stage to a pipeline.
func then[T, U any](p Pipeline[T], stage stageFunc[T, U]) Pipeline[U] {
	return Pipeline[U]{stops: p.stops, open: func(ctx context.Context, h head) iter.Seq2[[]U, error] {
		input := func(ctx context.Context) iter.Seq2[[]T, error] { return p.open(ctx, h) }
		return SourceFunc[U](func(ctx context.Context, emit func([]U) error) error {
			return stage(ctx, input, emit)
		}).Batches(ctx)
	}}
}

// A StageOption changes how [Map] or [Transform] runs.
type StageOption func(*stageOptions)

type stageOptions struct{ workers int }

// Workers lets a stage work on up to n batches at once; the default is one. The batches stay in order,
// and the stage holds at most n+1 of them.
func Workers(n int) StageOption {
	return func(o *stageOptions) { o.workers = n }
}

// Filter keeps the items for which keep is true.
func (p Pipeline[T]) Filter(keep func(T) bool) Pipeline[T] {
	return Transform(p, func(_ context.Context, batch []T) ([]T, error) {
		return slices.DeleteFunc(batch, func(item T) bool { return !keep(item) }), nil
	})
}

// Map replaces each item with the result of convert.
func Map[T, U any](p Pipeline[T], convert func(T) U, options ...StageOption) Pipeline[U] {
	return Transform(p, func(_ context.Context, batch []T) ([]U, error) {
		out := make([]U, len(batch))
		for i, item := range batch {
			out[i] = convert(item)
		}
		return out, nil
	}, options...)
}

// Transform replaces each batch with the result of convert, which may have any length. Convert owns
// its input slice, and may change and return it. An error from convert aborts the run.
func Transform[T, U any](p Pipeline[T], convert func(ctx context.Context, batch []T) ([]U, error), options ...StageOption) Pipeline[U] {
	var o stageOptions
	for _, option := range options {
		option(&o)
	}
	if o.workers > 1 {
		return then(p, inParallel(convert, o.workers))
	}
	return then(p, func(ctx context.Context, input func(context.Context) iter.Seq2[[]T, error], emit func([]U) error) error {
		for batch, err := range input(ctx) {
			if err != nil {
				return err
			}
			out, err := convert(ctx, batch)
			if err != nil {
				return err
			}
			if err := emit(out); err != nil {
				return err
			}
		}
		return nil
	})
}

// inParallel returns a stage that converts several batches at once. It keeps them in order through a
// bounded queue of result slots.
func inParallel[T, U any](convert func(context.Context, []T) ([]U, error), workers int) stageFunc[T, U] {
	type slot struct {
		done  chan struct{}
		batch []U
		err   error
	}
	return func(ctx context.Context, input func(context.Context) iter.Seq2[[]T, error], emit func([]U) error) error {
		ctx, cancel := context.WithCancel(ctx)
		var goroutines group
		defer goroutines.wait()
		defer cancel()

		slots := make(chan *slot, workers-1) // the loop below holds one more slot, which makes workers in all
		inputErr := errPanicked
		goroutines.spawn(func() {
			defer close(slots)
			for batch, err := range input(ctx) {
				if err != nil {
					inputErr = err
					return
				}
				s := &slot{done: make(chan struct{}), err: errPanicked}
				select {
				case slots <- s:
				case <-ctx.Done():
					inputErr = context.Cause(ctx)
					return
				}
				goroutines.spawn(func() {
					defer close(s.done)
					s.batch, s.err = convert(ctx, batch)
				})
			}
			inputErr = nil
		})
		for s := range slots {
			if <-s.done; s.err != nil {
				return s.err
			}
			if err := emit(s.batch); err != nil {
				return err
			}
		}
		return inputErr
	}
}
