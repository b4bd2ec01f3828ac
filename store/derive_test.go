package store_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// copying returns a derivation that copies a table. It calls visit for each chunk, and makes the chunk's
// query fail if visit returns true.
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
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		db, ctx, dest := s.connect(t), t.Context(), store.Destination{Table: "out", Policy: store.Replace}
		require.NoError(t, write(ctx, db, "in", store.Fail, items(0, 50)))
		require.NoError(t, write(ctx, db, "in", store.Append, items(50, 100)))
		resumed := func(between ...string) int64 {
			_, err := db.Derive(ctx, dest, copying("in", func(s store.Slice) bool { return !strings.Contains(s.Where, "<=") }))
			require.ErrorContains(t, err, "chunk 4 of 4")
			storetest.Exec(t, s.admin(t), between...)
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

func TestDeriveRefusesToMixVersionsOfItsInput(t *testing.T) {
	testenv.Slow(t)
	db, ctx := storetest.Open(t), t.Context()
	const fill = "INSERT INTO input SELECT number, toIPv6(toUInt128(number)), number FROM numbers(50)"
	for change, refused := range map[string]bool{
		fill: false, "OPTIMIZE TABLE input FINAL": false, "TRUNCATE TABLE input;" + fill: true,
		"CREATE OR REPLACE TABLE input AS input;" + fill:                                                  true,
		"ALTER TABLE input UPDATE value = 0 WHERE true SETTINGS mutations_sync = 1":                       true,
		"ALTER TABLE input MODIFY SETTING enable_block_number_column = 1, enable_block_offset_column = 1": true,
	} {
		storetest.Exec(t, db, "DROP TABLE IF EXISTS input", itemLayout.DDL("input"), fill)
		if strings.Contains(change, "enable_block") {
			storetest.Exec(t, db, change, fill)
			change = "UPDATE input SET value = 0 WHERE true"
		}
		_, err := db.Derive(ctx, store.Destination{Table: "out", Policy: store.Replace}, copying("input", func(s store.Slice) bool {
			if !strings.Contains(s.Where, "<=") {
				storetest.Exec(t, db, strings.Split(change, ";")...)
			}
			return false
		}))
		assert.Equal(t, refused, strings.Contains(fmt.Sprint(err), "was replaced, updated or deleted from"), "%s: %v", change, err)
	}
}

func TestDeriveGivesUpOnASilentServer(t *testing.T) {
	testenv.Slow(t)
	s := newSetup(t, "http").patient(300 * time.Millisecond)
	db := s.connect(t)
	require.NoError(t, write(t.Context(), db, "in", store.Fail, items(0, 50)))
	var silent atomic.Bool
	s.servers[0].Intercept(func(_ bool, data []byte) bool {
		if bytes.Contains(data, []byte("max_threads = 1,")) || silent.Load() {
			silent.Store(true)
			<-t.Context().Done()
		}
		return true
	})
	_, err := db.Derive(t.Context(), store.Destination{Table: "out"}, copying("in", func(store.Slice) bool { return false }))
	assert.ErrorContains(t, err, "still fails after 300ms")
}

func TestDeriveWaitsForASlowQuery(t *testing.T) {
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		require.NoError(t, write(t.Context(), s.connect(t), "in", store.Fail, items(0, 20)))
		d := copying("in", func(store.Slice) bool { return false })
		quick := d.Query
		d.Query = func(s store.Slice) string { return quick(s) + " AND sleep(2.5) = 0" }
		_, err := s.patient(2*time.Second).connect(t).Derive(t.Context(), store.Destination{Table: "out"}, d)
		require.NoError(t, err)
	})
}

func TestSettingsCannotCutAResultShort(t *testing.T) {
	testenv.Slow(t)
	server := storetest.Start(t)
	require.NoError(t, write(t.Context(), storetest.Connect(t, server.URL(), store.Options{}), "in", store.Fail, items(0, 100_000)))
	for settings, fails := range map[string]bool{"limit=1000&offset=1": false, "max_rows_to_read=70000&read_overflow_mode=break": true} {
		db := storetest.Connect(t, server.DSN()+"?"+settings, store.Options{})
		d := copying("in", func(store.Slice) bool { return false })
		d.ChunkKeys = 0
		stats, err := db.Derive(t.Context(), store.Destination{Table: "out", Policy: store.Replace}, d)
		rows, readErr := mpat.Collect(t.Context(), itemCodec.Source(db, "in"))
		if fails {
			assert.ErrorContains(t, err, "exceeded")
			assert.ErrorContains(t, readErr, "exceeded")
		} else {
			assert.EqualValues(t, 100_000, stats.Written)
			assert.Len(t, rows, 100_000)
		}
	}
	rows, err := mpat.Collect(t.Context(), itemCodec.Source(storetest.Connect(t, server.URL()+"?readonly=1", store.Options{}), "in"))
	require.NoError(t, err)
	assert.Len(t, rows, 100_000)
}

func TestDeriveSortsAnInputThatEveryChunkWouldRead(t *testing.T) {
	testenv.Slow(t)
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

func TestDeriveIsRightOrAnError(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	require.NoError(t, write(t.Context(), db, "in", store.Fail, items(0, 100)))
	for query, refusal := range map[string]string{
		"SELECT value, addr, {n} AS number FROM {in} WHERE {where}":             "",
		"SELECT {n}, addr, value + 0 FROM {in} WHERE {where}":                   "",
		"SELECT value, addr, {n} FROM {in} WHERE {where}":                       "has value in the place of number",
		"SELECT {n}, addr, value FROM {in}":                                     "leaves out Slice.Where",
		"SELECT addr, value FROM {in} WHERE {where}":                            "no column for number",
		"SELECT {n}, addr, value, 1 FROM {in} WHERE {where}":                    "has 4 columns",
		"SELECT {n}, addr, value + 4294967290 FROM {in} WHERE {where}":          "cannot be safely converted",
		"SELECT {n}, addr, value / 2 FROM {in} WHERE {where}":                   "cannot be safely converted",
		"SELECT {n}, addr, if(value = 50, NULL, value) FROM {in} WHERE {where}": "NULL",
		"SELECT {n}, if(value = 50, NULL, addr), value FROM {in} WHERE {where}": "NULL",
	} {
		_, err := db.Derive(t.Context(), store.Destination{Table: "out", Policy: store.Replace}, store.Derivation{
			Layout: itemLayout, Inputs: []string{"in"}, Key: "addr", ChunkKeys: 60,
			Query: func(s store.Slice) string {
				return strings.NewReplacer("{n}", s.Sequence, "{in}", s.Inputs[0], "{where}", s.Where).Replace(query)
			},
		})
		if refusal != "" {
			assert.ErrorContains(t, err, refusal, query)
			continue
		}
		require.NoError(t, err, query)
		assert.Equal(t, storetest.Rows(t, db, "SELECT addr, value FROM `in` ORDER BY ALL"), storetest.Rows(t, db, "SELECT addr, value FROM out ORDER BY ALL"))
	}
}

func TestAnAppendDoesNotDeriveTheSameInputTwice(t *testing.T) {
	testenv.Slow(t)
	db, ctx, dest := storetest.Open(t), t.Context(), store.Destination{Table: "out", Policy: store.Append}
	derive := func(input string) (mpat.Stats, error) {
		return db.Derive(ctx, dest, copying(input, func(store.Slice) bool { return false }))
	}
	require.NoError(t, write(ctx, db, "in", store.Fail, items(0, 20)))
	for _, written := range []int64{20, 0} {
		stats, err := derive("in")
		require.NoError(t, err)
		assert.Equal(t, []int64{written, 20 - written}, []int64{stats.Written, stats.Counts[store.SkippedRows]})
	}
	require.NoError(t, write(ctx, db, "in", store.Append, items(20, 30)))
	_, err := derive("in")
	require.ErrorIs(t, err, store.ErrAmbiguous)

	require.NoError(t, write(ctx, db, "in", store.Replace, items(20, 30)))
	_, err = derive("in")
	require.NoError(t, err, "a replaced table is another input")
	requireValues(t, db, "out", 0, 30)
}

func TestARestartBetweenTwoQueriesOfAChunkLosesNothing(t *testing.T) {
	s := newSetup(t, "http")
	db := s.connect(t)
	require.NoError(t, write(t.Context(), db, "in", store.Fail, items(0, 50)))
	var restarted atomic.Bool
	s.servers[0].Intercept(func(_ bool, data []byte) bool {
		if bytes.Contains(data, []byte("_interim")) && bytes.Contains(data, []byte("INSERT INTO")) && !restarted.Swap(true) {
			// Simulate a restart between two statements: the Memory tables are emptied, and the client sees no error.
			for _, table := range storetest.Rows(t, db, "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'Memory'") {
				storetest.Exec(t, db, "TRUNCATE TABLE "+table)
			}
		}
		return true
	})
	stats, err := db.Derive(t.Context(), store.Destination{Table: "out"}, store.Derivation{
		Layout: itemLayout, Inputs: []string{"in"}, Key: "addr", ChunkKeys: 25, Workers: 1,
		Interim: &store.Interim{
			Query:  func(s store.Slice) string { return "SELECT addr, value FROM " + s.Inputs[0] + " WHERE " + s.Where },
			Counts: map[string]string{"odd": "countIf(value % 2)"},
		},
		Query: func(s store.Slice) string { return "SELECT " + s.Sequence + ", addr, value FROM " + s.Interim },
	})
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"odd": 25, "database retries": 1}, stats.Counts)
	requireValues(t, db, "out", 0, 50)
}
