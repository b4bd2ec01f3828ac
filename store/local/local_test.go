//go:build linux || darwin

package local_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
	"github.com/mpat-go/mpat/store/storetest"
)

// With HOLD_DIR set, the test binary is another program that uses that directory until it is killed.
func TestMain(m *testing.M) {
	if err := local.Install(context.Background(), os.Stderr); err != nil {
		log.Fatal(err)
	}
	if dir := os.Getenv("HOLD_DIR"); dir != "" {
		_, err := local.Start(context.Background(), dir)
		runtime.GC() // the engine must stay, though nothing refers to it
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	m.Run()
}

func open(t *testing.T, dir string) *store.Store {
	t.Helper()
	db, err := local.Open(t.Context(), dir, store.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

// contents describes the databases, and the definition and the rows of every table.
func contents(t *testing.T, db *store.Store) []string {
	t.Helper()
	all := storetest.Rows(t, db, "SELECT name FROM system.databases ORDER BY name")
	for _, table := range storetest.Rows(t, db, `SELECT concat(database, '."', name, '" ', create_table_query) FROM system.tables
		WHERE database IN ('mpat', 'other', 'default') AND NOT startsWith(name, '_mpat_') ORDER BY 1`) {
		name, _, _ := strings.Cut(table, " ")
		all = append(all, table+": "+storetest.Rows(t, db, "SELECT count(), sum(cityHash64(*)) FROM "+name)[0])
	}
	return all
}

func enginePID(t *testing.T, dir string) (pid int) {
	t.Helper()
	address, err := os.ReadFile(filepath.Join(dir, "run", "address"))
	require.NoError(t, err)
	_, err = fmt.Sscan(string(address), new(int), new(int), &pid)
	require.NoError(t, err)
	return pid
}

// requireEnds waits for a process to end. A zombie counts as ended.
func requireEnds(t *testing.T, pid int) {
	t.Helper()
	require.Eventually(t, func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(status), "zombie")
	}, 20*time.Second, 10*time.Millisecond)
}

func TestProgramsShareAnEngineThatEndsWithTheLast(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a <b> & 'c'")
	other := exec.Command(os.Args[0])
	other.Env = append(os.Environ(), "HOLD_DIR="+dir)
	_, err := other.StdinPipe()
	require.NoError(t, err)
	stdout, err := other.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, other.Start())
	db := open(t, dir) // races with the other to start the engine
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "<nil>\n", line)

	pid := enginePID(t, dir)
	storetest.Exec(t, db, "CREATE TABLE t ENGINE = MergeTree ORDER BY () AS SELECT 42")
	require.NoError(t, db.Close())
	db = open(t, dir)
	assert.Equal(t, pid, enginePID(t, dir))
	require.NoError(t, db.Close())

	require.NoError(t, other.Process.Kill())
	require.Error(t, other.Wait())
	requireEnds(t, pid)
	assert.Equal(t, []string{"42"}, storetest.Rows(t, open(t, dir), "SELECT * FROM t"))
}

func TestADeadEngineIsStartedAgain(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	storetest.Exec(t, db, "CREATE TABLE t ENGINE = MergeTree ORDER BY () AS SELECT 42 AS n")
	require.NoError(t, syscall.Kill(enginePID(t, dir), syscall.SIGKILL))
	table, err := db.Describe(t.Context(), "t")
	require.NoError(t, err)
	assert.Equal(t, []string{"n"}, table.Inserted())
}

func TestOnlyTheOwnerGetsIn(t *testing.T) {
	dir := t.TempDir()
	engine, err := local.Start(t.Context(), dir)
	require.NoError(t, err)
	defer engine.Close()
	address, err := url.Parse(engine.DSN())
	require.NoError(t, err)
	for user, admitted := range map[*url.Userinfo]bool{address.User: true, nil: false, url.User("default"): false, url.UserPassword("mpat", "guess"): false} {
		response, err := http.Get((&url.URL{Scheme: "http", Host: address.Host, User: user, RawQuery: "query=SELECT+1"}).String())
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, admitted, response.StatusCode == http.StatusOK)
	}
	for _, private := range []string{"run", "data"} {
		info, err := os.Stat(filepath.Join(dir, private))
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	}
	if sockets, err := os.ReadFile("/proc/net/tcp"); err == nil {
		var port int
		_, err = fmt.Sscan(address.Port(), &port)
		require.NoError(t, err)
		assert.Contains(t, string(sockets), fmt.Sprintf("0100007F:%04X 00000000:0000 0A", port), "listens on loopback")
	}
}

func TestTemporaryLeavesNothing(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	require.NoError(t, open(t, local.Temporary).Close())
	left, err := os.ReadDir(os.TempDir())
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestFailuresToStartNameTheirCause(t *testing.T) {
	library := filepath.Join(t.TempDir(), "libchdb.so")
	t.Setenv("CHDB_LIB_PATH", library)
	_, err := local.Start(t.Context(), t.TempDir())
	require.ErrorContains(t, err, "CHDB_LIB_PATH")

	require.NoError(t, os.WriteFile(library, []byte("no library"), 0o600))
	_, err = local.Start(t.Context(), t.TempDir())
	require.ErrorContains(t, err, "did not start: loading "+library)

	t.Setenv("CHDB_LIB_PATH", "")
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	_, err = local.Start(t.Context(), t.TempDir())
	require.ErrorIs(t, err, local.ErrNotInstalled)
}

func TestDirFromEnv(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", "/data")
	for variable, want := range map[string]string{"": "/data/mpat", "here": "here"} {
		t.Setenv("MPAT_DATA_DIR", variable)
		dir, err := local.DirFromEnv()
		require.NoError(t, err)
		assert.Equal(t, want, dir)
	}
}
