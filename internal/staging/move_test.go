package staging_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store/storetest"
)

// dieInCommit leaves an open commit, whose program died at the first statement with that text.
func (b *bench) dieInCommit(w *staging.Write, replaced, text string) {
	b.dieAt(text, func() { require.ErrorContains(b, b.commit(w, replaced), "outcome is unknown") })
}

func TestOpenFinishesAMoveThatWasCutShort(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	engine := storetest.Start(t)
	for name, c := range map[string]struct {
		sequence string
		added    []span // each is a data part in each of the two partitions
		arrived  []int
	}{
		"with a sequence":    {"n", []span{{100, 200}, {200, 300}, {300, 302}}, []int{0, 2, 4, 6}},
		"without a sequence": {"", []span{{100, 200}, {200, 300}, {300, 302}}, []int{4}},
		"of equal rows":      {"", []span{{0, 100}, {0, 100}, {0, 100}}, []int{0, 1, 5}},
	} {
		for _, arrived := range c.arrived {
			t.Run(fmt.Sprint(name, " after ", arrived, " parts"), func(t *testing.T) {
				b := newBench(t, c.sequence, engine)
				storetest.Exec(b, b.stores[0], "DROP TABLE IF EXISTS dest")
				b.write(span{0, 100}, span{5000, 5100})
				b.dieInCommit(b.stage(false, c.added...), "", "MOVE PARTITION")
				b.arrive(0, "rows", "dest", arrived)
				storetest.Exec(b, b.stores[0], "INSERT INTO dest (n, addr) "+span{7000, 7030}.sql(),
					"ALTER TABLE dest DELETE WHERE n BETWEEN 5000 AND 5099 SETTINGS mutations_sync = 1", "OPTIMIZE TABLE dest FINAL")
				b.open()
				b.requireDone(2, append(c.added, span{0, 100}, span{7000, 7030})...)
			})
		}
	}
}

func TestAFewRowsOfAnotherProgramDoNotMisleadTheRecovery(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := newBench(t, "", storetest.Start(t))
	b.write(span{0, 100})
	b.dieInCommit(b.stage(false, span{100, 300}, span{300, 500}), "", "MOVE PARTITION")
	b.arrive(0, "rows", "dest", 1)
	// It deletes a row that has arrived, and adds a copy of one that has not. Both are witnesses.
	witness := func(where string) (n int) {
		_, err := fmt.Sscan(storetest.Rows(b, b.stores[0], "SELECT argMin(n, cityHash64(tuple(*))) FROM "+b.ownTables(0, "rows")[0]+" WHERE n % 2 = 0 AND "+where)[0], &n)
		require.NoError(t, err)
		return n
	}
	deleted, added := witness("n < 300"), witness("n >= 300")
	storetest.Exec(b, b.stores[0], fmt.Sprint("ALTER TABLE dest DELETE WHERE n = ", deleted, " SETTINGS mutations_sync = 1"),
		"INSERT INTO dest (n, addr) "+span{added, added + 1}.sql())
	b.open()
	b.requireDone(2, span{0, deleted}, span{deleted + 1, 500}, span{added, added + 1})
}

func TestARecoveryThatIsCutShortKeepsEqualDataPartsApart(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b, rows := newBench(t, "", storetest.Start(t)), span{0, 100}
	b.write(rows)
	b.dieInCommit(b.stage(false, rows, rows, rows), "", "MOVE PARTITION")
	b.arrive(0, "rows", "dest", 1)
	b.dieAt("MOVE PARTITION", b.open) // which has dropped the first part from the staging table
	b.arrive(0, "rows", "dest", 1)
	b.open()
	b.requireDone(2, rows, rows, rows, rows)
}

func TestOpenFinishesAMoveOnACluster(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := newBench(t, "", storetest.StartCluster(t, 2)...)
	b.write(span{0, 100})
	added := []span{{0, 100}, {50, 200}, {200, 300}}
	b.dieInCommit(b.stage(false, added...), "", "MOVE PARTITION")
	for shard, arrived := range []int{4, 1} {
		b.arrive(shard, "rows", b.storage(), arrived)
		storetest.Exec(b, b.stores[shard], "OPTIMIZE TABLE "+b.storage()+" FINAL")
	}
	b.open()
	b.requireDone(2, append(added, span{0, 100})...)
}

func TestAChunksMoveThatWasCutShortIsFinished(t *testing.T) {
	t.Parallel()
	b, rows := newBench(t, "", storetest.Start(t)), span{0, 100}
	w, _ := b.begin(false, "job")
	require.NoError(t, w.Keep(t.Context(), b.fill(w, nil, rows), staging.Chunk{Key: "first"}))

	a := b.fill(w, nil, rows, rows)
	b.before("MOVE PARTITION", func() bool {
		b.arrive(0, `attempt\\d+`, w.Table(), 1)
		return false
	})
	require.NoError(t, w.Keep(t.Context(), a, staging.Chunk{Key: "finished by the same run"}))

	a = b.fill(w, nil, rows, rows)
	b.dieAt("MOVE PARTITION", func() {
		require.Error(t, w.Keep(t.Context(), a, staging.Chunk{Key: "finished by the next run"}))
		w.End(t.Context())
	})
	b.arrive(0, `attempt\\d+`, w.Table(), 3)
	w, resumed := b.begin(false, "job")
	require.Len(t, resumed, 3)
	require.NoError(t, b.commit(w, ""))
	b.requireDone(1, slices.Repeat([]span{rows}, 5)...)
}

func TestALiveMoveThatWasCutShortIsFinished(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for sequence, added := range map[string][]span{"n": {{100, 200}, {200, 300}}, "": {{0, 100}, {0, 100}}} {
		b := newBench(t, sequence, storetest.Start(t))
		w := b.stage(false, span{0, 100})
		require.NoError(t, w.Commit(t.Context(), staging.Commit{}))
		live, err := w.GoLive(t.Context())
		require.NoError(t, err)
		a := b.fill(w, nil, added...)
		b.before("MOVE PARTITION", func() bool {
			b.arrive(0, `attempt\\d+`, "dest", 3)
			storetest.Exec(b, b.stores[0], "INSERT INTO dest (n, addr) "+span{7000, 7030}.sql(), "OPTIMIZE TABLE dest FINAL")
			return false
		})
		require.NoError(t, live.Extend(t.Context(), a))
		require.NotEqual(t, a.Table, b.fill(w, nil, span{900, 910}).Table, "the lost MOVE may yet arrive, and must find no table")
		w.End(t.Context())
		b.requireDone(1, append(added, span{0, 100}, span{7000, 7030})...)
	}
}

func TestOpenFinishesACommitThatReplacesRows(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	engine := storetest.Start(t)
	for text, arrived := range map[string]int{"DELETE WHERE": 0, "_snapshot": 0, `"Ready":true`: 0, "MOVE PARTITION": 3, "INSERT INTO _mpat_history": 0} {
		t.Run(text, func(t *testing.T) {
			b := newBench(t, "", engine)
			storetest.Exec(b, b.stores[0], "DROP TABLE IF EXISTS dest")
			b.write(span{0, 200})
			b.dieInCommit(b.stage(false, span{100, 250}, span{250, 300}), "n >= 100", text)
			b.arrive(0, "rows", "dest", arrived)
			b.open()
			b.requireDone(2, span{0, 300})
		})
	}
}
