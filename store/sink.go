package store

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
)

// Sink writes a table all or nothing: after an abort it is as it was. It gathers
// large inserts itself, so batches may have any size.
//
// If the layout has a sequence, an append shifts its values above the highest
// stored one, and a write in which they repeat is refused.
func (c Codec[T]) Sink(db *Store, dest Destination) mpat.Sink[T] {
	return opener[T](func(ctx context.Context) (mpat.Writer[T], error) {
		w, err := c.begin(ctx, db, dest)
		if err != nil {
			return nil, err
		}
		s := &sink[T]{write: w, sequenceOf: c.sequence(), ascending: true}
		s.filling, _ = c.newBlock() // NewCodec has tried it
		s.sending, _ = c.newBlock()
		return s, nil
	})
}

type opener[T any] func(context.Context) (mpat.Writer[T], error)

func (o opener[T]) Open(ctx context.Context) (mpat.Writer[T], error) { return o(ctx) }

func (c Codec[T]) begin(ctx context.Context, db *Store, dest Destination) (*write, error) {
	w, err := db.begin(ctx, dest, c.layout)
	if err == nil {
		if err = w.stage(ctx, ""); err != nil {
			w.end(ctx)
		}
	}
	return w, dest.describe(err)
}

// A sink fills one block while the other is on its way.
type sink[T any] struct {
	*write
	filling, sending *block[T]
	sender           errgroup.Group
	sent             int // blocks

	sequenceOf func(*T) *uint64
	next       uint64 // the number after the last row's
	ascending  bool
}

func (s *sink[T]) Write(ctx context.Context, batch []T) error {
	if s.sequenceOf != nil {
		for i := range batch {
			number := s.sequenceOf(&batch[i])
			s.ascending, s.next = s.ascending && *number >= s.next, *number+1
			if *number += s.sequence; *number < s.sequence {
				return s.dest.describe(fmt.Errorf("%s overflows", s.layout.Sequence))
			}
		}
	}
	for len(batch) > 0 {
		n := min(len(batch), insertRows-s.filling.rows)
		if err := s.filling.add(batch[:n]); err != nil {
			return s.dest.describe(err)
		}
		if batch = batch[n:]; s.filling.rows == insertRows {
			if err := s.flush(ctx); err != nil {
				return s.dest.describe(err)
			}
		}
	}
	return nil
}

func (s *sink[T]) flush(ctx context.Context) error {
	if err := s.sender.Wait(); err != nil || s.filling.rows == 0 {
		return err
	}
	s.filling, s.sending = s.sending, s.filling
	s.filling.reset()
	s.sent++
	s.sender.Go(func() error {
		p, err := sendBlock(ctx, s.write, s.sending)
		if err != nil {
			return err
		}
		return s.keep(ctx, s.sent, p)
	})
	return nil
}

// sendBlock returns a part that holds the blocks exactly once.
func sendBlock[T any](ctx context.Context, w *write, blocks ...*block[T]) (p *part, err error) {
	var rows uint64
	err = w.persist(ctx, func(ctx context.Context) (err error) {
		rows = 0
		p, err = w.fillPart(ctx, func(p *part) error {
			for _, b := range blocks {
				if err := p.insert(ctx, b.input); err != nil {
					return err
				}
				rows += uint64(b.rows)
			}
			return nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return p, p.expect(rows)
}

func (s *sink[T]) Commit(ctx context.Context) error {
	err := s.flush(ctx)
	if err == nil {
		err = s.sender.Wait()
	}
	if err == nil && !s.ascending && !s.layout.SequenceRepeats {
		err = s.persist(ctx, s.checkUnique)
	}
	if err == nil && s.repeatsLanded() {
		mpat.Announce(ctx, alreadyStored)
	} else if err == nil {
		err = s.commit(ctx, Provenance{Source: "pipeline"})
	}
	if err == nil {
		s.end(ctx)
	}
	return s.dest.describe(err)
}

// repeatsLanded recognises the rerun of an append that was interrupted after its commit.
func (s *sink[T]) repeatsLanded() bool {
	was := s.landed
	return was != nil && was.Policy == Append && s.dest.Policy == Append && was.Provenance == s.dest.Provenance.shortened() && was.Rows == s.stagedRows()
}

func (s *sink[T]) checkUnique(ctx context.Context) error {
	table := s.staging()
	if s.sharded {
		table += "front" + randomWord()
		if err := s.createFront(ctx, table, s.staging(), s.layout.Destination); err != nil {
			return err
		}
	}
	repeated, err := list[uint64](ctx, s.head, fmt.Sprintf("SELECT toUInt64(%s) AS n FROM %s GROUP BY n HAVING count() > 1 LIMIT 1 SETTINGS %s",
		schema.Quote(s.layout.Sequence), table, boundedMemory))
	if len(repeated) > 0 {
		return fmt.Errorf("several rows have the %s %d; give each its own", s.layout.Sequence, repeated[0]-s.sequence)
	}
	return err
}

func (s *sink[T]) Abort(ctx context.Context) error {
	_ = s.sender.Wait() // the run has its own error
	s.end(ctx)
	return nil
}
