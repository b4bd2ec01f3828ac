//go:build linux || darwin

package local_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store/storetest"
)

// shortRun starts the engine, runs statements and stops it.
func shortRun(t *testing.T, dir string, statements ...string) {
	t.Helper()
	db := open(t, dir)
	storetest.Exec(t, db, statements...)
	require.NoError(t, db.Close())
	log, err := os.ReadFile(filepath.Join(dir, "run", "log"))
	require.NoError(t, err)
	require.Empty(t, string(log))
}

// partsOnDisk counts the data parts of the table t, whether they are active or not.
func partsOnDisk(t *testing.T, dir string) int {
	t.Helper()
	parts, err := filepath.Glob(filepath.Join(dir, "data/data/mpat/t/*_*_*"))
	require.NoError(t, err)
	return len(parts)
}

func insertParts(values string, parts, rowsEach int) string {
	return fmt.Sprintf("INSERT INTO t SELECT %s FROM numbers(%d) SETTINGS max_block_size = %d, min_insert_block_size_rows = 1, max_insert_threads = 1",
		values, parts*rowsEach, rowsEach)
}

const createPartitioned = "CREATE TABLE t (day UInt8, n UInt8) ENGINE = MergeTree PARTITION BY day ORDER BY ()"

func TestShortRunsLeaveFewParts(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := t.TempDir()
	shortRun(t, dir, createPartitioned)
	for day := 1; day <= 4; day++ {
		shortRun(t, dir, insertParts("0, 1", 3, 10), insertParts(fmt.Sprint(day, ", 1"), 10, 10))
		require.Less(t, partsOnDisk(t, dir), 8+day)
	}
	assert.Equal(t, []string{"520"}, storetest.Rows(t, open(t, dir), "SELECT sum(n) FROM t"))
}

func TestLargePartitionsAreMergedOnlyWhenPartsAddUp(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := t.TempDir()
	shortRun(t, dir, createPartitioned, insertParts("0, 1", 80, 20_000))
	shortRun(t, dir, "SELECT sleep(0.3)")
	require.Equal(t, 80, partsOnDisk(t, dir))

	shortRun(t, dir, insertParts("0, 1", 20, 1))
	require.Equal(t, 1, partsOnDisk(t, dir))
	assert.Equal(t, []string{"1600020"}, storetest.Rows(t, open(t, dir), "SELECT sum(n) FROM t"))
}

func TestManyPartitionsOfAFewPartsStayBounded(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := t.TempDir()
	shortRun(t, dir, "CREATE TABLE t (day UInt16) ENGINE = MergeTree PARTITION BY day ORDER BY () SETTINGS fsync_after_insert = 0, fsync_part_directory = 0",
		insertParts("number % 260", 7, 260)+", max_partitions_per_insert_block = 0")
	require.LessOrEqual(t, partsOnDisk(t, dir), 260+1500)
}

func TestWhatWasDroppedOrReplacedLeavesTheDisk(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := t.TempDir()
	shortRun(t, dir, createPartitioned, insertParts("number % 2, 1", 3, 10), "CREATE TABLE dropped AS t", "ALTER TABLE t MOVE PARTITION 1 TO TABLE dropped",
		"ALTER TABLE t UPDATE n = 2 WHERE true SETTINGS mutations_sync = 1", "OPTIMIZE TABLE t FINAL", "DROP TABLE dropped")
	parts, err := filepath.Glob(filepath.Join(dir, "data/store/*/*/*/count.txt"))
	require.NoError(t, err)
	assert.Len(t, parts, 1)
}

func TestARunningMutationFinishesBeforeTheEngineStops(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := t.TempDir()
	db := open(t, dir)
	storetest.Exec(t, db, createPartitioned, "INSERT INTO t VALUES (0, 1)", "ALTER TABLE t UPDATE n = 2 + sleepEachRow(1) WHERE true")
	for storetest.Rows(t, db, "SELECT (SELECT count() FROM system.merges) + countIf(is_done) FROM system.mutations")[0] == "0" {
		continue // until the mutation has begun
	}
	require.NoError(t, db.Close())
	assert.DirExists(t, filepath.Join(dir, "data/data/mpat/t/0_1_1_0_2"))
	assert.Equal(t, 1, partsOnDisk(t, dir))
}
