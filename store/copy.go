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

// Copy copies the rows of a transfer into a table, all or nothing. It does not decode the rows, and each worker holds
// about 35 MB of them at a time.
func (s *Store) Copy(ctx context.Context, dest Destination, transfer Transfer) (mpat.Stats, error) {
	if err := transfer.validate(); err != nil {
		return mpat.Stats{}, err
	}
	if transfer.Layout.Sequence != "" && dest.Policy == Append {
		return mpat.Stats{}, fmt.Errorf("a copy cannot append to this layout, because it cannot renumber the sequence column %s", transfer.Layout.Sequence)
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

// copying is the state of one call of [Store.Copy].
type copying struct {
	transfer Transfer
	finite   *finite
	buffers  sync.Pool // of *copyBuffer
}

// A copyBuffer holds the data of the chunk that a worker is copying, either as a block or as compressed frames.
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
	// With pieces, a chunk's key identifies its rows whatever else is copied, so a rerun
	// that selects more pieces can still resume. Without them, the whole plan must be the same.
	job, tasks, staged := []string{"copy"}, make([]task, len(chunks)), tallies{}
	seen := map[string]int{}
	for i, chunk := range chunks {
		key := staging.Digest(chunk.ID, fmt.Sprint(chunk.Rows, chunk.Piece, chunk.AgentAddr))
		seen[key]++
		tasks[i] = task{key: fmt.Sprint(key, seen[key]), rows: chunk.Rows, fill: func(ctx context.Context, b *bundle) (map[string]int64, error) {
			return nil, c.fill(ctx, chunk, b)
		}}
		if c.transfer.Pieces == nil {
			job = append(job, key, fmt.Sprint(provenance))
		}
		staged[chunk.Piece.MeasurementID] = staged[chunk.Piece.MeasurementID].plus(rowTally{rows: uint64(chunk.Rows)})
	}
	open, err := f.resume(ctx, staging.Digest(job...), tasks)
	if err == nil {
		err = runTasks(ctx, w, open, cmp.Or(c.transfer.Workers, 4))
	}
	if err == nil && c.transfer.Pieces == nil {
		staged, err = w.tallyGiven(ctx)
	}
	if err != nil {
		return err
	}
	return f.commit(ctx, provenance, staged)
}

// fill tries once to add a chunk to a bundle.
func (c *copying) fill(ctx context.Context, chunk Chunk, b *bundle) error {
	w := c.finite.write
	buffer, ok := c.buffers.Get().(*copyBuffer)
	if !ok {
		buffer = &copyBuffer{}
		buffer.block, _ = native.NewBlock(w.layout, c.transfer.dataColumns()) // cannot fail, as validate has made such a block
		buffer.block.Streamed = w.db.Head.IsNative()
	}
	defer c.buffers.Put(buffer)
	var (
		loaded bool
		rows   uint64
	)
	err := chunk.Read(ctx, func(data io.Reader) (err error) {
		if loaded { // the source is sending the chunk again, so drop the first copy
			b.discard(ctx)
		}
		if rows, loaded = uint64(chunk.Rows), c.passOn(ctx, chunk, data, &buffer.frames, b); loaded {
			return nil
		}
		rows, err = b.add(ctx, c.transfer.identity(chunk), func(a *staging.Attempt) error {
			return buffer.block.Relay(data, chunk.Rows, func() error { return w.db.Head.Insert(ctx, a.Front, buffer.block.Input) })
		})
		loaded = err == nil
		return err
	})
	switch {
	case err == nil && !loaded:
		return errNothingLoaded
	case err == nil:
		err = checkHeld(rows, uint64(chunk.Rows))
	}
	if err != nil && loaded {
		b.discard(ctx)
	}
	return err
}

// passOn inserts a chunk's compressed frames without decompressing them. It reports false if that is not possible or
// fails. The caller then reads the same data block by block, which gives a precise error if the data is at fault.
func (c *copying) passOn(ctx context.Context, chunk Chunk, data io.Reader, buffer *bytes.Buffer, b *bundle) bool {
	w, columns := c.finite.write, c.transfer.dataColumns()
	framed, ok := data.(*native.Frames)
	if !ok {
		return false
	}
	frames, err := framed.Receive(buffer)
	if err != nil || !w.db.Head.TakesFrames() || !framed.HasColumns(len(columns)) {
		return false
	}
	rows, err := b.add(ctx, c.transfer.identity(chunk), func(a *staging.Attempt) error {
		return w.db.Head.InsertFrames(ctx, a.Front, columns, frames)
	})
	if err == nil && rows != uint64(chunk.Rows) {
		b.discard(ctx)
		return false
	}
	return err == nil
}
