package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/atlas"
)

// scriptBytesPerTrace is the size of the original script's output on these inputs.
const scriptBytesPerTrace = 133

// BenchmarkConvert times the ark-to-atlas program, and the package calls on the
// same files, against T. Each time is the median of three.
func BenchmarkConvert(b *testing.B) {
	program, traces := testenv.Build(b, "ark-to-atlas"), scaled(100_000)
	fakes := filepath.Join(b.TempDir(), "fake_ips.csv")
	require.NoError(b, ark.WriteFakeIPs(fakes, ark.FakeIPs{{Monitor: "mon0-nl", ASN: "1103"}}))
	for _, count := range []int{1, 200} {
		b.Run(fmt.Sprintf("files=%d", count), func(b *testing.B) {
			inputs, out := wartsFiles(b, count, traces/count), b.TempDir()
			var peakMB float64
			for b.Loop() {
				t := medianOfThree(func() { timeScamper(b, inputs) })
				report := func(unit string, job func()) { b.ReportMetric(medianOfThree(job)/t, unit) }
				b.ReportMetric(t, "T-seconds")
				report("program/T", func() {
					peakMB = max(peakMB, run(b, program, filepath.Dir(inputs[0]), fakes, "probe_data", out, "-f").peakMB)
				})
				report("Convert/T", func() {
					_, err := ark.Convert(b.Context(), inputs, out, ark.ConvertOptions{Force: true})
					require.NoError(b, err)
				})
				outputs, err := filepath.Glob(filepath.Join(out, "*"))
				require.NoError(b, err)
				report("Results/T", func() { drainSource(b, ark.Results(inputs, ark.ConvertOptions{})) })
				report("warts.Files/T", func() { drainSource(b, warts.Files(inputs...)) })
				report("atlas.Files/T", func() { drainSource(b, atlas.Files(outputs...)) })
				b.ReportMetric(sizeOfFiles(b, outputs)/float64(scriptBytesPerTrace*traces), "size/script")
			}
			b.ReportMetric(peakMB, "peak-MB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkConvertGrowth converts a file, and then ten copies of it joined.
func BenchmarkConvertGrowth(b *testing.B) {
	program, input := testenv.Build(b, "ark-to-atlas"), wartsFiles(b, 1, scaled(100_000))[0]
	content, err := os.ReadFile(input)
	require.NoError(b, err)
	tenfold, fakes := filepath.Join(b.TempDir(), filepath.Base(input)), filepath.Join(b.TempDir(), "fake_ips.csv")
	require.NoError(b, os.WriteFile(tenfold, slices.Repeat(content, 10), 0o600))
	require.NoError(b, ark.WriteFakeIPs(fakes, ark.FakeIPs{{Monitor: "mon0-nl", ASN: "1103"}}))
	for b.Loop() {
		small := run(b, program, input, fakes, "probe_data", b.TempDir())
		large := run(b, program, tenfold, fakes, "probe_data", b.TempDir())
		b.ReportMetric(large.elapsed.Seconds()/small.elapsed.Seconds(), "time-x")
		b.ReportMetric(small.peakMB, "peak-MB")
		b.ReportMetric(large.peakMB, "tenfold-peak-MB")
	}
	b.ReportMetric(0, "ns/op")
}

// wartsFiles generates team-probing files in one folder.
func wartsFiles(b *testing.B, count, tracesEach int) (paths []string) {
	folder := b.TempDir()
	for i := range count {
		made := run(b, baseline(b, "make-warts"), folder, fmt.Sprintf("mon%d-nl", i), strconv.Itoa(tracesEach), strconv.Itoa(*seed))
		paths = append(paths, strings.TrimSpace(made.stdout))
	}
	return paths
}

// timeScamper runs the baseline T. Scamper stops where two files are joined, so
// each gets its own process.
func timeScamper(b *testing.B, paths []string) {
	const script = `for file; do zcat "$file" | "$0" >/dev/null; done`
	run(b, "sh", append([]string{"-c", script, testenv.Tool(b, "sc_warts2json")}, paths...)...)
}

func medianOfThree(job func()) float64 {
	return middleOfThree(func() float64 {
		start := time.Now()
		job()
		return time.Since(start).Seconds()
	})
}

func drainSource[T any](b *testing.B, source mpat.Source[T]) {
	stats, err := mpat.From(source).Run(b.Context(), mpat.SinkFunc[T](func(context.Context, []T) error { return nil }))
	require.NoError(b, err)
	require.Positive(b, stats.Written)
}

func sizeOfFiles(b *testing.B, paths []string) (total float64) {
	for _, path := range paths {
		info, err := os.Stat(path)
		require.NoError(b, err)
		total += float64(info.Size())
	}
	return total
}
