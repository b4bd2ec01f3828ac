package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/sqlscript"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/schema"
)

// An Input is one of the sources of a [Codec.Load], such as a file or a service's answer.
type Input[T any] struct {
	// Rows is read at most once. If the layout has a sequence, the input's numbers must ascend. They need not differ
	// from those of other inputs, because Load shifts them.
	Rows mpat.Source[T]
	// ID says what the input is, such as a file's name or a request. It may be empty.
	ID string
	// Version, if given, must change whenever the rows may have changed; a file's size and modification time will do.
	// An interrupted load of traces then resumes without reading the finished inputs again.
	Version string
	// Where, if given, is called once Rows has ended, and returns an SQL condition that selects this input's rows in
	// the table. If the table holds an input with the same ID but other rows, the new rows replace the old ones that
	// meet the condition. Where needs an ID, and is for layouts without a sequence.
	Where func() string
}

// key identifies the input to a resumed load. It is empty for an input without a Version, which must be read again
// after an interruption.
func (in Input[T]) key() string {
	if in.Version == "" {
		return ""
	}
	return staging.Digest(in.ID, in.Version)
}

// Load writes the inputs' rows to a table, all or nothing. Unlike [Codec.Sink], it stores each trace or prefix only once. A
// repeat, whether of this load's rows or of the table's, is left out and counted as [SkippedTraces] or [SkippedRows].
//
// Rows are compared by the columns in the layout's [schema.Table.Observation]. If the layout has
// [schema.Table.SequenceRepeats], the rows that share a sequence number are a trace, and whole traces are compared.
func (c Codec[T]) Load(ctx context.Context, db *Store, dest Destination, inputs ...Input[T]) (mpat.Stats, error) {
	return mpat.Measure(ctx, func(ctx context.Context) error {
		f, err := db.beginFinite(ctx, dest, c.layout)
		if err != nil {
			return err
		}
		l := &load[T]{finite: f, sink: c.newSink(f), inputs: slices.Clone(inputs)}
		defer func() { _ = l.sink.Abort(ctx) }() // after a commit, this only tidies up
		if err := l.resume(ctx); err != nil {
			return dest.wrap(err)
		}
		for _, input := range l.inputs {
			if err := l.read(ctx, input); err != nil {
				return err
			}
		}
		return dest.wrap(l.commit(ctx))
	})
}

// A load is the state of one call of [Codec.Load].
type load[T any] struct {
	finite *finite
	sink   *sink[T]
	inputs []Input[T] // that are still to be read
	scopes []scope
}

// A scope is an input that has an [Input.Where]: its piece, and the SQL condition for its rows.
type scope struct {
	piece catalog.Piece
	where string
}

// resume prepares the staging table, and removes from l.inputs those that an interrupted load finished.
//
// The last chunk of each input carries the input's key. The interrupted load's chunks are kept up to the end of its
// last finished input, or up to the first input that this load does not have. The rest are trimmed off.
func (l *load[T]) resume(ctx context.Context) error {
	w, open := l.finite.write, map[string]bool{}
	if !w.layout.SequenceRepeats { // only traces resume: trimming an unfinished input relies on their ids
		for i := range l.inputs {
			l.inputs[i].Version = ""
		}
	}
	// Inputs without a Version go last. Staged before a resumable input, their rows would be kept by a resumed load and
	// then read a second time.
	slices.SortStableFunc(l.inputs, func(a, b Input[T]) int { return min(len(b.Version), 1) - min(len(a.Version), 1) })
	for _, input := range l.inputs {
		open[input.key()] = input.key() != ""
	}
	usable := func(chunks []staging.Chunk) (n int) {
		for i, chunk := range chunks {
			if open[chunk.Key] {
				n = i + 1
			} else if chunk.Key != "" {
				break
			}
		}
		return n
	}
	job := staging.Job{Wants: func(chunks []staging.Chunk) bool { return usable(chunks) > 0 }}
	if len(l.inputs) > 0 && l.inputs[0].Version != "" {
		job.ID = "load with " + w.dest.Provenance.Method
	}
	chunks, err := l.finite.stage(ctx, job)
	if err != nil || len(chunks) == 0 {
		return err
	}
	chunks = chunks[:usable(chunks)]
	l.sink.next = chunks[len(chunks)-1].Next
	if err := w.staging.Trim(ctx, fmt.Sprintf("%s >= %d", schema.Quote(w.layout.Sequence), l.sink.next), len(chunks)); err != nil {
		return err
	}
	for _, chunk := range chunks {
		delete(open, chunk.Key)
	}
	l.inputs = slices.DeleteFunc(l.inputs, func(in Input[T]) bool { return in.key() != "" && !open[in.key()] })
	report(ctx, w.staging.Rows(), map[string]int64{ResumedChunks: int64(len(chunks))})
	return nil
}

func (l *load[T]) read(ctx context.Context, input Input[T]) error {
	l.sink.shift = l.sink.next
	var rows uint64
	for batch, err := range input.Rows.Batches(ctx) {
		if err == nil {
			rows += uint64(len(batch))
			mpat.Advance(ctx, int64(len(batch)), int64(len(batch)))
			err = l.sink.Write(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if input.Where != nil && input.ID != "" {
		l.scopes = append(l.scopes, scope{catalog.Piece{ID: input.ID, Rows: rows}, "(" + sqlscript.UnmapAddresses(input.Where(), nil) + ")"})
	}
	if input.key() == "" {
		return nil
	}
	return l.finite.write.dest.wrap(l.sink.send(ctx, input.key()))
}

func (l *load[T]) commit(ctx context.Context) (err error) {
	f, w := l.finite, l.finite.write
	if err := l.sink.flush(ctx); err != nil {
		return err
	}
	f.pieces = []catalog.Piece{}
	var staged tallies
	if w.layout.SequenceRepeats {
		// Old traces of unknown origin may lack the identity columns, and then hash differently from the same traces
		// with them. So [finite.checkRepeats] must compare their rows too.
		if m := f.contents.Measurements[""]; m != nil && m.Rows > m.PieceRows {
			f.suspects = []string{""}
		}
		staged, err = f.dropRepeatedTraces(ctx)
	} else if err = l.findReplaced(ctx); err == nil {
		if err = f.dropRepeatedRows(ctx, strings.Join(f.replaced, " OR ")); err == nil {
			staged, err = w.tallyStaged(ctx, nil)
		}
	}
	if err != nil {
		return err
	}
	return f.commit(ctx, Provenance{Source: "pipeline"}, staged)
}

// findReplaced finds the inputs that the table already holds with different rows, and adds their conditions to finite.replaced.
func (l *load[T]) findReplaced(ctx context.Context) error {
	f, w := l.finite, l.finite.write
	for _, s := range l.scopes {
		f.pieces = append(f.pieces, s.piece)
		held, ok := f.contents.Measurement("").Find(s.piece.ID)
		if !ok {
			continue
		}
		var rows overlap
		err := w.db.RetryLong(ctx, func(ctx context.Context) (err error) {
			rows, err = w.overlap(ctx, observation(w.layout), s.where, s.where)
			return err
		})
		old := rows.both + rows.onlyOld
		switch alone := old <= held.Rows; { // no other input's rows meet the condition
		case err != nil:
			return err
		case old == 0, rows.onlyNew == 0 && (rows.onlyOld == 0 || !alone && s.piece.Rows == held.Rows):
		case !alone:
			return catalog.Ambiguous("", s.piece.ID+" has changed, and its earlier rows are mixed with another input's")
		default:
			mpat.Count(ctx, ReplacedPieces, 1)
			f.replaced = append(f.replaced, s.where)
		}
	}
	return nil
}
