package ark

import (
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/batches"
)

// Tests lower these.
var (
	sortMemory = 32 << 20 // bytes of lines that a sorter holds before it writes a run
	mergeWidth = 64       // runs that are merged into one, which bounds open files and buffers
)

// lineOverhead is the size of a [Line] itself.
const lineOverhead = 40

// InTimeOrder reads a whole source and then yields its lines in time order. Lines with the same
// time keep their original order. Beyond 32 MiB it sorts in temporary files.
func InTimeOrder(lines mpat.Source[Line]) mpat.Source[Line] {
	return mpat.SourceFunc[Line](func(ctx context.Context, emit func([]Line) error) error {
		s := &sorter{compare: byTime}
		defer s.reset()
		if err := s.addAll(ctx, lines); err != nil {
			return err
		}
		return s.drain(ctx, emit)
	})
}

func byTime(a, b Line) int { return cmp.Compare(a.millis, b.millis) }

func byTimeAndText(a, b Line) int {
	if a.millis != b.millis {
		return byTime(a, b)
	}
	return bytes.Compare(a.json, b.json)
}

// A sorter is a stable external merge sort.
type sorter struct {
	compare func(a, b Line) int
	dir     string // for the runs; the system's temporary folder if empty

	held  []Line
	size  int
	texts reusableArena // of the held lines
	runs  []*sortedRun  // oldest first
}

func (s *sorter) isEmpty() bool { return len(s.held)+len(s.runs) == 0 }

// reset drops the lines and their files.
func (s *sorter) reset() {
	for _, run := range s.runs {
		run.remove()
	}
	*s = sorter{compare: s.compare, dir: s.dir}
}

func (s *sorter) addAll(ctx context.Context, lines mpat.Source[Line]) error {
	return batches.Each(ctx, lines, func(batch []Line) error { return s.add(ctx, batch) })
}

func (s *sorter) add(ctx context.Context, lines []Line) error {
	for _, line := range lines {
		// Copy the text. Otherwise a single line that passed a filter would keep its whole block in
		// memory.
		line.json = s.texts.clone(line.json)
		s.held = append(s.held, line)
		if s.size += len(line.json) + lineOverhead; s.size > sortMemory {
			if err := s.spill(ctx); err != nil {
				return fmt.Errorf("sorting on disk: %w", err)
			}
		}
	}
	return nil
}

func (s *sorter) spill(ctx context.Context) error {
	run, err := writeRun(ctx, s.dir, s.heldCursor())
	if err != nil {
		return err
	}
	clear(s.held)
	s.texts.reuse()
	s.runs, s.held, s.size = append(s.runs, run), s.held[:0], 0
	for first := len(s.runs) - mergeWidth; first >= 0 && s.runs[first].level == run.level; first = len(s.runs) - mergeWidth {
		if run, err = writeRun(ctx, s.dir, s.merge(s.runs[first:], nil)); err != nil {
			return err
		}
		run.level = s.runs[first].level + 1
		for _, merged := range s.runs[first:] {
			merged.remove()
		}
		s.runs = append(s.runs[:first], run)
	}
	return nil
}

// drain emits every line in order, and leaves the sorter empty.
func (s *sorter) drain(ctx context.Context, emit func([]Line) error) error {
	defer s.reset()
	next := s.merge(s.runs, s.heldCursor())
	for ctx.Err() == nil {
		var batch []Line
		for size := 0; size < blockSize; {
			line, err := next()
			if errors.Is(err, io.EOF) {
				return emit(batch)
			}
			if err != nil {
				return fmt.Errorf("sorting on disk: %w", err)
			}
			batch, size = append(batch, line), size+len(line.json)+lineOverhead
		}
		if err := emit(batch); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// A cursor returns sorted lines, and then io.EOF.
type cursor func() (Line, error)

func (s *sorter) heldCursor() cursor {
	// Sort the indexes and break ties by index. That is stable, and faster than
	// slices.SortStableFunc.
	order := make([]int32, len(s.held))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(i, j int32) int { return cmp.Or(s.compare(s.held[i], s.held[j]), int(i-j)) })
	return func() (Line, error) {
		if len(order) == 0 {
			return Line{}, io.EOF
		}
		line := s.held[order[0]]
		order = order[1:]
		return line, nil
	}
}

// merge returns the lines of the runs and of newest, which may be nil, in order. Among equal lines, the oldest comes first.
func (s *sorter) merge(runs []*sortedRun, newest cursor) cursor {
	var unread []cursor
	for _, run := range runs {
		unread = append(unread, run.cursor())
	}
	if newest != nil {
		unread = append(unread, newest)
	}
	heads := &mergeHeap{compare: s.compare}
	return func() (Line, error) {
		for age, next := range unread {
			if line, err := next(); err == nil {
				heap.Push(heads, mergeHead{line, age, next})
			} else if !errors.Is(err, io.EOF) {
				return Line{}, err
			}
		}
		unread = nil
		return heads.take()
	}
}

type mergeHead struct {
	line Line
	rank int // breaks ties between equal lines
	next cursor
}

type mergeHeap struct {
	compare func(a, b Line) int
	heads   []mergeHead
}

func (h *mergeHeap) take() (Line, error) {
	if len(h.heads) == 0 {
		return Line{}, io.EOF
	}
	first := &h.heads[0]
	line := first.line
	var err error
	switch first.line, err = first.next(); {
	case err == nil:
		heap.Fix(h, 0)
	case errors.Is(err, io.EOF):
		heap.Pop(h)
	default:
		return Line{}, err
	}
	return line, nil
}

func (h *mergeHeap) Len() int      { return len(h.heads) }
func (h *mergeHeap) Swap(i, j int) { h.heads[i], h.heads[j] = h.heads[j], h.heads[i] }
func (h *mergeHeap) Push(x any)    { h.heads = append(h.heads, x.(mergeHead)) }

func (h *mergeHeap) Pop() any {
	h.heads = h.heads[:len(h.heads)-1]
	return nil // take has the line already
}

func (h *mergeHeap) Less(i, j int) bool {
	a, b := &h.heads[i], &h.heads[j]
	return cmp.Or(h.compare(a.line, b.line), a.rank-b.rank) < 0
}
