package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/native"
	"github.com/mpat-go/mpat/internal/staging"
)

// Copy carries out a transfer, all or nothing. It does not decode rows, and each
// worker holds about 250,000 of them at a time.
func (s *Store) Copy(ctx context.Context, dest Destination, transfer Transfer) (mpat.Stats, error) {
	if err := transfer.validate(); err != nil {
		return mpat.Stats{}, err
	}
	if transfer.Layout.Sequence != "" && dest.Policy == Append {
		return mpat.Stats{}, fmt.Errorf("a copy cannot append, as it cannot shift %s", transfer.Layout.Sequence)
	}
	return mpat.Measure(ctx, func(ctx context.Context) error {
		f, err := s.beginFinite(ctx, dest, transfer.Layout)
		if err != nil {
			return err
		}
		defer f.end(ctx)
		c := &copying{transfer: transfer, finite: f}
		provenance, chunks, err := transfer.plan(ctx, func(pieces []Piece) ([]Piece, error) { return c.lacking(ctx, pieces) })
		if err != nil {
			return err
		}
		return dest.wrap(c.run(ctx, provenance, chunks))
	})
}

// copying is a copy under way.
type copying struct {
	transfer Transfer
	finite   *finite
	buffers  sync.Pool // of *copyBuffer
}

// A copyBuffer holds one chunk's data on its way, in either form.
type copyBuffer struct {
	block  *native.Block
	frames bytes.Buffer
}

func (c *copying) lacking(ctx context.Context, pieces []Piece) ([]Piece, error) {
	entries := make([]catalog.Piece, len(pieces))
	for i, p := range pieces {
		entries[i] = p.entry()
	}
	lacking, err := c.finite.offer(ctx, entries)
	return slices.DeleteFunc(slices.Clone(pieces), func(p Piece) bool { return !slices.Contains(lacking, p.entry()) }), err
}

func (c *copying) run(ctx context.Context, provenance Provenance, chunks []Chunk) error {
	f, w := c.finite, c.finite.write
	if f.hasNothingNew() {
		return f.commitNothing(ctx)
	}
	// The chunks of a piece say what they are, so a copy of more pieces can use them too.
	job, tasks, staged := []string{"copy"}, make([]task, len(chunks)), tallies{}
	seen := map[string]int{}
	for i, chunk := range chunks {
		key := staging.Digest(chunk.ID, fmt.Sprint(chunk.Rows, chunk.Piece, chunk.AgentAddr))
		seen[key]++
		tasks[i] = task{key: fmt.Sprint(key, seen[key]), rows: chunk.Rows, fill: func(ctx context.Context) (*staging.Attempt, map[string]int64, error) {
			a, err := c.fill(ctx, chunk)
			return a, nil, err
		}}
		if c.transfer.Pieces == nil {
			job = append(job, key, fmt.Sprint(provenance))
		}
		staged[chunk.Piece.MeasurementID] = staged[chunk.Piece.MeasurementID].plus(rowTally{rows: uint64(chunk.Rows)})
	}
	open, err := f.resume(ctx, staging.Digest(job...), tasks)
	if err == nil {
		err = f.run(ctx, open, len(tasks), cmp.Or(c.transfer.Workers, 4))
	}
	if err == nil && c.transfer.Pieces == nil {
		staged, err = w.tallyGiven(ctx)
	}
	if err != nil {
		return err
	}
	return f.commit(ctx, provenance, staged)
}

// fill makes one attempt at a chunk.
func (c *copying) fill(ctx context.Context, chunk Chunk) (a *staging.Attempt, err error) {
	w := c.finite.write
	buffer, ok := c.buffers.Get().(*copyBuffer)
	if !ok {
		buffer = &copyBuffer{}
		buffer.block, _ = native.NewBlock(w.layout, c.transfer.dataColumns()) // validate has tried it
	}
	defer c.buffers.Put(buffer)
	err = chunk.Read(ctx, func(data io.Reader) (err error) {
		if a != nil {
			w.staging.Drop(ctx, a)
		}
		if a = c.passOn(ctx, chunk, data, &buffer.frames); a != nil {
			return nil
		}
		a, err = w.staging.Fill(ctx, c.transfer.identity(chunk), func(a *staging.Attempt) error {
			return buffer.block.Relay(data, chunk.Rows, func() error { return w.db.Head.Insert(ctx, a.Front, buffer.block.Input) })
		})
		return err
	})
	switch {
	case err == nil && a == nil:
		return nil, errNothingLoaded
	case err == nil:
		err = checkHeld(a, uint64(chunk.Rows))
	}
	if err != nil && a != nil {
		w.staging.Drop(ctx, a)
	}
	return a, err
}

// passOn inserts compressed frames as they are. It returns nil if that is not
// possible or fails; reading them block by block then finds out why.
func (c *copying) passOn(ctx context.Context, chunk Chunk, data io.Reader, buffer *bytes.Buffer) *staging.Attempt {
	w, columns := c.finite.write, c.transfer.dataColumns()
	framed, ok := data.(*native.Frames)
	if !ok {
		return nil
	}
	frames, err := framed.Receive(buffer)
	if err != nil || !w.db.Head.TakesFrames() || !framed.HasColumns(len(columns)) {
		return nil
	}
	a, err := w.staging.Fill(ctx, c.transfer.identity(chunk), func(a *staging.Attempt) error {
		return w.db.Head.InsertFrames(ctx, a.Front, columns, frames)
	})
	if err == nil && a.Rows() != uint64(chunk.Rows) {
		w.staging.Drop(ctx, a)
		return nil
	}
	return a
}
