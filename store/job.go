package store

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
)

const alreadyStored = "the interrupted run had already stored these rows"

// A job is a finite write in chunks, which a later run can resume.
type job struct {
	provenance Provenance
	identity   []string // everything that decides the rows; nil if that is unknown
	rows       []int64  // that each chunk reads
	workers    int
	// prepare runs before the first chunk, and may be nil.
	prepare func(ctx context.Context) error
	// fill makes one attempt at a chunk, and returns its part.
	fill func(ctx context.Context, index int) (*part, error)
	// check runs before the commit, and may be nil.
	check func(ctx context.Context) error
}

// run plans a job once the destination is known to take it, and carries it out.
func (s *Store) run(ctx context.Context, dest Destination, layout schema.Table, plan func(context.Context, *write) (job, error)) (mpat.Stats, error) {
	return mpat.Measure(ctx, func(ctx context.Context) error {
		w, err := s.begin(ctx, dest, layout)
		if err != nil {
			return dest.describe(err)
		}
		defer w.end(ctx)
		j, err := plan(ctx, w)
		if err != nil {
			return err
		}
		return dest.describe(w.runJob(ctx, j))
	})
}

func (w *write) runJob(ctx context.Context, j job) error {
	key := ""
	if j.identity != nil {
		key = digest(append(j.identity, version(), w.layout.DDL(""), w.dest.Policy.String(), fmt.Sprint(j.provenance, j.rows))...)
	}
	if key != "" && w.landed != nil && key == w.landed.Job {
		mpat.Announce(ctx, alreadyStored)
		return nil
	}
	if err := w.stage(ctx, key); err != nil {
		return err
	}
	done := make([]bool, len(j.rows))
	for _, chunk := range w.journal.chunks() {
		done[chunk.Index] = true
		mpat.Count(ctx, "chunks resumed from an interrupted run", 1)
		mpat.Advance(ctx, 0, int64((&part{rows: chunk.Rows}).total()))
	}
	for i, rows := range j.rows {
		if !done[i] {
			mpat.Expect(ctx, rows)
		}
	}
	if j.prepare != nil {
		if err := w.persist(ctx, j.prepare); err != nil {
			return err
		}
	}

	workers, workersCtx := errgroup.WithContext(ctx)
	workers.SetLimit(j.workers)
	for i := range j.rows {
		if !done[i] && workersCtx.Err() == nil {
			workers.Go(func() error { return w.runChunk(workersCtx, j, i) })
		}
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	if j.check != nil {
		if err := w.retry(ctx, j.check); err != nil {
			return err
		}
	}
	return w.commit(ctx, j.provenance)
}

func (w *write) runChunk(ctx context.Context, j job, index int) error {
	var p *part
	err := w.persist(ctx, func(ctx context.Context) (err error) {
		p, err = j.fill(ctx, index)
		return err
	})
	if err == nil {
		err = w.keep(ctx, index, p)
	}
	if err != nil {
		return fmt.Errorf("chunk %d of %d: %w", index+1, len(j.rows), err)
	}
	mpat.Advance(ctx, j.rows[index], int64(p.total()))
	return nil
}
