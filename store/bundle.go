package store

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/staging"
)

// Creating, journaling and moving an attempt costs about a fifth as much as inserting a typical chunk. So a worker puts
// several quick chunks into one attempt, up to these limits. A failure or a crash loses all chunks of the bundle.
const (
	maxBundleAge    = 2 * time.Second
	maxBundleChunks = 16
	// A chunk with fewer rows ends its bundle, so that a user who asks for small chunks can resume after each one.
	minBundledRows = 100_000
)

// A task makes one chunk of a copy or a derivation.
type task struct {
	name string // for errors
	key  string // identifies the chunk's rows within the job
	rows int64  // input rows
	// fill tries once to add the chunk to a bundle. It may return counts for the run's statistics.
	fill func(ctx context.Context, b *bundle) (map[string]int64, error)
}

// A bundle is the chunks that one worker has finished and not yet staged.
type bundle struct {
	write   *write
	attempt *staging.Attempt // nil until the first insert
	began   time.Time
	// limit is the number of chunks at which the bundle is staged. It drops to 1 after a failure and then doubles, so
	// that a run with frequent failures still makes progress.
	limit  int
	held   []task           // the tasks whose chunks are in the attempt
	counts map[string]int64 // of the held tasks

	read, written int64 // rows of the held chunks that were reported as progress

	lost []task // tasks to do again, because the attempt that held their chunks failed
}

// runTasks runs the tasks on the given number of workers, and stages their chunks.
func runTasks(ctx context.Context, w *write, tasks []task, workers int) error {
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(workers, len(tasks)) {
		group.Go(func() error {
			b := &bundle{write: w, limit: maxBundleChunks}
			for i := taken.Add(1); i <= int64(len(tasks)); i = taken.Add(1) {
				if err := b.do(ctx, tasks[i-1]); err != nil {
					return err
				}
			}
			return b.keep(ctx)
		})
	}
	return group.Wait()
}

// do carries out a task. If a failure loses the bundle's earlier chunks, it repeats their tasks too.
func (b *bundle) do(ctx context.Context, first task) error {
	for b.lost = []task{first}; len(b.lost) > 0; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		t := b.lost[0]
		b.lost = b.lost[1:]
		var counts map[string]int64
		err := b.write.db.RetryLong(ctx, func(ctx context.Context) (err error) {
			counts, err = t.fill(ctx, b)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		b.held, b.counts = append(b.held, t), sumCounts(b.counts, counts)
		b.reportProgress(ctx)
		if t.rows >= minBundledRows && len(b.held) < b.limit && time.Since(b.began) < maxBundleAge {
			continue
		}
		if err := b.keep(ctx); err != nil {
			return err
		}
		b.limit = min(2*b.limit, maxBundleChunks)
	}
	return nil
}

// add calls insert with the bundle's attempt, and returns the number of rows that the attempt has gained. If the insert
// fails, the whole bundle is discarded. For constants, see [staging.Write.Fill].
func (b *bundle) add(ctx context.Context, constants map[string]string, insert func(*staging.Attempt) error) (rows uint64, err error) {
	var before uint64
	if b.attempt == nil {
		b.began = time.Now()
		b.attempt, err = b.write.staging.Fill(ctx, constants, insert)
	} else {
		before = b.attempt.Rows()
		err = b.write.staging.Add(ctx, b.attempt, constants, insert)
	}
	if err != nil {
		b.forget(ctx)
		return 0, err
	}
	return b.attempt.Rows() - before, nil
}

// discard drops the bundle's attempt, after wrong rows were inserted into it.
func (b *bundle) discard(ctx context.Context) {
	if b.attempt != nil {
		b.write.staging.Drop(ctx, b.attempt)
	}
	b.forget(ctx)
}

// forget empties a bundle whose attempt has been dropped. It takes back the reported progress, and marks
// the held tasks as lost.
func (b *bundle) forget(ctx context.Context) {
	mpat.Advance(ctx, -b.read, -b.written)
	*b = bundle{write: b.write, limit: 1, lost: append(b.lost, b.held...)}
}

// reportProgress reports the chunk that was added last.
func (b *bundle) reportProgress(ctx context.Context) {
	read, written := b.held[len(b.held)-1].rows, int64(b.attempt.Rows())-b.written
	b.read, b.written = b.read+read, b.written+written
	mpat.Advance(ctx, read, written)
}

// keep stages the held chunks, and empties the bundle.
func (b *bundle) keep(ctx context.Context) error {
	if len(b.held) == 0 {
		return nil
	}
	chunk := staging.Chunk{Key: b.held[0].key, Counts: b.counts}
	for _, t := range b.held[1:] {
		chunk.Bundled = append(chunk.Bundled, t.key)
	}
	if err := b.write.staging.Keep(ctx, b.attempt, chunk); err != nil {
		return err
	}
	report(ctx, 0, b.counts)
	*b = bundle{write: b.write, limit: b.limit, lost: b.lost}
	return nil
}

func sumCounts(all ...map[string]int64) map[string]int64 {
	total := map[string]int64{}
	for _, counts := range all {
		for what, n := range counts {
			total[what] += n
		}
	}
	return total
}
