package ark

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/batches"
	"github.com/mpat-go/mpat/internal/timetext"
)

// ReadBins is a source of the lines in the bins of dir, in time order, from start up to but
// not including stop. A zero time sets no limit. Lines with the same time keep their order
// in the file.
//
// Bins that [NewBins] wrote are streamed. Other bins, which may be unsorted or overlap, go
// through a sort that uses temporary files beyond 32 MiB. A malformed line in a bin is an error.
func ReadBins(dir string, start, stop time.Time) mpat.Source[Line] {
	return mpat.SourceFunc[Line](func(ctx context.Context, emit func([]Line) error) error {
		bins, others, err := listBins(dir)
		if err != nil {
			return err
		}
		mpat.Count(ctx, mpat.OtherFiles, others)
		bins = slices.DeleteFunc(bins, func(b binFile) bool {
			return !stop.IsZero() && !b.start.Before(stop) || !b.reaches(start)
		})
		if len(bins) == 0 {
			mpat.Announce(ctx, dir+" holds no bins in the time range")
		}
		inRange := func(l Line) bool { return !l.Time().Before(start) && (stop.IsZero() || l.Time().Before(stop)) }

		pending := &sorter{compare: byTime}
		defer func() { pending.reset() }()
		for i, bin := range bins {
			next := time.Unix(maxTimestamp, 0)
			if i+1 < len(bins) {
				next = bins[i+1].start
			}
			lines := mpat.From(bin.lines(0)).Filter(inRange)
			if size := bin.sealedSize(); size != 0 && !bin.start.Add(size).After(next) && pending.isEmpty() {
				err = batches.Each(ctx, lines, emit)
			} else if err = pending.addAll(ctx, lines); err == nil {
				pending, err = emitBefore(ctx, pending, next, emit)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// reaches reports whether a bin can hold a line of time t or later.
func (b binFile) reaches(t time.Time) bool {
	return !b.start.Before(t) || b.start.Add(maxBinSize).After(t) && b.start.Add(cmp.Or(b.sealedSize(), maxBinSize)).After(t)
}

// emitBefore emits the lines from before a time, and returns a sorter of the rest.
func emitBefore(ctx context.Context, lines *sorter, limit time.Time, emit func([]Line) error) (*sorter, error) {
	rest := &sorter{compare: byTime}
	return rest, lines.drain(ctx, func(batch []Line) error {
		n, _ := slices.BinarySearchFunc(batch, Line{millis: limit.UnixMilli()}, byTime)
		if err := rest.add(ctx, batch[n:]); err != nil {
			return err
		}
		return emit(batch[:n])
	})
}

// ParseTime reads a limit for [ReadBins] as people type it: Unix seconds of 9 or 10
// digits, milliseconds of 13 (rounded down to seconds), or a date with an optional
// time, such as 2026-06-01T12:00 or 20260601-1200. Without a zone, the time is in UTC.
// Seconds in the future are refused if they also read as YYYYMMDDHH.
func ParseTime(text string) (time.Time, error) { return timetext.Parse(text) }
