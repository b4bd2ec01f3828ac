package mpat

import (
	"context"
	"fmt"
	"iter"
	"time"
)

// Rebatch regroups the items into batches of size. A shorter batch leaves when
// its first item has waited maxAge, and at the end of the input or before its
// error. A maxAge of 0 sets no time limit.
func (p Pipeline[T]) Rebatch(size int, maxAge time.Duration) Pipeline[T] {
	return then(p, regroup[T](size, size, maxAge, size))
}

// Gather is for sources that must not wait for the sink. It keeps reading while
// the later stages are busy, and then hands over all that has gathered as one
// batch, once there are size items or the first has waited maxAge. Only when
// limit items are waiting does the source wait too.
func (p Pipeline[T]) Gather(size int, maxAge time.Duration, limit int) Pipeline[T] {
	return then(p, regroup[T](size, 0, maxAge, max(limit, size)))
}

// regroup emits batches of least to most items; a most of 0 is no maximum.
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

type queue[T any] struct {
	least, most, limit int
	maxAge             time.Duration
}

// run moves items from arriving to leaving until the first is closed and all have left.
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
				// Left to itself, append would copy each item of a large batch five times.
				if need := len(items) + len(batch); need > cap(items) {
					room := min(max(2*len(items), usual+usual/4), q.limit) + len(batch)
					items = append(make([]T, 0, max(need, room)), items...)
				}
				items = append(items, batch...)
			}
		case out <- items[:n:n]:
			usual = n
			// What is left over came with the last batch, as reading pauses at the limit.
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
