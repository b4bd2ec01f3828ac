package store

import (
	"context"
	"time"

	"github.com/mpat-go/mpat"
)

// recordInterval is how stale the row count in a live stream's history may be.
const recordInterval = time.Minute

// Stream writes a table that can be queried while it grows. Each batch is one
// insert, stored exactly once and retried for [Options.Patience], so put
// [mpat.Pipeline.Gather] before it. An abort keeps what is stored.
//
// The policy takes effect with the first batch. If none comes, an existing table
// keeps its rows under every policy.
//
// If the layout has a sequence, its values are shifted above the highest stored
// one, and again wherever they fail to rise. Other steps between them are kept.
func (c Codec[T]) Stream(db *Store, dest Destination) mpat.Sink[T] {
	return opener[T](func(ctx context.Context) (mpat.Writer[T], error) {
		w, err := c.begin(ctx, db, dest)
		if err != nil {
			return nil, err
		}
		s := &stream[T]{write: w, sequenceOf: c.sequence(), shift: w.sequence}
		s.block, _ = c.newBlock() // NewCodec has tried it
		return s, nil
	})
}

type stream[T any] struct {
	*write
	block      *block[T]
	sequenceOf func(*T) *uint64
	shift      uint64
	recorded   time.Time
}

func (s *stream[T]) Write(ctx context.Context, batch []T) error {
	s.renumber(batch)
	s.block.reset()
	if err := s.block.add(batch); err != nil {
		return s.dest.describe(err)
	}
	return s.insert(ctx, s.block)
}

func (s *stream[T]) insert(ctx context.Context, blocks ...*block[T]) error {
	p, err := sendBlock(ctx, s.write, blocks...)
	switch {
	case err != nil:
	case s.committed:
		err = s.extend(ctx, p)
	default:
		if err = s.keep(ctx, 0, p); err == nil {
			err = s.goLive(ctx)
		}
	}
	return s.dest.describe(err)
}

func (s *stream[T]) renumber(batch []T) {
	if s.sequenceOf == nil {
		return
	}
	step := uint64(1)
	if s.layout.SequenceRepeats {
		step = 0
	}
	for i := range batch {
		number := s.sequenceOf(&batch[i])
		if *number+s.shift < s.sequence {
			s.shift = s.sequence + 1 - step - *number
		}
		*number += s.shift
		s.sequence = *number + step
	}
}

// goLive commits what is staged, after which batches go straight to the destination.
func (s *stream[T]) goLive(ctx context.Context) error {
	if err := s.commit(ctx, Provenance{Source: "stream"}); err != nil {
		return err
	}
	live, err := s.require(ctx, s.dest.Table)
	if err != nil {
		return err
	}
	s.old, s.model = live, s.rowsOf(live)
	return s.retry(ctx, func(ctx context.Context) error {
		if err := s.updateRecord(ctx); err != nil {
			return err
		}
		// The staging table is kept, as the next run reads the commit's outcome from it.
		if err := s.dropTables(ctx, s.run, s.journal.table, s.staging()); err != nil {
			return err
		}
		return s.dropOldShards(ctx)
	})
}

func (s *stream[T]) extend(ctx context.Context, p *part) error {
	err := s.retry(ctx, s.journal.checkOwned)
	if err != nil {
		return err
	}
	err = onEach(s.nodes, func(i int, n node) error {
		var before uint64
		err := s.retry(ctx, func(ctx context.Context) (err error) {
			before, err = n.count(ctx, s.model)
			return err
		})
		if err != nil {
			return err
		}
		return s.moveOnce(ctx, n, p.table, s.model, before, p.rows[i])
	})
	if err != nil {
		return err
	}
	p.drop(ctx)
	s.journal.commit().Rows += p.total()
	if time.Since(s.recorded) < recordInterval {
		return nil
	}
	return s.retry(ctx, s.updateRecord)
}

func (s *stream[T]) updateRecord(ctx context.Context) error {
	s.recorded = time.Now()
	return s.record(ctx, *s.journal.commit())
}

func (s *stream[T]) Commit(ctx context.Context) error {
	if s.old == nil {
		if err := s.goLive(ctx); err != nil {
			return s.dest.describe(err)
		}
	}
	s.end(ctx)
	return nil
}

func (s *stream[T]) Abort(ctx context.Context) error {
	s.end(ctx)
	return nil
}
