package mpat

import (
	"context"
	"sync"
	"time"
)

// Progress is the state of a run at one moment.
//
// Each note appears in exactly one report. To total the counts, add up the Counts of the reports
// that have Done set; each count is in exactly one of those. The earlier reports of a run show
// its counts so far.
type Progress struct {
	Stats
	Total int64     // items that the run expects to read; 0 if unknown
	Rate  float64   // items read per second, smoothed
	End   time.Time // when the run is expected to end; zero if unknown
	Note  string    // from [Announce]
	Done  bool      // this is the run's last report

	// Outside is set if the report is about something that happened outside any run, for example while
	// a [Source] was read directly. Such a report has either a Note, or a single count with Done set.
	Outside bool
}

// ProgressOptions says how a run reports its progress.
type ProgressOptions struct {
	Report    func(Progress) // called by one goroutine at a time; must not call [Announce] or [Count]
	Interval  time.Duration  // time between reports, default 500 ms; a note and the last report are sent at once
	Smoothing float64        // weight of the newest sample in Rate, above 0 and up to 1; default 0.2
}

type watcherKey struct{}

// WithProgress returns a context whose runs report their progress to options.Report. Every note and
// count that is made with the context is reported too, even outside a run.
//
// The new Report replaces any that ctx had. So even a Report that shows no progress should show
// [Progress.Note], and the Counts of each report that has Done set.
func WithProgress(ctx context.Context, options ProgressOptions) context.Context {
	if options.Report == nil {
		return ctx
	}
	if options.Interval <= 0 {
		options.Interval = 500 * time.Millisecond
	}
	if !(options.Smoothing > 0 && options.Smoothing <= 1) {
		options.Smoothing = 0.2
	}
	return context.WithValue(ctx, watcherKey{}, &watcher{ProgressOptions: options})
}

// A watcher receives the reports of every run under one call of [WithProgress].
type watcher struct {
	ProgressOptions
	mu sync.Mutex // held while Report runs
}

func watcherOf(ctx context.Context) *watcher {
	w, _ := ctx.Value(watcherKey{}).(*watcher)
	return w
}

func (w *watcher) reportOutside(p Progress) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p.Outside = true
	w.Report(p)
}

// A reporter sends one run's progress to a watcher. The watcher's mutex guards rate and sampled.
type reporter struct {
	*watcher
	meter  *meter
	ticker group
	done   chan struct{}

	rate    float64
	sampled Stats // the figures when the rate was last updated
}

func startReporter(m *meter, w *watcher) *reporter {
	r := &reporter{watcher: w, meter: m, done: make(chan struct{})}
	r.ticker.spawn(func() {
		for ticks := time.Tick(r.Interval); ; {
			select {
			case <-ticks:
				r.report("", false)
			case <-r.done:
				return
			}
		}
	})
	return r
}

func (r *reporter) finish() {
	close(r.done)
	r.ticker.wait()
	r.report("", true)
}

func (r *reporter) report(note string, done bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.meter.snapshot()
	// Items can arrive in large bursts, so an interval in which none arrived does not update the rate.
	if span := p.Elapsed - r.sampled.Elapsed; note == "" && p.Read > r.sampled.Read && span > 0 {
		newest := float64(p.Read-r.sampled.Read) / span.Seconds()
		if r.rate == 0 {
			r.rate = newest
		}
		r.rate += r.Smoothing * (newest - r.rate)
		r.sampled = p.Stats
	}
	p.Rate, p.Note, p.Done = r.rate, note, done
	if r.rate > 0 && p.Total >= p.Read {
		p.End = time.Now().Add(time.Duration(float64(p.Total-p.Read) / r.rate * float64(time.Second)))
	}
	r.Report(p)
}
