// Package bench times the example programs and the public API beside the
// baselines in ../shared/bench. It holds benchmarks only; docs/performance.md
// has the commands and the figures.
package bench

import (
	"bytes"
	"flag"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
)

var (
	seed  = flag.Int("seed", 1, "seed of the generated inputs")
	scale = flag.Float64("scale", 1, "size of the inputs, as a multiple of the usual one")
)

// scaled applies -scale to the usual size of an input.
func scaled(usual int) int { return max(1, int(float64(usual)**scale)) }

// baseline returns the path of a generator or baseline, or skips the benchmark.
func baseline(b *testing.B, name string) string { return testenv.Shared(b, "bench/"+name) }

// An outcome is what one run of a program took and printed.
type outcome struct {
	elapsed time.Duration
	peakMB  float64
	stdout  string
}

// run times a command that must succeed. GNU time reads its peak memory, since a
// direct child of this process would inherit this process's figure.
func run(b *testing.B, command string, args ...string) outcome {
	b.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(testenv.Tool(b, "time"), append([]string{"-f", "\n%M", command}, args...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	require.NoError(b, cmd.Run(), "%s: %s", command, &stderr)
	elapsed := time.Since(start)
	words := strings.Fields(stderr.String())
	peakKB, err := strconv.ParseFloat(words[len(words)-1], 64)
	require.NoError(b, err)
	return outcome{elapsed: elapsed, peakMB: peakKB / 1024, stdout: stdout.String()}
}
