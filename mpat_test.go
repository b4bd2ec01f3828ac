package mpat_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
)

// Tests run in synctest bubbles, which fail if a goroutine outlives the run.

var errBoom = errors.New("boom")

// recorder is a sink that remembers what happened to it.
type recorder struct {
	batches                            [][]int
	events                             []string
	writeTime                          time.Duration
	openErr, writeErr, commitErr, done error
}

func (r *recorder) Open(context.Context) (mpat.Writer[int], error) { return r, r.openErr }

func (r *recorder) Write(_ context.Context, batch []int) error {
	time.Sleep(r.writeTime)
	r.batches = append(r.batches, batch)
	return r.writeErr
}

func (r *recorder) Commit(context.Context) error {
	r.events = append(r.events, "commit")
	return r.commitErr
}

func (r *recorder) Abort(ctx context.Context) error {
	r.events, r.done = append(r.events, "abort"), ctx.Err()
	return nil
}

func (r *recorder) items() []int { return slices.Concat(r.batches...) }

// ticker emits 0, 1, 2 and so on, one each interval, and counts them. A limit of 0 means no limit.
func ticker(limit int, interval time.Duration, emitted *atomic.Int64) mpat.Pipeline[int] {
	return mpat.From(mpat.SourceFunc[int](func(ctx context.Context, emit func([]int) error) error {
		for i := 0; i < limit || limit == 0; i++ {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(interval):
			}
			emitted.Add(1)
			if err := emit([]int{i}); err != nil {
				return err
			}
		}
		return nil
	}))
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// allStages passes items through every stage that has goroutines.
func allStages(p mpat.Pipeline[int], each func(int) int) mpat.Pipeline[int] {
	return mpat.Map(p.Gather(2, time.Hour, 4), each, mpat.Workers(3)).Rebatch(7, 0)
}

func same(n int) int { return n }

func TestStagesChangeFilterAndCount(t *testing.T) {
	var got []string
	even := mpat.From(mpat.Items(upTo(10_000)...)).Filter(func(n int) bool { return n%2500 == 0 })
	counted := mpat.Transform(even, func(ctx context.Context, batch []int) ([]int, error) {
		mpat.Count(ctx, "batches", 1)
		mpat.Count(ctx, "nothing", 0)
		return batch, nil
	})
	stats, err := mpat.Map(counted, func(n int) string { return fmt.Sprint(n) }).Run(t.Context(),
		mpat.SinkFunc[string](func(_ context.Context, batch []string) error {
			got = append(got, batch...)
			return nil
		}))
	require.NoError(t, err)
	assert.Equal(t, []string{"0", "2500", "5000", "7500"}, got)
	stats.Elapsed = 1500 * time.Millisecond
	assert.Equal(t, "10000 read, 4 written in 1.5s; batches: 2", stats.String())
}

func TestWorkersKeepOrderAndTheirNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running, peak, emitted atomic.Int64
		sink := &recorder{}
		_, err := mpat.Map(ticker(100, 0, &emitted), func(n int) int {
			if now := running.Add(1); now > 4 {
				t.Errorf("%d workers at once", now)
			} else if now == 4 {
				peak.Store(now)
			}
			time.Sleep(time.Duration(10-n%10) * time.Second)
			running.Add(-1)
			return n
		}, mpat.Workers(4)).Run(t.Context(), sink)
		require.NoError(t, err)
		assert.Equal(t, upTo(100), sink.items())
		assert.EqualValues(t, 4, peak.Load())
	})
}

func TestASlowSinkSlowsTheSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var emitted atomic.Int64
		written := 0
		_, err := allStages(ticker(1000, 0, &emitted), same).Run(t.Context(), mpat.SinkFunc[int](func(_ context.Context, batch []int) error {
			time.Sleep(time.Minute)
			written += len(batch)
			assert.Less(t, int(emitted.Load())-written, 50)
			return nil
		}))
		require.NoError(t, err)
		assert.Equal(t, 1000, written)
	})
}

func TestRebatchCutsBySizeAndAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := &recorder{}
		_, err := mpat.From(mpat.Items(upTo(7)...)).Rebatch(3, 0).Run(t.Context(), sink)
		require.NoError(t, err)
		assert.Equal(t, [][]int{{0, 1, 2}, {3, 4, 5}, {6}}, sink.batches)
		assert.Equal(t, []int{0, 1, 2, 99}, append(sink.batches[0], 99))
		assert.Equal(t, []int{3, 4, 5}, sink.batches[1], "each batch is its receiver's own")

		sink = &recorder{}
		_, err = ticker(7, 2*time.Second, new(atomic.Int64)).Rebatch(100, 5*time.Second).Run(t.Context(), sink)
		require.NoError(t, err)
		assert.Equal(t, [][]int{{0, 1, 2}, {3, 4, 5}, {6}}, sink.batches)

		_, err = mpat.From(mpat.Items(1)).Rebatch(0, 0).Run(t.Context(), &recorder{})
		assert.ErrorContains(t, err, "batch size 0")
	})
}

func TestGatherReadsOnUpToItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sizes := func(limit int) (sizes []int) {
			sink := &recorder{writeTime: 10*time.Second + time.Millisecond}
			_, err := ticker(25, time.Second, new(atomic.Int64)).Gather(2, 0, limit).Run(t.Context(), sink)
			require.NoError(t, err)
			assert.Equal(t, upTo(25), sink.items())
			for _, batch := range sink.batches {
				sizes = append(sizes, len(batch))
			}
			return sizes
		}
		assert.Equal(t, []int{2, 10, 10, 3}, sizes(100))
		assert.Equal(t, []int{2, 6, 6, 6, 5}, sizes(6))
	})
}

func TestStopFlushesAndCommits(t *testing.T) {
	nested := func(p mpat.Pipeline[int]) mpat.Pipeline[int] {
		return mpat.From[int](struct{ mpat.Source[int] }{p})
	}
	for name, wrap := range map[string]func(mpat.Pipeline[int]) mpat.Pipeline[int]{"direct": func(p mpat.Pipeline[int]) mpat.Pipeline[int] { return p }, "nested": nested} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				stop, cancel := context.WithTimeout(t.Context(), 10*time.Second+time.Millisecond)
				defer cancel()
				sink := &recorder{}
				stats, err := wrap(allStages(ticker(0, time.Second, new(atomic.Int64)), same)).StopOn(stop.Done()).StopOn(nil).Run(t.Context(), sink)
				require.NoError(t, err)
				assert.Equal(t, upTo(10), sink.items())
				assert.Equal(t, []string{"commit"}, sink.events)
				assert.EqualValues(t, 10, stats.Read)
			})
		})
	}
}

func TestStopKeepsTheLastBatchAndRealErrors(t *testing.T) {
	stop := make(chan struct{})
	close(stop)
	for _, last := range []error{context.Canceled, errBoom} {
		sink := &recorder{}
		_, err := mpat.From(mpat.SourceFunc[int](func(ctx context.Context, emit func([]int) error) error {
			<-ctx.Done()
			_ = emit([]int{1})
			return last
		})).StopOn(stop).Run(t.Context(), sink)
		assert.Equal(t, []int{1}, sink.items())
		assert.Equal(t, errors.Is(last, errBoom), err != nil)
	}
}

func TestFailuresAbort(t *testing.T) {
	failing := mpat.From(mpat.SourceFunc[int](func(_ context.Context, emit func([]int) error) error {
		return errors.Join(emit([]int{1, 2, 3}), errBoom)
	}))
	endless := func() mpat.Pipeline[int] { return ticker(0, time.Second, new(atomic.Int64)) }
	failAt20 := func(_ context.Context, batch []int) ([]int, error) {
		if batch[0] == 20 {
			return nil, errBoom
		}
		return batch, nil
	}
	for name, c := range map[string]struct {
		pipeline mpat.Pipeline[int]
		sink     recorder
		events   []string
	}{
		"source":    {failing, recorder{}, []string{"abort"}},
		"transform": {mpat.Transform(endless(), failAt20), recorder{}, []string{"abort"}},
		"worker":    {mpat.Transform(endless(), failAt20, mpat.Workers(4)), recorder{}, []string{"abort"}},
		"open":      {endless(), recorder{openErr: errBoom}, nil},
		"write":     {endless(), recorder{writeErr: errBoom}, []string{"abort"}},
		"commit":    {mpat.From(mpat.Items(1)), recorder{commitErr: errBoom}, []string{"commit", "abort"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, err := allStages(c.pipeline, same).Run(t.Context(), &c.sink)
				require.ErrorIs(t, err, errBoom)
				assert.Equal(t, c.events, c.sink.events)
			})
		})
	}
	items, err := mpat.Collect(t.Context(), failing.Rebatch(2, 0))
	require.ErrorIs(t, err, errBoom)
	assert.Nil(t, items)
}

func TestCancelAbortsWithAFreshContext(t *testing.T) {
	quiet := mpat.From(mpat.SourceFunc[int](func(ctx context.Context, _ func([]int) error) error {
		<-ctx.Done()
		return nil // must not be mistaken for the end of the data
	}))
	for _, source := range []mpat.Pipeline[int]{ticker(0, time.Second, new(atomic.Int64)), quiet} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errBoom)
			defer cancel()
			sink := &recorder{}
			_, err := allStages(source, same).Run(ctx, sink)
			require.ErrorIs(t, err, errBoom)
			assert.Equal(t, []string{"abort"}, sink.events)
			require.NoError(t, sink.done)

			_, err = mpat.Collect(ctx, allStages(source, same))
			require.ErrorIs(t, err, errBoom)
			_, err = mpat.Collect(ctx, mpat.SourceFunc[int](func(context.Context, func([]int) error) error { return nil }))
			assert.ErrorIs(t, err, errBoom)
		})
	}
}

func TestAPanicAbortsAndReachesTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := &recorder{}
		defer func() {
			message := fmt.Sprint(recover())
			assert.Contains(t, message, "divide by zero")
			assert.Contains(t, message, "TestAPanicAborts", "the worker's stack")
			assert.Equal(t, []string{"abort"}, sink.events)
		}()
		_, _ = allStages(ticker(0, time.Second, new(atomic.Int64)), func(n int) int { return 1 / (n - 20) }).Run(t.Context(), sink)
	})
}

func TestBreakReleasesEveryStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for batch, err := range allStages(ticker(0, time.Second, new(atomic.Int64)), same).Batches(t.Context()) {
			require.NoError(t, err)
			assert.Equal(t, upTo(7), batch)
			break
		}
	})
}

func TestProgressEstimatesTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []mpat.Progress
		start := time.Now()
		ctx := mpat.WithProgress(t.Context(), mpat.ProgressOptions{
			Report: func(p mpat.Progress) { reports = append(reports, p) }, Interval: time.Second, Smoothing: 0.5,
		})
		stats, err := mpat.Measure(ctx, func(ctx context.Context) error {
			mpat.Expect(ctx, 1000)
			mpat.Announce(ctx, "hello")
			time.Sleep(time.Second / 2)
			for _, n := range []int64{100, 300} {
				mpat.Advance(ctx, n, 1)
				time.Sleep(time.Second)
			}
			_, err := mpat.From(mpat.Items(1, 2)).Run(ctx, &recorder{})
			return err
		})
		require.NoError(t, err)
		assert.EqualValues(t, 400, stats.Read, "the inner run keeps its own")
		require.Len(t, reports, 4)
		assert.Equal(t, "hello", reports[0].Note)
		assert.InDelta(t, 100, reports[1].Rate, 0.001)
		assert.InDelta(t, 200, reports[2].Rate, 0.001)
		assert.Equal(t, 5*time.Second, reports[2].End.Sub(start))
		assert.True(t, reports[3].Done)
	})
}

func BenchmarkStages(b *testing.B) {
	items := upTo(1 << 20)
	discard := mpat.SinkFunc[int](func(context.Context, []int) error { return nil })
	b.ReportAllocs()
	for b.Loop() {
		odd := mpat.From(mpat.Items(items...)).Filter(func(n int) bool { return n%2 == 1 })
		_, err := mpat.Map(odd, same, mpat.Workers(2)).Rebatch(100_000, time.Second).Run(b.Context(), discard)
		require.NoError(b, err)
	}
	b.ReportMetric(float64(b.N*len(items))/b.Elapsed().Seconds(), "items/s")
}
