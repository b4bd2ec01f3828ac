package mpat_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
)

// A listener adds up the reports that it receives. It has no lock, as reports come one at a time.
type listener struct {
	notes  []string
	counts map[string]int64
}

func listen(ctx context.Context) (context.Context, *listener) {
	l := &listener{counts: map[string]int64{}}
	return mpat.WithProgress(ctx, mpat.ProgressOptions{Report: func(p mpat.Progress) {
		if p.Note != "" {
			l.notes = append(l.notes, p.Note)
		}
		for what, n := range p.Counts {
			if p.Done {
				l.counts[what] += n
			}
		}
	}}), l
}

func noteAndCount(ctx context.Context, where string) {
	mpat.Announce(ctx, where)
	mpat.Count(ctx, where, 1)
}

func TestEveryNoteAndCountIsReportedOnce(t *testing.T) {
	ctx, heard := listen(t.Context())
	noteAndCount(ctx, "before")
	var kept []context.Context
	outer, err := mpat.Measure(ctx, func(ctx context.Context) error {
		noteAndCount(ctx, "outer")
		inner, err := mpat.Measure(ctx, func(ctx context.Context) error {
			kept = append(kept, ctx)
			noteAndCount(ctx, "inner")
			return nil
		})
		assert.Equal(t, map[string]int64{"inner": 1}, inner.Counts)
		noteAndCount(kept[0], "after the inner")
		return err
	})
	require.NoError(t, err)
	noteAndCount(kept[0], "after both")

	assert.Equal(t, map[string]int64{"outer": 1, "inner": 1, "after the inner": 1}, outer.Counts)
	assert.Equal(t, []string{"before", "outer", "inner", "after the inner", "after both"}, heard.notes)
	assert.Equal(t, map[string]int64{"before": 1, "outer": 1, "inner": 1, "after the inner": 1, "after both": 1}, heard.counts)
}

func TestANestedRunReportsToItsOwnWatcher(t *testing.T) {
	ctx, first := listen(t.Context())
	_, err := mpat.Measure(ctx, func(ctx context.Context) error {
		ctx, second := listen(ctx)
		_, err := mpat.Measure(ctx, func(ctx context.Context) error {
			noteAndCount(ctx, "inner")
			return nil
		})
		assert.Equal(t, &listener{[]string{"inner"}, map[string]int64{"inner": 1}}, second)
		return err
	})
	require.NoError(t, err)
	assert.Equal(t, &listener{nil, map[string]int64{"inner": 1}}, first)
}

func TestRunsSideBySideReportOneAtATime(t *testing.T) {
	ctx, heard := listen(t.Context())
	var runs sync.WaitGroup
	for range 50 {
		runs.Go(func() {
			noteAndCount(ctx, "outside")
			_, err := mpat.Measure(ctx, func(ctx context.Context) error {
				noteAndCount(ctx, "inside")
				return nil
			})
			assert.NoError(t, err)
		})
	}
	runs.Wait()
	assert.Len(t, heard.notes, 100)
	assert.Equal(t, map[string]int64{"outside": 50, "inside": 50}, heard.counts)
}
