// Package formats checks that this version reads everything that a release has stored.
// It holds tests only. The fixtures in testdata/56eed2c were made with that commit by
// testdata/generate, whose source shows what each table is. Never make them again
// with newer code; add a folder for a newer release.
package formats

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
	"github.com/mpat-go/mpat/store/storetest"
)

const fixtures = "testdata/56eed2c"

// A storedTable is what the release itself read from one of its tables.
type storedTable struct {
	Columns  string // separated by commas
	Checksum string // see the function checksum
	History  []store.Record
}

// manifest describes the fixtures, except for the destinations of interrupted runs.
var manifest struct {
	Embedded, Sharded map[string]storedTable
	BinLines          int
	BinDigest         string
}

func TestMain(m *testing.M) {
	text, err := os.ReadFile(filepath.Join(fixtures, "manifest.json"))
	if err == nil {
		err = json.Unmarshal(text, &manifest)
	}
	if err == nil {
		err = local.Install(context.Background(), os.Stderr)
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// unpack returns a new folder with an archive's content. The files get the present
// time, so that the interrupted runs do not count as abandoned.
func unpack(t *testing.T, archive string) string {
	t.Helper()
	dir := t.TempDir()
	output, err := exec.Command(testenv.Tool(t, "tar"), "-xzmf", filepath.Join(fixtures, archive+".tar.gz"), "-C", dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return dir
}

// copyEmbedded returns a fresh copy of the embedded engine's directory.
func copyEmbedded(t *testing.T) string {
	t.Helper()
	return filepath.Join(unpack(t, "embedded"), "embedded")
}

// openEmbedded opens a fresh copy of the tables in manifest.Embedded.
func openEmbedded(t *testing.T) *store.Store {
	t.Helper()
	return openDir(t, copyEmbedded(t))
}

func openDir(t *testing.T, dir string) *store.Store {
	t.Helper()
	db, err := local.Open(t.Context(), dir, store.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

// openSharded opens a fresh copy of the tables in manifest.Sharded, on two servers.
func openSharded(t *testing.T) *store.Store {
	t.Helper()
	dir := unpack(t, "sharded")
	servers := storetest.StartIn(t, filepath.Join(dir, "shard1"), filepath.Join(dir, "shard2"))
	return storetest.Connect(t, servers[0].URL(), store.Options{Cluster: storetest.Cluster})
}

// checksum is the number of a table's rows, and the sum of their hashes over some columns.
func checksum(t *testing.T, db *store.Store, table, columns string) string {
	t.Helper()
	return storetest.Rows(t, db, fmt.Sprintf("SELECT count(), sum(cityHash64(toString(tuple(%s)))) FROM %s", columns, table))[0]
}

// requireWhole checks the rows and the history of every table.
func requireWhole(t *testing.T, db *store.Store, tables map[string]storedTable) {
	t.Helper()
	require.NotEmpty(t, tables)
	for name, stored := range tables {
		require.Equal(t, stored.Checksum, checksum(t, db, name, stored.Columns), name)
		history, err := db.History(t.Context(), name)
		require.NoError(t, err)
		require.Len(t, history, len(stored.History), name)
		for i, want := range stored.History {
			got := history[i]
			require.Equal(t, []any{want.Provenance, want.Policy, want.Rows, want.Time.UnixMilli(), want.Version},
				[]any{got.Provenance, got.Policy, got.Rows, got.Time.UnixMilli(), got.Version}, name)
		}
	}
}
