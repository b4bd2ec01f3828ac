// Package testenv gives tests what lies outside the module: other people's
// sample files, the baselines, independent tools, and the example programs.
package testenv

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Root returns the module's directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Slow skips the test under -short. A test that takes more than a few tenths of a second calls it.
func Slow(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("too slow for -short")
	}
}

// Shared returns the path of a file in the folder "shared" beside the module,
// such as "data/warts/trace_test.warts". The test is skipped if there is no such
// folder, as in a bare clone. It fails if the folder is there and lacks the file.
func Shared(tb testing.TB, name string) string {
	tb.Helper()
	folder := filepath.Join(Root(), "..", "shared")
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		tb.Skipf("needs ../shared/%s, which is not part of mpat", name)
	}
	path := filepath.Join(folder, filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		tb.Fatal(err)
	}
	return path
}

// Tool returns the path of an installed program. Without it the test is
// skipped, or fails if CI is set.
func Tool(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "" {
		tb.Fatalf("CI needs this: %v", err)
	}
	if err != nil {
		tb.Skipf("needs the program %s", name)
	}
	return path
}
