package store_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// copying derives a copy of a table. Each chunk's query first calls visit, and fails if that is true.
func copying(input string, visit func(store.Slice) (fail bool)) store.Derivation {
	return store.Derivation{
		Layout: itemLayout, Inputs: []string{input}, Key: "addr", ChunkKeys: 25, Workers: 1, PerShard: true,
		Query: func(s store.Slice) string {
			if s.Where != "true" && visit(s) {
				s.Where += " AND NOT throwIf(value >= 0, 'boom')"
			}
			return fmt.Sprintf("SELECT %s, addr, value FROM %s WHERE %s", s.Sequence, s.Inputs[0], s.Where)
		},
	}
}

func TestDeriveResumesUnlessItsInputChanged(t *testing.T) {
	everywhere(t, func(t *testing.T, s setup) {
		db, ctx, dest := s.connect(t), t.Context(), store.Destination{Table: "out", Policy: store.Replace}
		require.NoError(t, write(ctx, db, "in", store.Fail, items(0, 50)))
		require.NoError(t, write(ctx, db, "in", store.Append, items(50, 100)))
		resumed := func(between ...string) int64 {
			_, err := db.Derive(ctx, dest, copying("in", func(s store.Slice) bool { return !strings.Contains(s.Where, "<=") }))
			require.ErrorContains(t, err, "chunk 4 of 4")
			storetest.Exec(t, db, between...)
			stats, err := db.Derive(ctx, dest, copying("in", func(store.Slice) bool { return false }))
			require.NoError(t, err)
			return stats.Counts["chunks resumed from an interrupted run"]
		}
		assert.EqualValues(t, 3, resumed())
		requireValues(t, db, "out", 0, 100)
		if len(s.servers) > 1 {
			return
		}
		assert.EqualValues(t, 3, resumed("OPTIMIZE TABLE `in` FINAL"), "a merge is no change")
		assert.Zero(t, resumed("ALTER TABLE `in` UPDATE value = value + 1 WHERE true SETTINGS mutations_sync = 1"))
		requireValues(t, db, "out", 1, 101)
	})
}

func TestDeriveRefusesAnInputThatWasReplacedMeanwhile(t *testing.T) {
	db, ctx := storetest.Open(t), t.Context()
	require.NoError(t, write(ctx, db, "in", store.Fail, items(0, 50)))
	_, err := db.Derive(ctx, store.Destination{Table: "out"}, copying("in", func(store.Slice) bool {
		return write(ctx, db, "in", store.Replace, items(10, 60)) != nil
	}))
	require.ErrorContains(t, err, "was replaced")
	_, err = db.Describe(ctx, "out")
	assert.ErrorIs(t, err, store.ErrNoTable)
}

func TestDeriveSortsAnInputThatEveryChunkWouldRead(t *testing.T) {
	db := storetest.Open(t)
	const rows = "SELECT number, toIPv6(toUInt128(cityHash64(number % 50000))) AS addr, toUInt32(number) AS value FROM numbers(600000)"
	for order, copies := range map[string]int{"addr": 0, "value": 1} {
		storetest.Exec(t, db, "CREATE OR REPLACE TABLE input ENGINE = MergeTree ORDER BY "+order+" AS "+rows)
		notes := 0
		ctx := mpat.WithProgress(context.Background(), mpat.ProgressOptions{Report: func(p mpat.Progress) { notes += strings.Count(p.Note, "sorted copy") }})
		d := copying("input", func(store.Slice) bool { return false })
		d.ChunkKeys, d.ChunkRows = 0, 60_000
		_, err := db.Derive(ctx, store.Destination{Table: "out", Policy: store.Replace}, d)
		require.NoError(t, err)
		assert.Equal(t, copies, notes)
		requireValues(t, db, "out", 0, 600_000)
		assert.Equal(t, []string{"input", "out"}, tables(t, db))
	}
}
