package testenv

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// Build compiles one of the example programs and returns its path. See [Programs].
func Build(tb testing.TB, example string) string {
	tb.Helper()
	return filepath.Join(Programs(tb, example), example)
}

// Programs compiles example programs and returns the folder that holds them. The tests
// of all packages share that folder, so each program is linked once, and again only
// after its source has changed. Under -short the test is skipped.
func Programs(tb testing.TB, examples ...string) string {
	tb.Helper()
	Slow(tb)
	dependOnSource(tb)
	folder := filepath.Join(Root(), ".programs")
	require.NoError(tb, os.MkdirAll(folder, 0o777))
	lock := flock.New(filepath.Join(folder, ".lock"))
	require.NoError(tb, lock.Lock())
	defer func() { require.NoError(tb, lock.Unlock()) }()

	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", folder)
	for _, example := range examples {
		build.Args = append(build.Args, "./examples/"+example)
	}
	build.Dir = Root()
	out, err := build.CombinedOutput()
	require.NoError(tb, err, "building %s:\n%s", examples, out)
	return folder
}

// dependOnSource makes the test's cached result depend on the module's source, by listing every
// folder. The go command records what a test reads, and reruns the test when any of it changes.
func dependOnSource(tb testing.TB) {
	require.NoError(tb, filepath.WalkDir(Root(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != Root() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	}))
}
