package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/schema"
)

// Sink writes a table all or nothing: after an abort, the table is unchanged. It collects rows into large inserts
// itself, so batches may have any size.
//
// Under [Append], a sink adds all rows that it is given, even those that the table already has; use [Codec.Load] to
// skip them. There is one exception: if the previous run died during its commit, and this run writes exactly the same
// rows, they are not stored twice.
//
// If the layout has a sequence, an append shifts the new sequence numbers above the highest stored one. A write in
// which two rows have the same number is refused, unless the layout has [schema.Table.SequenceRepeats].
func (c Codec[T]) Sink(db *Store, dest Destination) mpat.Sink[T] {
	return opener[T](func(ctx context.Context) (mpat.Writer[T], error) {
		f, err := db.beginFinite(ctx, dest, c.layout)
		if err != nil {
			return nil, err
		}
		if _, err := f.stage(ctx, staging.Job{}); err != nil {
			f.end(ctx)
			return nil, dest.wrap(err)
		}
		return c.newSink(f), nil
	})
}

type opener[T any] func(context.Context) (mpat.Writer[T], error)

func (o opener[T]) Open(ctx context.Context) (mpat.Writer[T], error) { return o(ctx) }

// A sink sends blocks of sinkRows rows, and inserts up to sinkSenders of them at once while it fills the next. Several
// are needed because the server sorts and writes a block on one thread, which takes longer than filling it.
const (
	sinkRows    = 160_000
	sinkSenders = 2
)

// A sink stages Go values.
type sink[T any] struct {
	finite   *finite
	codec    Codec[T]
	filling  *block[T]
	underway []*sending[T] // oldest first

	sequenceOf func(*T) *uint64 // nil if the layout has no sequence
	shift      uint64           // added to each sequence number
	next       uint64           // one more than the highest shifted number so far
	ascending  bool             // the numbers have risen with every row, so none can repeat
}

// sending is a block that is being inserted into the staging table.
type sending[T any] struct {
	block *block[T]
	done  chan struct{}
	err   error
}

func (s *sending[T]) wait() error {
	<-s.done
	return s.err
}

func (c Codec[T]) newSink(f *finite) *sink[T] {
	s := &sink[T]{finite: f, codec: c, sequenceOf: c.sequence(), shift: f.contents.Next, next: f.contents.Next, ascending: true}
	s.filling, _ = c.newBlock(f.write.keptLayout()) // cannot fail, as NewCodec has made such a block
	return s
}

func (s *sink[T]) Write(ctx context.Context, batch []T) error {
	w := s.finite.write
	for i := 0; s.sequenceOf != nil && i < len(batch); i++ {
		number := s.sequenceOf(&batch[i])
		if *number += s.shift; *number < s.shift {
			return w.dest.wrap(fmt.Errorf("%s overflows when it is shifted above the stored numbers", w.layout.Sequence))
		}
		s.ascending, s.next = s.ascending && *number >= s.next, max(s.next, *number+1)
	}
	for len(batch) > 0 {
		n := min(len(batch), sinkRows-s.filling.rows)
		err := s.filling.add(batch[:n])
		if batch = batch[n:]; err == nil && s.filling.rows == sinkRows {
			err = s.send(ctx, "")
		}
		if err != nil {
			return w.dest.wrap(err)
		}
	}
	return nil
}

// send starts to stage the current block in the background, as a chunk with the given key.
func (s *sink[T]) send(ctx context.Context, key string) error {
	if s.filling.rows == 0 && key == "" {
		return nil
	}
	w, chunk, earlier := s.finite.write, staging.Chunk{Key: key, Next: s.next}, slices.Clone(s.underway)
	next := &sending[T]{block: s.filling, done: make(chan struct{})}
	if len(s.underway) < sinkSenders {
		s.filling, _ = s.codec.newBlock(w.keptLayout())
	} else {
		if err := s.underway[0].wait(); err != nil {
			return err
		}
		s.filling, s.underway = s.underway[0].block, s.underway[1:]
		s.filling.reset()
	}
	s.underway = append(s.underway, next)
	go func() {
		defer close(next.done)
		a, err := sendBlocks(ctx, w, next.block)
		// Chunks are staged in order, so that a journaled chunk proves that all rows before it are staged too.
		if next.err = cmp.Or(waitFor(earlier), err); next.err == nil {
			next.err = w.staging.Keep(ctx, a, chunk)
		}
	}()
	return nil
}

// waitFor waits until all the inserts have ended, and returns the first error.
func waitFor[T any](all []*sending[T]) (err error) {
	for _, s := range all {
		err = cmp.Or(err, s.wait())
	}
	return err
}

// flush returns when all rows are staged.
func (s *sink[T]) flush(ctx context.Context) error {
	if err := s.send(ctx, ""); err != nil {
		return err
	}
	w := s.finite.write
	if err := waitFor(s.underway); err != nil || s.ascending || w.layout.SequenceRepeats {
		return err
	}
	return w.db.RetryLong(ctx, s.checkUnique)
}

func (s *sink[T]) checkUnique(ctx context.Context) error {
	w := s.finite.write
	table := w.staging.Table()
	if w.target.Sharded {
		table = w.staging.NewName("front")
		if err := w.db.CreateFront(ctx, table, w.staging.Table(), w.layout.Destination); err != nil {
			return err
		}
	}
	repeated, err := server.List[uint64](ctx, w.db.Head, fmt.Sprintf(
		"SELECT toUInt64(%s) AS _n FROM %s GROUP BY _n HAVING count() > 1 LIMIT 1 SETTINGS %s", schema.Quote(w.layout.Sequence), table, boundedMemory))
	if len(repeated) > 0 {
		return fmt.Errorf("several rows have the %s %d; give each row its own number", w.layout.Sequence, repeated[0]-s.shift)
	}
	return err
}

func (s *sink[T]) Commit(ctx context.Context) error {
	w := s.finite.write
	var staged tallies
	err := s.flush(ctx)
	if err == nil {
		staged, err = w.tallyGiven(ctx)
	}
	if err == nil {
		err = s.finite.commit(ctx, Provenance{Source: "pipeline"}, staged)
	}
	if err == nil {
		s.finite.end(ctx)
	}
	return w.dest.wrap(err)
}

func (s *sink[T]) Abort(ctx context.Context) error {
	_ = waitFor(s.underway) // the run has its own error
	s.finite.end(ctx)
	return nil
}
