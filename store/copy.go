package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
)

// ErrIncomplete means that a chunk's data was cut, damaged, or not the number of
// rows that was promised. None of it is kept, and asking again may help.
var ErrIncomplete = errors.New("incomplete data")

// A Transfer is rows to be copied from another ClickHouse as column blocks.
type Transfer struct {
	// Layout's inserted columns are those of the data, in order. They must be of
	// fixed width, or MPLS labels.
	Layout schema.Table
	// Workers is the number of chunks under way at once, default 4.
	Workers int
	// Plan splits the source. It is called once the destination is known to take
	// the rows. A transfer resumes only if it gives the same plan again.
	Plan func(ctx context.Context) (Provenance, []Chunk, error)
}

// A Chunk is a piece of a [Transfer].
type Chunk struct {
	ID   string // says which rows, such as the query that selects them
	Rows int64  // exactly how many
	// Read passes the rows to load, in the Native format, plain or [Framed]. After
	// [ErrIncomplete] it may call load again with all of them. Any other error of
	// load it must return; the store then calls Read again if that can help.
	Read func(ctx context.Context, load func(native io.Reader) error) error
}

// Copy carries out a transfer, all or nothing. It does not decode rows, and each
// worker holds about 250,000 of them at a time.
func (s *Store) Copy(ctx context.Context, dest Destination, transfer Transfer) (mpat.Stats, error) {
	if transfer.Workers < 0 {
		return mpat.Stats{}, fmt.Errorf("%d workers are too few", transfer.Workers)
	}
	if transfer.Layout.Sequence != "" && dest.Policy == Append {
		return mpat.Stats{}, fmt.Errorf("a copy cannot append, as it cannot shift %s", transfer.Layout.Sequence)
	}
	if _, err := newRawBlock(transfer.Layout); err != nil {
		return mpat.Stats{}, err
	}
	blocks := sync.Pool{New: func() any {
		block, _ := newRawBlock(transfer.Layout)
		return block
	}}
	return s.run(ctx, dest, transfer.Layout, func(ctx context.Context, w *write) (job, error) {
		provenance, chunks, err := transfer.Plan(ctx)
		j := job{provenance: provenance, identity: []string{}, workers: cmp.Or(transfer.Workers, 4)}
		for _, chunk := range chunks {
			j.identity, j.rows = append(j.identity, chunk.ID), append(j.rows, chunk.Rows)
		}
		j.fill = func(ctx context.Context, index int) (*part, error) {
			block := blocks.Get().(*rawBlock)
			defer blocks.Put(block)
			return w.copyChunk(ctx, chunks[index], block)
		}
		return j, err
	})
}

func (w *write) copyChunk(ctx context.Context, chunk Chunk, block *rawBlock) (p *part, err error) {
	err = chunk.Read(ctx, func(native io.Reader) (err error) {
		if p != nil {
			p.drop(ctx)
		}
		if p = w.passOn(ctx, native, chunk.Rows, &block.frames); p != nil {
			return nil
		}
		p, err = w.fillPart(ctx, func(p *part) error {
			return block.relay(native, chunk.Rows, func() error { return p.insert(ctx, block.input) })
		})
		return err
	})
	switch {
	case err == nil && p == nil:
		return nil, fmt.Errorf("%w: nothing was loaded", ErrIncomplete)
	case err == nil:
		err = p.expect(uint64(chunk.Rows))
	}
	if err != nil && p != nil {
		p.drop(ctx)
	}
	return p, err
}

// passOn inserts compressed frames as they are. It returns nil if that is not
// possible or fails; reading them block by block then finds out why.
func (w *write) passOn(ctx context.Context, native io.Reader, rows int64, buffer *bytes.Buffer) *part {
	f, ok := native.(*framed)
	columns := w.layout.Inserted()
	if !ok || f.receive(buffer) != nil || !w.head.takesFrames || !f.hasColumns(len(columns)) {
		return nil
	}
	p, err := w.fillPart(ctx, func(p *part) error {
		ctx, cancel := context.WithTimeout(ctx, w.options.Patience)
		defer cancel()
		return w.head.insertFrames(ctx, p.front, columns, f.frames)
	})
	if err == nil && p.expect(uint64(rows)) != nil {
		p.drop(ctx)
		return nil
	}
	return p
}
