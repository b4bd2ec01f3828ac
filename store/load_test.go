package store_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestLoadResumesAfterItsLastFinishedInput(t *testing.T) {
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		layout := itemLayout
		layout.SequenceRepeats = true
		db, codec, read := s.connect(t), codecOf(layout), []int(nil)
		load := func(failing int, versions ...string) error {
			var inputs []store.Input[item]
			for i, version := range versions {
				inputs = append(inputs, store.Input[item]{ID: fmt.Sprint(i), Version: version, Rows: mpat.SourceFunc[item](func(_ context.Context, emit func([]item) error) error {
					if read = append(read, i); i == failing {
						return errBoom
					}
					return emit(items(10*i, 10*i+10))
				})})
			}
			read = nil
			_, err := codec.Load(t.Context(), db, store.Destination{Table: "t", Policy: store.Replace}, inputs...)
			return err
		}
		require.ErrorIs(t, load(4, "", "a", "a", "a", "a"), errBoom)
		require.NoError(t, load(-1, "", "a", "changed", "a", "a", "a"))
		assert.Equal(t, []int{2, 3, 4, 5, 0}, read)
		requireValues(t, db, "t", 0, 60)
		assert.Subset(t, tables(t, db), []string{"t"})
	})
}

func TestLoadStoresEachRowOnceAndReplacesAChangedInput(t *testing.T) {
	testenv.Slow(t)
	layout := itemLayout
	layout.Sequence, layout.Observation = "", []string{"addr", "value"}
	db, codec := storetest.Open(t), codecOf(layout)
	input := func(id string, from, to int) store.Input[item] {
		return store.Input[item]{ID: id, Rows: mpat.Items(items(from, to)...), Where: func() string { return fmt.Sprint("intDiv(value, 100) = ", from/100) }}
	}
	load := func(want string, inputs ...store.Input[item]) mpat.Stats {
		t.Helper()
		stats, err := codec.Load(t.Context(), db, store.Destination{Table: "t", Policy: store.Append}, inputs...)
		require.NoError(t, err)
		require.Equal(t, []string{want}, storetest.Rows(t, db, "SELECT count(), uniqExact(value), min(value), max(value) FROM t"))
		return stats
	}
	assert.EqualValues(t, 10, load("10 10 0 9", input("a", 0, 10), input("copy of a", 0, 10)).Counts[store.SkippedRows])
	assert.EqualValues(t, 10, load("20 20 0 109", input("a", 0, 10), input("b", 100, 110)).Written)
	assert.EqualValues(t, 1, load("20 20 5 109", input("a", 5, 15), input("b", 100, 110)).Counts[store.ReplacedPieces])
	load("15 15 5 104", input("b", 100, 105))

	// Two inputs have rows that meet the same condition, so neither can be replaced.
	load("20 20 5 124", input("c", 120, 125))
	load("20 20 5 124", input("b", 100, 105))
	_, err := codec.Load(t.Context(), db, store.Destination{Table: "t", Policy: store.Append}, input("b", 101, 106))
	require.ErrorIs(t, err, store.ErrAmbiguous)
}

func TestASinkAppendsWhatItIsGiven(t *testing.T) {
	db := storetest.Open(t)
	for range 3 {
		require.NoError(t, write(t.Context(), db, "t", store.Append, items(0, 10)))
	}
	assert.Equal(t, []string{"30 30"}, storetest.Rows(t, db, "SELECT count(), uniqExact(number) FROM t"))
}

func codecOf(layout schema.Table) store.Codec[item] { return store.NewCodec(layout, itemFields) }
