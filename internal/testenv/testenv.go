// Package testenv gives tests what lies outside the module: other people's
// sample files, the baselines, independent tools, and the example programs.
package testenv

import (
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

// Shared returns the path of a file in the folder "shared" beside the module,
// such as "data/warts/trace_test.warts". Without it the test is skipped, or
// fails if CI is set.
func Shared(tb testing.TB, name string) string {
	tb.Helper()
	path := filepath.Join(Root(), "..", "shared", filepath.FromSlash(name))
	_, err := os.Stat(path)
	need(tb, err)
	return path
}

// Tool returns the path of an installed program. Without it the test is
// skipped, or fails if CI is set.
func Tool(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	need(tb, err)
	return path
}

// Build compiles one of the example programs and returns its path.
func Build(tb testing.TB, example string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), example)
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "./examples/"+example)
	build.Dir = Root()
	if out, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("building %s: %v\n%s", example, err, out)
	}
	return path
}

func need(tb testing.TB, err error) {
	tb.Helper()
	switch {
	case err == nil:
	case os.Getenv("CI") != "":
		tb.Fatalf("CI needs this: %v", err)
	default:
		tb.Skipf("not available: %v", err)
	}
}
