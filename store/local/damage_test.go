//go:build linux || darwin

package local_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
	"github.com/mpat-go/mpat/store/storetest"
)

var numberCodec = store.NewCodec(
	schema.Table{Name: "numbers", Engine: "MergeTree", OrderBy: []string{"n"}, Columns: []schema.Column{{Name: "n", Type: "UInt64"}}},
	store.Column("n", func(n *uint64) *uint64 { return n }))

func write(t *testing.T, db *store.Store, table string, policy store.Policy, numbers ...uint64) error {
	_, err := mpat.From(mpat.Items(numbers...)).Run(t.Context(), numberCodec.Sink(db, store.Destination{Table: table, Policy: policy}))
	return err
}

// shell runs commands in a folder.
func shell(t *testing.T, dir, commands string) {
	t.Helper()
	sh := exec.Command("sh", "-ec", commands)
	sh.Dir = dir
	output, err := sh.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// twoTables makes a directory with the table "sound", and the table "t" with two data parts.
func twoTables(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "it's [a] *")
	db := open(t, dir)
	require.NoError(t, write(t, db, "sound", store.Fail, 7))
	storetest.Exec(t, db, "CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY n", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)")
	require.NoError(t, db.Close())
	return dir
}

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	copied := filepath.Join(t.TempDir(), filepath.Base(dir))
	require.NoError(t, exec.Command("cp", "-RPp", dir, copied).Run())
	return copied
}

// notesOnStart starts the engine, and returns what it announces.
func notesOnStart(t *testing.T, dir string) (notes []string) {
	t.Helper()
	engine, err := local.Start(mpat.WithProgress(t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) { notes = append(notes, p.Note) }}), dir)
	require.NoError(t, err)
	require.NoError(t, engine.Close())
	return notes
}

func TestADamagedTableIsReportedAndBlocksNoOther(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	original := twoTables(t)
	for name, damage := range map[string]struct{ commands, cause string }{
		"empty part":       {`for f in data/mpat/t/all_1_1_0/*; do : >$f; done`, "1 of its data parts cannot be read"},
		"missing file":     {`rm data/mpat/t/all_2_2_0/data.bin`, "The rows that remain are in the table mpat.t_damaged"},
		"200 broken parts": {`for i in $(seq 3 202); do d=data/mpat/t/all_${i}_${i}_0; mkdir $d; echo x >$d/data.bin; done`, "200 of its data parts"},
		"missing folder":   {`rm -r "$(cd -P data/mpat/t; pwd)"`, "is missing"},
		"empty definition": {`: >metadata/mpat/t.sql`, "it cannot be loaded (Empty query)"},
		"zeroed":           {`head -c 99 /dev/zero >metadata/mpat/t.sql`, "it cannot be loaded (Unrecognized token"},
		"unknown type":     {`sed s/UInt64/UInt6/ metadata/mpat/t.sql >x; mv x metadata/mpat/t.sql`, "Unknown data type family: UInt6"},
		"empty mutation":   {`: >data/mpat/t/mutation_3.txt`, "it cannot be loaded (Cannot parse input"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := copyOf(t, original)
			shell(t, filepath.Join(dir, "data"), damage.commands)
			notes := notesOnStart(t, dir)
			require.Len(t, notes, 1)
			require.Contains(t, notes[0], "the table mpat.t is damaged")
			require.Contains(t, notes[0], damage.cause)

			db := open(t, dir) // a second start, which must still report the damage
			require.ErrorContains(t, db.Conn().Exec(t.Context(), "SELECT count() FROM t"), damage.cause)
			_, err := mpat.Collect(t.Context(), numberCodec.Source(db, "t"))
			require.Error(t, err)
			require.Error(t, write(t, db, "t", store.Append, 3))
			require.NoError(t, write(t, db, "sound", store.Append, 8))
			assert.Equal(t, []string{"7", "8"}, storetest.Rows(t, db, "SELECT n FROM sound ORDER BY n"))

			require.NoError(t, write(t, db, "t", store.Replace, 3))
			assert.Equal(t, []string{"3"}, storetest.Rows(t, db, "SELECT n FROM t"))
			require.NoError(t, db.Close())
			assert.Empty(t, notesOnStart(t, dir))
		})
	}
}

func TestTheRowsThatRemainCanBeKept(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := twoTables(t)
	shell(t, dir, `: >data/data/mpat/t/all_1_1_0/data.bin`)
	db := open(t, dir)
	_, err := mpat.Collect(t.Context(), numberCodec.Source(db, "t"))
	require.ErrorContains(t, err, "the table mpat.t is damaged")
	require.NoError(t, db.Drop(t.Context(), "t"))
	storetest.Exec(t, db, "RENAME TABLE t_damaged TO t")
	require.NoError(t, db.Close())
	assert.Equal(t, []string{"2"}, storetest.Rows(t, open(t, dir), "SELECT n FROM t"))
}

func TestAnUnloadableTableReturnsOnceMendedAndLeavesNothingOnceDropped(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := twoTables(t)
	folder, err := filepath.EvalSymlinks(filepath.Join(dir, "data/data/mpat/t"))
	require.NoError(t, err)
	shell(t, folder, `: >mutation_3.txt`)
	require.Len(t, notesOnStart(t, dir), 1)

	mended := copyOf(t, dir)
	shell(t, mended, `rm data/store/*/*/mutation_3.txt`)
	assert.Equal(t, []string{"1", "2"}, storetest.Rows(t, open(t, mended), "SELECT n FROM t ORDER BY n"))

	db := open(t, dir)
	require.NoError(t, db.Drop(t.Context(), "t"))
	require.NoError(t, db.Close())
	_, err = os.Stat(folder)
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestADamagedHistoryBlocksNoWrite(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := twoTables(t)
	shell(t, dir, `: >data/metadata/mpat/_mpat_history.sql`)
	assert.Contains(t, strings.Join(notesOnStart(t, dir), ""), "damaged_mpat_history is damaged")
	require.NoError(t, write(t, open(t, dir), "t", store.Append, 3))
}

func TestDamageThatLosesNoRowIsMendedSilently(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir := twoTables(t)
	shell(t, dir, `
		for f in run/* data/metadata/mpat.sql; do head -c 26 /dev/zero >$f; done
		mkdir data/data/mpat/t/all_1_2_1 data/data/mpat/t/tmp_merge_all_1_2_1
		: >data/data/mpat/t/all_1_2_1/data.bin # a merge that never reached the disk`)
	assert.Empty(t, notesOnStart(t, dir))
	assert.Equal(t, []string{"1", "2"}, storetest.Rows(t, open(t, dir), "SELECT n FROM t ORDER BY n"))
}
