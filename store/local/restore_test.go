//go:build linux || darwin

package local_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestACopiedDirectoryOpensWhole(t *testing.T) {
	testenv.Slow(t)
	dir := filepath.Join(t.TempDir(), "original")
	require.NoError(t, os.Rename(twoTables(t), dir))
	original := open(t, dir) // it stays open, so the copies get the address of a running engine
	storetest.Exec(t, original, "CREATE DATABASE other", "CREATE DATABASE emptied", "CREATE TABLE emptied.t (n UInt8) ENGINE = Log", "DROP TABLE emptied.t SYNC",
		"CREATE TABLE other.empty (n UInt8) ENGINE = MergeTree ORDER BY n", "CREATE VIEW other.view AS SELECT * FROM mpat.t",
		"CREATE TABLE default.t ENGINE = MergeTree ORDER BY () AS SELECT 1", "CREATE TABLE `a-b.c` ENGINE = Log AS SELECT 1",
		"CREATE TABLE joined (k UInt8, v UInt8) ENGINE = Join(ANY, LEFT, k)")
	stored := contents(t, original)
	require.NoError(t, original.Close())
	original = open(t, dir)
	t.Setenv("FROM", dir)

	for name, commands := range map[string]string{
		"links kept":        `cp -RPp "$FROM" copy`,
		"links dropped":     `cp -RP "$FROM" copy; find copy -type l ! -name default -delete`,
		"as by zip -r":      `cp -RL "$FROM" copy; find copy -depth -type d -empty -delete; chmod -R go+rX copy`,
		"read-only":         `cp -RL "$FROM" copy; chmod -R a-w copy/*`,
		"links became text": `cp -RP "$FROM" copy; for l in $(find copy -type l ! -name default); do t=$(readlink $l); rm $l; echo $t >$l; done`,
	} {
		t.Run(name, func(t *testing.T) {
			parent := t.TempDir()
			shell(t, parent, commands)
			copied := filepath.Join(parent, "copy")
			db := open(t, copied)
			require.Equal(t, stored, contents(t, db))
			require.NoError(t, write(t, db, "t", store.Append, 3))
			storetest.Exec(t, db, "CREATE TABLE emptied.t (n UInt8) ENGINE = Log", "INSERT INTO joined VALUES (1, 2)", "RENAME TABLE sound TO other.sound")
			changed := contents(t, db)
			require.NoError(t, db.Close())
			require.Equal(t, changed, contents(t, open(t, copied)))
			assert.Equal(t, stored, contents(t, original))

			assert.FileExists(t, filepath.Join(copied, "data/data/mpat/t/format_version.txt"))
			require.NoError(t, filepath.WalkDir(filepath.Join(copied, "data", "data"), func(path string, entry fs.DirEntry, err error) error {
				assert.False(t, err == nil && entry.Type().IsRegular(), "%s is a second copy", path)
				return err
			}))
		})
	}
}
