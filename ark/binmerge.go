package ark

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// binCommits is how many bins may be syncing to disk while the next bin is written.
const binCommits = 3

// A binMerge writes bins from the sorted stream of their old and new lines.
type binMerge struct {
	binSink
	oldLines map[int64]int64

	bin     *pendingBin
	start   int64
	repeats repeatFilter
	commits *errgroup.Group

	added, binsWritten atomic.Int64 // of the bins that are committed
}

func (m *binMerge) run(ctx context.Context, lines *sorter) error {
	m.commits, ctx = errgroup.WithContext(ctx)
	m.commits.SetLimit(binCommits)
	err := lines.drain(ctx, m.write)
	switch {
	case err == nil:
		m.finishBin()
	case m.bin != nil:
		err = errors.Join(err, m.bin.abort())
	}
	if commitErr := m.commits.Wait(); commitErr != nil {
		return commitErr // the failed commit cancelled ctx, so err only repeats it
	}
	return err
}

func (m *binMerge) write(batch []Line) (err error) {
	for _, line := range batch {
		if !m.repeats.keep(line) {
			continue
		}
		if start := m.startOf(line.millis); m.bin == nil || start != m.start {
			m.finishBin()
			m.start = start
			if m.bin, err = createBin(binPath(m.dir, start), m.Size); err != nil {
				return err
			}
		}
		if err := m.bin.write(line); err != nil {
			return err
		}
	}
	return nil
}

// finishBin commits the current bin in the background. If the bin gained no line, the old file
// stays.
func (m *binMerge) finishBin() {
	if m.bin == nil {
		return
	}
	bin, added := m.bin, m.bin.lines-m.oldLines[m.start]
	m.bin = nil
	m.commits.Go(func() error {
		if added == 0 {
			return bin.abort()
		}
		if err := bin.commit(); err != nil {
			return err
		}
		m.added.Add(added)
		m.binsWritten.Add(1)
		return nil
	})
}

// A repeatFilter keeps as many copies of a line as the input with the most copies has. The old
// bin counts as an input. Equal lines must arrive one after another, grouped by input.
type repeatFilter struct {
	previous      Line
	inInput, kept int
}

func (f *repeatFilter) keep(line Line) bool {
	if byTimeAndText(line, f.previous) != 0 {
		f.inInput, f.kept = 0, 0
	} else if line.input != f.previous.input {
		f.inInput = 0
	}
	f.previous = line
	if f.inInput++; f.inInput <= f.kept {
		return false
	}
	f.kept++
	return true
}
