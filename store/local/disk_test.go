//go:build linux && amd64

package local_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestAFailingDiskLosesNothingAndIsReported(t *testing.T) {
	testenv.Slow(t)
	for statement, cause := range map[string]syscall.Errno{
		"INSERT INTO t SELECT rand64() FROM numbers(10000)":      syscall.EFBIG,
		"OPTIMIZE TABLE t FINAL":                                 syscall.EFBIG,
		"INSERT INTO FUNCTION file('/dev/full', CSV) SELECT 'x'": syscall.ENOSPC,
	} {
		dir := t.TempDir()
		db := open(t, dir)
		storetest.Exec(t, db, "CREATE TABLE t ENGINE = MergeTree ORDER BY () AS SELECT rand64() AS n FROM numbers(10000)")
		stored := storetest.Rows(t, db, "SELECT count(), sum(n) FROM t")

		require.NoError(t, unix.Prlimit(enginePID(t, dir), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 5000, Max: 5000}, nil))
		require.Error(t, db.Conn().Exec(t.Context(), statement))
		_, err := db.Describe(t.Context(), "t")
		require.ErrorIs(t, err, cause)
		require.ErrorContains(t, err, "could not write to "+dir)
		require.NoError(t, db.Close())

		assert.Equal(t, stored, storetest.Rows(t, open(t, dir), "SELECT count(), sum(n) FROM t"))
	}
}

func TestAFailingSyncIsNotAcknowledged(t *testing.T) {
	testenv.Slow(t)
	dir := t.TempDir()
	db := open(t, dir)
	storetest.Exec(t, db, "CREATE TABLE t ENGINE = MergeTree ORDER BY () AS SELECT 1")

	strace := exec.Command("strace", "-f", "-o", os.DevNull, "-e", "inject=fdatasync:error=EIO", "-p", fmt.Sprint(enginePID(t, dir)))
	stderr, err := strace.StderrPipe()
	require.NoError(t, err)
	if err := strace.Start(); err != nil {
		t.Skip(err)
	}
	defer func() { _, _ = strace.Process.Kill(), strace.Wait() }() // it may have ended with the engine
	if line, _ := bufio.NewReader(stderr).ReadString('\n'); !strings.Contains(line, "attached") {
		t.Skip("strace cannot make a sync fail: ", line)
	}

	require.Error(t, db.Conn().Exec(t.Context(), "INSERT INTO t SELECT 2"))
	_, err = db.Describe(t.Context(), "t")
	require.ErrorIs(t, err, syscall.EIO)
	require.NoError(t, db.Close())
	assert.Equal(t, []string{"1"}, storetest.Rows(t, open(t, dir), "SELECT * FROM t"))
}
