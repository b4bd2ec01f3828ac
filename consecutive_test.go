package mpat_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
)

func ExampleGroupConsecutive() {
	type reply struct{ destination, router string }
	replies := mpat.Items(reply{"8.8.8.8", "a"}, reply{"8.8.8.8", "b"}, reply{"9.9.9.9", "a"}, reply{"8.8.8.8", "c"})

	paths := mpat.GroupConsecutive(mpat.From(replies), func(r reply) string { return r.destination }, 1000)
	groups, err := mpat.Collect(context.Background(), paths)
	if err != nil {
		log.Fatal(err)
	}
	for _, group := range groups {
		fmt.Println(group)
	}
	// Output:
	// [{8.8.8.8 a} {8.8.8.8 b}]
	// [{9.9.9.9 a}]
	// [{8.8.8.8 c}]
}

func tens(n int) int { return n / 10 }

func groupsOf(ctx context.Context, p mpat.Pipeline[[]int]) (groups [][]int, err error) {
	_, err = p.Run(ctx, mpat.SinkFunc[[]int](func(_ context.Context, batch [][]int) error {
		groups = append(groups, batch...)
		return nil
	}))
	return groups, err
}

func TestGroupsDoNotDependOnTheBatches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var want [][]int
		for g := range random.IntN(8) {
			group := make([]int, 1+random.IntN(12))
			for i := range group {
				group[i] = g%2*10 + random.IntN(10) // keys recur, and the first key is K's zero value
			}
			want = append(want, group)
		}
		batches := mpat.From(mpat.Items(slices.Concat(want...)...)).Rebatch(1+random.IntN(20), 0)
		got, err := groupsOf(t.Context(), mpat.GroupConsecutive(batches, tens, 12))
		require.NoError(t, err)
		for _, group := range got {
			_ = append(group, -1) // the receiver owns a group, so appending must not overwrite the next group
		}
		require.Equal(t, want, got)
	}
}

func TestAStopFlushesTheLastGroupAndACancelDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		groups := mpat.GroupConsecutive(ticker(0, time.Second, new(atomic.Int64)), tens, 0)
		soon := func() context.Context {
			ctx, cancel := context.WithTimeout(t.Context(), 12*time.Second+time.Millisecond)
			t.Cleanup(cancel)
			return ctx
		}
		got, err := groupsOf(t.Context(), groups.StopOn(soon().Done()))
		require.NoError(t, err)
		assert.Equal(t, [][]int{upTo(10), {10, 11}}, got)

		got, err = groupsOf(soon(), groups)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, [][]int{upTo(10)}, got)
	})
}

func TestAnErrorDropsTheLastGroup(t *testing.T) {
	failing := mpat.From(mpat.SourceFunc[int](func(_ context.Context, emit func([]int) error) error {
		return errors.Join(emit([]int{1, 2, 10}), errBoom)
	}))
	got, err := groupsOf(t.Context(), mpat.GroupConsecutive(failing, tens, 0))
	require.ErrorIs(t, err, errBoom)
	assert.Equal(t, [][]int{{1, 2}}, got)
}

func TestAGroupPastItsLimitEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var emitted atomic.Int64
		endless := ticker(0, time.Second, &emitted)
		_, err := groupsOf(t.Context(), mpat.GroupConsecutive(endless, func(int) string { return "same" }, 5))
		require.ErrorIs(t, err, mpat.ErrLargeGroup)
		require.ErrorContains(t, err, "more than 5 items have the key same")
		assert.EqualValues(t, 6, emitted.Load())

		_, err = groupsOf(t.Context(), mpat.GroupConsecutive(endless, tens, -1))
		require.ErrorContains(t, err, "negative")
	})
}
