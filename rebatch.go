package mpat

import (
	"context"
	"fmt"
	"iter"
	"time"
)

// Rebatch regroups the items into batches of size items. It passes on a shorter batch when the batch's
// first item has waited maxAge, when the input ends, and before an error from the input. A maxAge of 0
// sets no time limit.
func (p Pipeline[T]) Rebatch(size int, maxAge time.Duration) Pipeline[T] {
	return then(p, regroup[T](size, size, maxAge, size))
}

// Gather buffers the items of a source that must not wait for the sink, such as a live stream. It
// keeps reading while the later stages are busy. When they are ready, it passes on the whole buffer as
// one batch, provided that the buffer has size items or its first item has waited maxAge. The source
// has to wait only when the buffer holds limit items.
func (p Pipeline[T]) Gather(size int, maxAge time.Duration, limit int) Pipeline[T] {
	return then(p, regroup[T](size, 0, maxAge, max(limit, size)))
}

// regroup returns the stage behind Rebatch and Gather; see [queue] for the parameters.
func regroup[T any](least, most int, maxAge time.Duration, limit int) stageFunc[T, T] {
	return func(ctx context.Context, input func(context.Context) iter.Seq2[[]T, error], emit func([]T) error) error {
		if least < 1 {
			return fmt.Errorf("batch size %d is not positive", least)
		}
		ctx, cancel := context.WithCancel(ctx)
		var goroutines group
		defer goroutines.wait()
		defer cancel()

		arriving, leaving := make(chan []T), make(chan []T)
		inputErr := errPanicked
		goroutines.spawn(func() {
			defer close(arriving)
			for batch, err := range input(ctx) {
				if err != nil {
					inputErr = err
					return
				}
				select {
				case arriving <- batch:
				case <-ctx.Done():
					return
				}
			}
			inputErr = nil
		})
		goroutines.spawn(func() {
			defer close(leaving)
			q := queue[T]{least: least, most: most, limit: limit, maxAge: maxAge}
			q.run(ctx, arriving, leaving)
		})
		for batch := range leaving {
			if err := emit(batch); err != nil {
				return err
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return inputErr
	}
}

// A queue buffers items between two channels. It sends a batch once it holds least items, or the
// oldest has waited maxAge. A batch has up to most items, or any number if most is 0. The queue stops
// receiving while it holds limit items.
type queue[T any] struct {
	least, most, limit int
	maxAge             time.Duration
}

// run moves items from arriving to leaving, until arriving is closed and the queue is empty.
func (q queue[T]) run(ctx context.Context, arriving <-chan []T, leaving chan<- []T) {
	var (
		items   []T
		newest  time.Time // when the last batch arrived
		aged    <-chan time.Time
		overdue bool
		usual   int // the size of the last batch to leave
	)
	startAgeing := func() {
		aged, overdue = nil, false
		if q.maxAge > 0 && len(items) > 0 {
			aged = time.After(q.maxAge - time.Since(newest))
		}
	}
	for arriving != nil || len(items) > 0 {
		in, out, n := arriving, leaving, len(items)
		if n >= q.limit {
			in = nil
		}
		if n == 0 || n < q.least && !overdue && arriving != nil {
			out = nil
		}
		if q.most > 0 {
			n = min(n, q.most)
		}
		select {
		case batch, ok := <-in:
			newest = time.Now()
			switch {
			case !ok:
				arriving = nil
			case len(items) == 0:
				items = batch
				startAgeing()
			default:
				// Grow the buffer in large steps. The small steps of append would copy each item of a
				// large batch about five times.
				if need := len(items) + len(batch); need > cap(items) {
					room := min(max(2*len(items), usual+usual/4), q.limit) + len(batch)
					items = append(make([]T, 0, max(need, room)), items...)
				}
				items = append(items, batch...)
			}
		case out <- items[:n:n]:
			usual = n
			// Reading pauses at the limit, so any remaining items came with the newest batch, and
			// their age counts from its arrival.
			if items = items[n:]; len(items) == 0 {
				items = nil
			}
			startAgeing()
		case <-aged:
			overdue = true
		case <-ctx.Done():
			return
		}
	}
}
