package staging_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/internal/testdisk"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store/storetest"
)

// The engine is killed as soon as the first of the new data parts has its name in the destination's folder.
func TestTheEngineIsKilledAmidAnAppendsMove(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const parts = 120
	b := newBench(t, "", storetest.Start(t))
	b.write(span{0, 100})
	w, _ := b.begin(false, "")
	a, err := w.Fill(t.Context(), nil, func(a *staging.Attempt) error {
		return b.db.Head.Exec(t.Context(), "INSERT INTO %s (n, addr) %s SETTINGS max_block_size = 20, min_insert_block_size_rows = 20, max_threads = 1",
			a.Front, span{0, 10 * parts}.sql())
	})
	require.NoError(t, err)
	require.NoError(t, w.Keep(t.Context(), a, staging.Chunk{}))
	folder := storetest.Rows(b, b.stores[0], "SELECT data_paths[1] FROM system.tables WHERE name = 'dest'")[0]
	inFolder := func() int {
		names, _ := filepath.Glob(filepath.Join(folder, "[01]_*")) // the pattern is valid
		return len(names)
	}
	require.Equal(t, 2, inFolder())

	committed := make(chan error, 1)
	b.mayDieAt("AS _witness", func() { // the program dies too, before it can look for the parts that have arrived
		go func() { committed <- b.commit(w, "") }()
		for inFolder() == 2 && len(committed) == 0 {
			time.Sleep(100 * time.Microsecond)
		}
		b.servers[0].Kill()
		t.Logf("%d of %d data parts had arrived", inFolder()-2, parts)
		b.servers[0].Restart()
		if err := <-committed; err != nil { // or else the move was quicker than the kill
			require.ErrorContains(t, err, "outcome is unknown")
		}
	})
	b.open()
	b.requireDone(2, span{0, 100}, span{0, 10 * parts})
}

// A poweredBench has stock servers, on disks whose power can be cut.
type poweredBench struct {
	*bench
	disks []*testdisk.Disk
}

func newPoweredBench(t *testing.T, servers int) poweredBench {
	var (
		disks []*testdisk.Disk
		dirs  []string
	)
	for i := range servers {
		disks = append(disks, testdisk.New(t))
		dirs = append(dirs, disks[i].Dir())
	}
	return poweredBench{newBench(t, "n", storetest.StartStockIn(t, dirs...)...), disks}
}

func (b poweredBench) cutPower(server int) {
	b.servers[server].Kill()
	b.disks[server].CutPower(testdisk.LoseAll)
	b.servers[server].Restart()
}

func TestASwapThatAPowerCutUndoesIsRepeated(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := newPoweredBench(t, 1)
	b.write(span{0, 100})
	w := b.stage(true, span{100, 200})
	b.before("INSERT INTO _mpat_history", func() bool {
		b.cutPower(0)
		return false
	})
	require.NoError(t, b.commit(w, ""))
	b.cutPower(0)
	b.open()
	b.requireDone(1, span{100, 200})
}

func TestAPowerCutBetweenChunksSpoilsNoAttempt(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := newPoweredBench(t, 1)
	w, _ := b.begin(false, "")
	keep := func(label string, rows span) {
		require.NoError(t, w.Keep(t.Context(), b.fill(w, map[string]string{"label": label}, rows), staging.Chunk{}))
	}
	keep("a", span{0, 100})
	b.cutPower(0)
	keep("b", span{100, 200})

	cut := false // between the change of the constants and the insert
	require.NoError(t, b.db.RetryLong(t.Context(), func(ctx context.Context) error {
		a, err := w.Fill(ctx, map[string]string{"label": "c"}, func(a *staging.Attempt) error {
			if !cut {
				cut = true
				b.cutPower(0)
			}
			return b.db.Retry(ctx, func(ctx context.Context) error {
				return b.db.Head.Exec(ctx, "INSERT INTO %s (n, addr) %s", a.Front, span{200, 300}.sql())
			})
		})
		if err != nil {
			return err
		}
		return w.Keep(ctx, a, staging.Chunk{})
	}))
	require.NoError(t, b.commit(w, ""))
	require.Equal(t, []string{"a 0 100", "b 100 100", "c 200 100"}, storetest.Rows(b, b.stores[0], "SELECT label, min(n), count() FROM dest GROUP BY label ORDER BY label"))
}

func TestAPowerCutLeavesAShardWithoutRowsItsTable(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := newPoweredBench(t, 2)
	b.write(span{0, 100})
	require.NoError(t, b.commit(b.stage(true, span{7, 8}), ""))
	b.cutPower(0)
	b.cutPower(1)
	b.open()
	b.requireRows(span{7, 8})
	for _, db := range b.stores {
		require.Equal(t, []string{b.storage()}, storetest.Rows(b, db, "SELECT name FROM system.tables WHERE startsWith(name, 'dest_shard')"))
	}
}

func TestTrimmedRowsDoNotReturnAfterACrash(t *testing.T) {
	t.Parallel()
	b := newBench(t, "n", storetest.Start(t))
	b.write(span{0, 100})
	w := b.stage(false, span{100, 1000})
	require.NoError(t, w.Trim(t.Context(), "n >= 200", 0))
	b.dieInCommit(w, "", "INSERT INTO _mpat_history")
	b.servers[0].Kill()
	b.servers[0].Restart()
	b.open()
	b.requireDone(2, span{0, 200})
}
