package store

import (
	"context"
	"fmt"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/schema"
)

// recordInterval is how stale the row count in a live stream's history may be.
const recordInterval = time.Minute

// Stream writes a table that can be queried while it grows. Each batch becomes one insert, so put
// [mpat.Pipeline.Gather] before the stream to make the batches large. A failed insert is retried for
// [Options.Patience], and no retry stores a row twice. An abort keeps the rows that are already stored.
//
// The policy takes effect with the first batch. If no batch arrives, an existing table keeps its rows under every policy.
//
// If the layout has a sequence, the new sequence numbers are shifted above the highest stored one. Whenever a number fails to
// rise, as when the source restarts its count, the shift grows so that it does. Gaps between the numbers are preserved.
func (c Codec[T]) Stream(db *Store, dest Destination) mpat.Sink[T] {
	return opener[T](func(ctx context.Context) (mpat.Writer[T], error) { return c.openStream(ctx, db, dest) })
}

// stream drives a live write. Its first batch is committed as a finite write's rows
// are, and the later ones go straight to the destination.
type stream[T any] struct {
	write    *write
	live     *staging.Live // nil before the first commit
	recorded time.Time     // when the history was last brought up to date
	block    *block[T]

	sequenceOf func(*T) *uint64 // nil if the layout has no sequence
	shift      uint64           // added to each sequence number
	next       uint64           // the lowest sequence number that the next row may have
}

func (c Codec[T]) openStream(ctx context.Context, db *Store, dest Destination) (*stream[T], error) {
	w, err := db.begin(ctx, dest, c.layout)
	if err != nil {
		return nil, dest.wrap(err)
	}
	s := &stream[T]{write: w, sequenceOf: c.sequence()}
	if _, err = w.stage(ctx, staging.Job{}); err == nil && w.target.KeepsRows && s.sequenceOf != nil {
		err = w.db.RetryLong(ctx, func(ctx context.Context) error {
			return w.db.Head.Row(ctx, fmt.Sprintf("SELECT toUInt64(if(count() = 0, 0, max(%s) + 1)) FROM %s",
				schema.Quote(c.layout.Sequence), schema.Quote(dest.Table)), &s.next)
		})
	}
	if err != nil {
		w.staging.End(ctx)
		return nil, dest.wrap(err)
	}
	s.shift = s.next
	s.block, _ = c.newBlock(w.keptLayout()) // cannot fail, as NewCodec has made such a block
	return s, nil
}

func (s *stream[T]) Write(ctx context.Context, batch []T) error {
	s.renumber(batch)
	s.block.reset()
	err := s.block.add(batch)
	if err == nil {
		err = s.insert(ctx, s.block)
	}
	return s.write.dest.wrap(err)
}

func (s *stream[T]) renumber(batch []T) {
	if s.sequenceOf == nil {
		return
	}
	step := uint64(1)
	if s.write.layout.SequenceRepeats {
		step = 0
	}
	for i := range batch {
		number := s.sequenceOf(&batch[i])
		if *number+s.shift < s.next {
			s.shift = s.next + 1 - step - *number
		}
		*number += s.shift
		s.next = *number + step
	}
}

func (s *stream[T]) insert(ctx context.Context, blocks ...*block[T]) error {
	a, err := sendBlocks(ctx, s.write, blocks...)
	if err != nil {
		return err
	}
	if s.live == nil {
		if err := s.write.staging.Keep(ctx, a, staging.Chunk{}); err != nil {
			return err
		}
		return s.goLive(ctx)
	}
	if err := s.live.Extend(ctx, a); err != nil || time.Since(s.recorded) < recordInterval {
		return err
	}
	s.record(ctx)
	return nil
}

func (s *stream[T]) goLive(ctx context.Context) (err error) {
	w := s.write
	if err = w.commit(ctx, staging.Commit{Record: w.dest.record(Provenance{Source: "stream"})}); err == nil {
		s.live, err = w.staging.GoLive(ctx)
	}
	s.recorded = time.Now()
	return err
}

// record updates the row count in the table's history. A failure is only announced, because the rows are stored
// whatever the history says.
func (s *stream[T]) record(ctx context.Context) {
	s.recorded = time.Now()
	if err := s.live.Record(ctx); err != nil {
		mpat.Announce(ctx, fmt.Sprintf("could not update the row count in the table's history: %v", err))
	}
}

func (s *stream[T]) Commit(ctx context.Context) error {
	if s.live == nil && s.write.target.Old == nil { // no batch arrived, so create an empty table
		if err := s.goLive(ctx); err != nil {
			return s.write.dest.wrap(err)
		}
	}
	return s.Abort(ctx)
}

func (s *stream[T]) Abort(ctx context.Context) error {
	if s.live != nil {
		s.record(ctx)
	}
	s.write.staging.End(ctx)
	return nil
}
