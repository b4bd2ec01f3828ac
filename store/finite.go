package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/schema"
)

// The keys of [mpat.Stats.Counts] under which an append reports what the table already held.
const (
	SkippedPieces  = "pieces skipped as already stored"
	SkippedRows    = "rows skipped as already stored"
	SkippedTraces  = "traces skipped as already stored"
	ReplacedPieces = "pieces replaced as their source changed"
	ReplacedRows   = "old rows removed with those pieces"
)

// ResumedChunks is the key of [mpat.Stats.Counts] for the chunks that an interrupted run had finished, and that this
// run did not have to repeat.
const ResumedChunks = "chunks resumed from an interrupted run"

// finite drives a write that has an end and is all or nothing: a sink, a load, a copy or a derivation. It also keeps
// the destination's contents, the record of its pieces, up to date.
type finite struct {
	write    *write
	contents *catalog.Contents // describes the old rows that the write keeps
	version  server.Version    // of the destination when contents was read

	// pieces lists the pieces that the staged rows make up. It is nil for a write that knows no pieces, such as a sink,
	// which appends whatever it is given.
	pieces   []catalog.Piece
	replaced []string // SQL conditions for the old rows that the pieces replace
	suspects []string // measurements with old rows of unknown origin, which the pieces may repeat
}

// beginFinite locks and checks a destination, and reads its contents. The caller must call [finite.end].
func (s *Store) beginFinite(ctx context.Context, dest Destination, layout schema.Table) (*finite, error) {
	w, err := s.begin(ctx, dest, layout)
	if err != nil {
		return nil, dest.wrap(err)
	}
	f := &finite{write: w, contents: &catalog.Contents{Sequence: layout.Sequence}}
	if w.target.KeepsRows {
		if err := w.db.RetryLong(ctx, f.readContents); err != nil {
			f.end(ctx)
			return nil, dest.wrap(err)
		}
	}
	return f, nil
}

func (f *finite) end(ctx context.Context) { f.write.staging.End(ctx) }

func (f *finite) readContents(ctx context.Context) error {
	w := f.write
	contents, now, err := catalog.Current(ctx, w.db, w.target.Old, w.layout.Sequence)
	if err != nil {
		return err
	}
	if f.contents, f.version = contents, now; w.dest.Policy == Fail {
		contents.Measurements = nil // the table is empty, so forget any pieces that had no rows
	}
	return nil
}

// offer returns the pieces that the destination lacks, and counts the skipped and replaced ones. The caller must then
// stage exactly the rows of the returned pieces.
func (f *finite) offer(ctx context.Context, pieces []catalog.Piece) ([]catalog.Piece, error) {
	plan, err := f.contents.Plan(pieces)
	if err != nil {
		return nil, f.write.dest.wrap(err)
	}
	for _, p := range plan.Skipped {
		mpat.Count(ctx, SkippedPieces, 1)
		mpat.Count(ctx, SkippedRows, int64(p.Rows))
	}
	for _, p := range plan.Replaced {
		mpat.Count(ctx, ReplacedPieces, 1)
		f.replaced = append(f.replaced, p.AgentRows())
	}
	f.suspects = plan.Suspects
	f.pieces = append([]catalog.Piece{}, plan.Lacking...)
	return plan.Lacking, nil
}

// hasNothingNew reports whether the destination exists and already holds every piece that was offered.
func (f *finite) hasNothingNew() bool {
	return f.pieces != nil && len(f.pieces) == 0 && f.write.target.KeepsRows
}

// stage calls [write.stage], with the first free sequence number added to the job's ID. Chunks that were numbered from
// another start must not be resumed.
func (f *finite) stage(ctx context.Context, job staging.Job) ([]staging.Chunk, error) {
	if job.ID != "" {
		job.ID += fmt.Sprint(" from ", f.contents.Next)
	}
	return f.write.stage(ctx, job)
}

// resume prepares the staging table, and returns the tasks that remain to be done. It leaves out those that an
// interrupted run of the same job finished.
func (f *finite) resume(ctx context.Context, job string, tasks []task) ([]task, error) {
	open := map[string]bool{}
	for i, t := range tasks {
		open[t.key], tasks[i].name = true, fmt.Sprintf("chunk %d of %d", i+1, len(tasks))
	}
	isUnwanted := func(key string) bool { return !open[key] }
	resumed, err := f.stage(ctx, staging.Job{ID: job, Wants: func(chunks []staging.Chunk) bool {
		return !slices.ContainsFunc(chunks, func(c staging.Chunk) bool { return slices.ContainsFunc(c.Keys(), isUnwanted) })
	}})
	for _, chunk := range resumed {
		for _, key := range chunk.Keys() {
			delete(open, key)
			mpat.Count(ctx, ResumedChunks, 1)
		}
		report(ctx, chunk.Total(), chunk.Counts)
	}
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t task) bool { return !open[t.key] })
	for _, t := range tasks {
		mpat.Expect(ctx, t.rows)
	}
	return tasks, err
}

// report adds written rows and counts to the run's statistics.
func report(ctx context.Context, written uint64, counts map[string]int64) {
	mpat.Advance(ctx, 0, int64(written))
	for what, n := range counts {
		mpat.Count(ctx, what, n)
	}
}

// commit puts the staged rows in place, and records what the destination then holds.
func (f *finite) commit(ctx context.Context, provenance Provenance, staged tallies) error {
	w := f.write
	end := staging.Commit{Record: w.dest.record(provenance), Replaced: strings.Join(f.replaced, " OR ")}
	if f.pieces == nil && w.dest.Policy == Append {
		// These rows belong to no piece, so they are always appended, with one exception:
		// the previous run stored exactly these rows, and died before it could say so.
		end.Checksum = staging.Digest(fmt.Sprint(w.dest.Provenance), staged.total().checksum())
		if end.Checksum == f.contents.Unconfirmed {
			mpat.Announce(ctx, "the interrupted run had already stored these rows")
			skip(ctx, w.staging.Rows())
			return f.commitNothing(ctx)
		}
	}
	if w.dest.Policy == Append && w.target.KeepsRows && w.staging.Rows() == 0 && end.Replaced == "" {
		f.account(nil, nil)
		return f.commitNothing(ctx)
	}
	var removed tallies
	err := w.db.RetryLong(ctx, func(ctx context.Context) (err error) {
		if err = errors.Join(f.checkRepeats(ctx, end.Replaced), f.refreshContents(ctx)); err == nil && end.Replaced != "" {
			nodes, name := w.db.Storage(w.target.Old)
			removed, err = tally(ctx, nodes, name, w.layout, nil, end.Replaced)
		}
		return err
	})
	if errors.Is(err, ErrAmbiguous) {
		w.staging.Abandon()
	}
	if err != nil {
		return err
	}
	f.account(staged, removed)
	f.contents.Revision, f.contents.Unconfirmed = f.contents.Revision+1, ""
	end.Contents = f.contents
	if err = w.commit(ctx, end); err == nil && len(f.pieces) > 0 {
		mpat.Count(ctx, ReplacedRows, int64(removed.total().rows))
	}
	return err
}

// skip corrects the statistics for rows that were staged, and so counted as written, but turned out to be repeats.
func skip(ctx context.Context, rows uint64) {
	mpat.Count(ctx, SkippedRows, int64(rows))
	mpat.Advance(ctx, 0, -int64(rows))
}

// commitNothing ends an append that has no rows to add. The table's history stays as it is.
func (f *finite) commitNothing(ctx context.Context) error {
	w := f.write
	w.staging.Abandon()
	if len(f.pieces) == 0 && !f.contents.Unsaved && f.contents.Unconfirmed == "" {
		return nil
	}
	f.contents.Revision, f.contents.Unconfirmed = f.contents.Revision+1, ""
	return w.db.Retry(ctx, func(ctx context.Context) error { return f.contents.Save(ctx, w.db, w.target.Old.ID) })
}

// refreshContents reads the contents again if another program has changed the destination during the write. It returns
// [ErrBusy] if another mpat run has committed, which can happen while this run's lock has lapsed.
func (f *finite) refreshContents(ctx context.Context) error {
	w := f.write
	if !w.target.KeepsRows {
		return nil
	}
	now, err := w.db.VersionOf(ctx, w.target.Old)
	if err != nil || now.Rows == f.version.Rows && slices.Equal(now.Marks, f.version.Marks) {
		return err
	}
	revision := f.contents.Revision
	if err = f.readContents(ctx); err == nil && f.contents.Revision != revision {
		return fmt.Errorf("it was changed while this run was cut off from the server: %w", ErrBusy)
	}
	return err
}

// account updates the contents: it subtracts the removed rows, and adds the staged rows and their pieces.
func (f *finite) account(staged, removed tallies) {
	c := f.contents
	for id, t := range removed {
		m := c.Measurement(id)
		m.Rows, m.PieceRows = m.Rows-min(m.Rows, t.rows), m.PieceRows-min(m.PieceRows, t.rows)
		m.Altered = m.Altered && m.Rows > 0
	}
	for _, p := range f.pieces {
		c.Measurement(p.Measurement).Put(p)
	}
	first, end := staged.total().first, staged.total().end
	c.Next = max(c.Next, end)
	for id, t := range staged {
		m := c.Measurement(id)
		switch m.Rows += t.rows; {
		case f.write.layout.SequenceRepeats:
			// The traces that one write adds to a measurement form a piece, whose ID is their checksum.
			piece := catalog.Piece{ID: t.checksum(), Rows: t.rows, Measurement: id, First: first, End: end}
			if _, held := m.Find(piece.ID); held {
				piece.ID += fmt.Sprint(" again from ", first)
			}
			m.Put(piece)
			fallthrough
		case f.pieces != nil:
			m.PieceRows += t.rows
		default:
			m.Altered = true
		}
	}
	if len(f.pieces) > 0 {
		return
	}
	// Rows were removed and no piece replaces them, so a measurement was dropped.
	// Any rows that remain under its id belong to another platform.
	for id := range removed {
		remaining := c.Measurements[id].Rows
		if delete(c.Measurements, id); remaining > 0 {
			c.Measurements[id] = &catalog.Measurement{Rows: remaining, Altered: true, IntactFrom: c.Next}
		}
	}
}
