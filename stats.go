package mpat

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// Stats says what a run did.
type Stats struct {
	Read    int64            // items taken from the source
	Written int64            // items given to the sink
	Counts  map[string]int64 // skipped items and other events, including those of nested runs; each key has a constant, such as [RetriedRequests]
	Elapsed time.Duration
}

// String returns the statistics on one line, with the counts sorted by key.
func (s Stats) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d read, %d written in %v", s.Read, s.Written, s.Elapsed.Round(time.Millisecond))
	for _, what := range slices.Sorted(maps.Keys(s.Counts)) {
		fmt.Fprintf(&b, "; %s: %d", what, s.Counts[what])
	}
	return b.String()
}

// Measure runs a job that is not a pipeline, and gives it the same statistics and progress
// reports as a pipeline. The job calls [Advance], [Expect], [Count] and [Announce] with the
// context that it is given.
//
// A run that starts inside the job is nested in it:
//
//   - Its notes are reported as the job's notes.
//   - Its [Stats.Counts] are returned to its caller and are also added to the job's Counts, so do
//     not add them again.
//   - Its Read and Written are not added to the job's, since they may count items of another kind.
//   - It sends no progress reports of its own, unless its context comes from another call of
//     [WithProgress].
func Measure(ctx context.Context, job func(ctx context.Context) error) (Stats, error) {
	m := &meter{start: time.Now(), outer: meterOf(ctx)}
	if w := watcherOf(ctx); w != nil && m.outer.reporterTo(w) == nil {
		m.reporter = startReporter(m, w)
		defer m.reporter.finish()
	}
	defer m.end()
	err := job(context.WithValue(ctx, meterKey{}, m))
	return m.end(), err
}

// Advance adds to the numbers of items that a job in [Measure] has read and written. A pipeline counts
// its items itself.
func Advance(ctx context.Context, read, written int64) {
	meterOf(ctx).advance(read, written)
}

// Expect adds n to the number of items that the run in ctx expects to read. The total is used to
// estimate when the run will end. Outside a run, Expect does nothing.
func Expect(ctx context.Context, n int64) {
	meterOf(ctx).update(func(p *Progress) { p.Total += n })
}

// Count adds n to the key what in the [Stats.Counts] of the run in ctx, and of every enclosing run.
// The key is a plural phrase for people to read, such as "malformed lines". Outside a run, the count
// is reported at once; see [Progress.Outside]. If n is 0, Count does nothing.
func Count(ctx context.Context, what string, n int64) {
	if n == 0 {
		return
	}
	counted := false
	for m := meterOf(ctx); m != nil; m = m.outer {
		counted = m.count(what, n) || counted
	}
	if w := watcherOf(ctx); w != nil && !counted {
		w.reportOutside(Progress{Stats: Stats{Counts: map[string]int64{what: n}}, Done: true})
	}
}

// Announce reports a step or an incident as a [Progress.Note], if ctx comes from [WithProgress]. It
// works inside and outside a run.
func Announce(ctx context.Context, note string) {
	w := watcherOf(ctx)
	if w == nil || note == "" {
		return
	}
	if r := meterOf(ctx).reporterTo(w); r != nil {
		r.report(note, false)
	} else {
		w.reportOutside(Progress{Note: note})
	}
}

type meterKey struct{}

// A meter holds the figures of one run. A nil meter ignores updates.
type meter struct {
	start    time.Time
	outer    *meter    // the meter of the enclosing run, if any
	reporter *reporter // nil if progress is not wanted, or if an enclosing run reports it

	mu      sync.Mutex
	figures Progress
	ended   bool // set when the run ends, since its context may still be used afterwards
}

func meterOf(ctx context.Context) *meter {
	m, _ := ctx.Value(meterKey{}).(*meter)
	return m
}

func (m *meter) update(change func(*Progress)) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.figures)
}

func (m *meter) advance(read, written int64) {
	m.update(func(p *Progress) {
		p.Read += read
		p.Written += written
	})
}

// count adds n to a count. If the run has ended, it adds nothing and returns false.
func (m *meter) count(what string, n int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended {
		return false
	}
	if m.figures.Counts == nil {
		m.figures.Counts = make(map[string]int64)
	}
	m.figures.Counts[what] += n
	return true
}

// end returns the final statistics. It may be called more than once.
func (m *meter) end() Stats {
	m.mu.Lock()
	m.ended = true
	m.mu.Unlock()
	return m.snapshot().Stats
}

// reporterTo returns the reporter through which this run or an enclosing run reports to w, or nil.
func (m *meter) reporterTo(w *watcher) *reporter {
	for ; m != nil; m = m.outer {
		m.mu.Lock()
		ended := m.ended
		m.mu.Unlock()
		if !ended && m.reporter != nil && m.reporter.watcher == w {
			return m.reporter
		}
	}
	return nil
}

func (m *meter) snapshot() Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.figures
	p.Counts = maps.Clone(p.Counts)
	p.Elapsed = time.Since(m.start)
	return p
}
