package bench

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/retina"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// A retinaRig is a generated stream on loopback, an engine and the program.
type retinaRig struct {
	engine
	lines   int
	stream  string // its URL; add /N for the lines N times over, the sequence starting again each time
	program string
}

func newRetinaRig(b *testing.B) retinaRig {
	r := retinaRig{lines: scaled(1_000_000), program: testenv.Build(b, "fetch-retina-fies")}
	file, err := os.Create(filepath.Join(b.TempDir(), "stream"))
	require.NoError(b, err)
	generate := exec.Command(baseline(b, "make-retina"), strconv.Itoa(r.lines), strconv.Itoa(*seed))
	generate.Stdout = file
	require.NoError(b, errors.Join(generate.Run(), file.Close()))
	stream, err := os.ReadFile(file.Name())
	require.NoError(b, errors.Join(err, os.Remove(file.Name())))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		times, _ := strconv.Atoi(filepath.Base(request.URL.Path))
		w.Header().Set("Content-Type", "application/x-ndjson")
		for range times {
			_, _ = w.Write(stream) // the count of rows shows a failure
		}
	}))
	b.Cleanup(server.Close)

	r.engine, r.stream = startEngine(b), server.URL
	return r
}

// check counts the rows and drops the table, so that its merges do not slow the next run.
func (r retinaRig) check(b *testing.B, times int) {
	require.Equal(b, []string{strconv.Itoa(times * r.lines)}, storetest.Rows(b, r.db, "SELECT count() FROM fies"))
	storetest.Exec(b, r.db, "DROP TABLE fies SYNC")
}

func (r retinaRig) fetch(b *testing.B, times int) outcome {
	result := run(b, r.program, "fies", "--endpoint", fmt.Sprint(r.stream, "/", times))
	r.check(b, times)
	return result
}

// BenchmarkRetina loads a million lines with the baseline, the program, Fetch and a pipeline.
func BenchmarkRetina(b *testing.B) {
	plain := filepath.Join(b.TempDir(), "retina-baseline")
	build := exec.Command("go", "build", "-o", plain, baseline(b, "retina-baseline.go"))
	build.Dir = testenv.Root()
	out, err := build.CombinedOutput()
	require.NoError(b, err, "%s", out)
	r := newRetinaRig(b)
	client, err := retina.NewClient(retina.Options{Endpoint: r.stream + "/1"})
	require.NoError(b, err)

	dest := store.Destination{Table: "fies"}

	for b.Loop() {
		base := run(b, plain, r.url, r.stream+"/1", r.qualified("fies"))
		r.check(b, 1)
		program := r.fetch(b, 1)
		stats, err := client.Fetch(b.Context(), r.db, dest, nil)
		require.NoError(b, err)
		r.check(b, 1)
		piped, err := client.FIEs().Run(b.Context(), fie.Codec.Stream(r.db, dest))
		require.NoError(b, err)
		r.check(b, 1)

		b.ReportMetric(base.elapsed.Seconds(), "baseline-s")
		b.ReportMetric(program.elapsed.Seconds(), "program-s")
		b.ReportMetric(base.elapsed.Seconds()/program.elapsed.Seconds(), "program-x")
		b.ReportMetric(base.elapsed.Seconds()/stats.Elapsed.Seconds(), "package-x")
		b.ReportMetric(base.elapsed.Seconds()/piped.Elapsed.Seconds(), "pipeline-x")
		b.ReportMetric(program.peakMB, "program-MB")
	}
}

// BenchmarkRetinaGrowth runs the program on one, three and ten million lines.
func BenchmarkRetinaGrowth(b *testing.B) {
	r := newRetinaRig(b)
	for b.Loop() {
		for _, times := range []int{1, 3, 10} {
			result := r.fetch(b, times)
			b.ReportMetric(result.elapsed.Seconds(), fmt.Sprintf("%02dx-s", times))
			b.ReportMetric(result.peakMB, fmt.Sprintf("%02dx-MB", times))
		}
	}
}
