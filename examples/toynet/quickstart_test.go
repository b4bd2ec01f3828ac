package toynet_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
)

// quickstart runs the program, and checks its exit code and that it leaves no file behind.
func quickstart(t *testing.T, code int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	dir := t.TempDir()
	command := exec.Command(testenv.Build(t, "quickstart"), args...)
	command.Env = append(os.Environ(), "MPAT_DATA_DIR="+dir, "TMPDIR="+dir)
	command.Dir, command.Stdout, command.Stderr = dir, &out, &errs
	_ = command.Run() // the exit code is checked below
	require.Equal(t, code, command.ProcessState.ExitCode(), errs.String())
	requireEmpty(t, dir)
	return out.String(), errs.String()
}

func TestQuickstartFindsTheRouteChange(t *testing.T) {
	t.Parallel()
	stdout, _ := quickstart(t, 0)
	assert.Equal(t, `Day 1: 6967 replies gave 5564 FIEs.
Day 2: 6954 replies gave 5533 FIEs.
Day 3: 6894 replies gave 5493 FIEs.

The route that changed:

agent  router_address  destination_prefix  old_next_hops  new_next_hops   new_first_seen
paris  11.1.0.2        11.6.100.0          ["11.4.1.1"]   ["11.100.0.6"]  2026-06-03T02:01:00Z
paris  11.1.0.2        11.6.101.0          ["11.4.1.1"]   ["11.100.0.6"]  2026-06-03T02:01:01Z
`, stdout)
}

func TestQuickstartNamesAMissingFile(t *testing.T) {
	t.Parallel()
	_, stderr := quickstart(t, 1, filepath.Join(t.TempDir(), "absent.csv"))
	assert.Contains(t, stderr, "absent.csv")
}

func TestQuickstartOnRealReplies(t *testing.T) {
	t.Parallel()
	stdout, _ := quickstart(t, 0, testenv.Shared(t, "data/iris/results-20220717.csv"))
	assert.Contains(t, stdout, "2756 replies gave 1515 FIEs")
}
