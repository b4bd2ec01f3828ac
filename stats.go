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
	Counts  map[string]int64 // what was skipped or is otherwise worth counting, nested runs included; each key has a constant, such as [RetriedRequests]
	Elapsed time.Duration
}

// String gives the figures on one line, the counts in order of their names.
func (s Stats) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d read, %d written in %v", s.Read, s.Written, s.Elapsed.Round(time.Millisecond))
	for _, what := range slices.Sorted(maps.Keys(s.Counts)) {
		fmt.Fprintf(&b, "; %s: %d", what, s.Counts[what])
	}
	return b.String()
}

// Measure runs a job that is no pipeline, and gives it a pipeline's statistics
// and progress. The job reports through [Advance], [Expect], [Count] and
// [Announce], with the context that it is given.
//
// A run started inside the job is nested in it. The nested run's notes are
// reported as the job's. Its [Stats.Counts] are returned to its caller and are
// in the job's Counts too, so do not add them again. Its Read and Written are its
// own, since they may count items of another kind. It makes no reports of its own,
// unless its context comes from another call of [WithProgress].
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

// Advance adds to the items that a job in [Measure] has read and written.
// A pipeline does this itself.
func Advance(ctx context.Context, read, written int64) {
	meterOf(ctx).advance(read, written)
}

// Expect adds n to the number of items that the run of ctx will read, from
// which its end is estimated. Outside a run it does nothing.
func Expect(ctx context.Context, n int64) {
	meterOf(ctx).update(func(p *Progress) { p.Total += n })
}

// Count adds n to one of the [Stats.Counts] of the run of ctx, and of every run
// that it is nested in. The description is a plural for people to read, such as
// "malformed lines". Outside a run the count is reported at once; see
// [Progress.Outside]. With an n of 0 it does nothing.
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

// Announce tells whoever watches ctx about a step or an incident, through
// [Progress.Note]. It works inside and outside a run.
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
	outer    *meter    // of the run that this one is nested in, if any
	reporter *reporter // nil if nobody watches, or an outer run reports

	mu      sync.Mutex
	figures Progress
	ended   bool // the run's context can outlive it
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

// count reports false if the run has ended, and so takes no more counts.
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

// reporterTo finds the run, this one or one around it, that is reporting to w.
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
