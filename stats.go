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
	Counts  map[string]int64 // what was skipped or otherwise worth counting, by description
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
// [Announce], with the context that it is given. A run started inside the job
// keeps its statistics to itself and reports no progress.
func Measure(ctx context.Context, job func(ctx context.Context) error) (Stats, error) {
	m := &meter{start: time.Now()}
	if options, ok := ctx.Value(progressKey{}).(ProgressOptions); ok && meterOf(ctx) == nil {
		m.reporter = startReporter(m, options)
		defer m.reporter.finish()
	}
	err := job(context.WithValue(ctx, meterKey{}, m))
	return m.snapshot().Stats, err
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

// Count adds n to one of the [Stats.Counts] of the run of ctx. The description
// is a plural for people to read, such as "malformed lines". Outside a run, or
// with an n of 0, it does nothing.
func Count(ctx context.Context, what string, n int64) {
	if n == 0 {
		return
	}
	meterOf(ctx).update(func(p *Progress) {
		if p.Counts == nil {
			p.Counts = make(map[string]int64)
		}
		p.Counts[what] += n
	})
}

// Announce tells whoever watches the run of ctx about a step or an incident,
// through [Progress.Note].
func Announce(ctx context.Context, note string) {
	if m := meterOf(ctx); m != nil && m.reporter != nil {
		m.reporter.report(note, false)
	}
}

type meterKey struct{}

// A meter holds the figures of one run. A nil meter ignores updates.
type meter struct {
	start    time.Time
	reporter *reporter

	mu      sync.Mutex
	figures Progress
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

func (m *meter) snapshot() Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.figures
	p.Counts = maps.Clone(p.Counts)
	p.Elapsed = time.Since(m.start)
	return p
}
