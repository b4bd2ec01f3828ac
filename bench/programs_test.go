package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/retina/retinatest"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/ripe/ripetest"
)

// BenchmarkEveryProgram times each program once on a tiny input: 900 replies, 1,000
// FIEs, 100 traces, 160 prefixes. Those with tables start and stop their own engine,
// as they do for a user.
func BenchmarkEveryProgram(b *testing.B) {
	source := newIrisRig(b, startEngine(b), iristest.Link{}, iristest.Agents(1, iristest.Generated{Seed: *seed, Prefixes: scaled(10)}))
	stream := retinatest.NewServer(retinatest.Script{retinatest.Send(retinatest.Generate(uint64(*seed), scaled(1000))...)})
	defer stream.Close()
	originated, pfx2as := map[uint32][]string{}, new(strings.Builder)
	for i := range scaled(160) {
		asn, network := ripe.Tier1()[i%16], fmt.Sprintf("%d.%d.%d.0", 11+i>>16, i>>8&255, i&255)
		originated[asn] = append(originated[asn], network+"/24")
		fmt.Fprintf(pfx2as, "%s\t24\t%d\n", network, asn)
	}
	stat := ripetest.NewServer(ripetest.Options{Prefixes: originated})
	defer stat.Close()
	b.Setenv("MPAT_RIPE_STAT_ENDPOINT", stat.URL)
	b.Setenv("MPAT_DATA_DIR", b.TempDir())

	dir, traces := b.TempDir(), wartsFiles(b, 1, scaled(100))[0]
	require.NoError(b, os.WriteFile(filepath.Join(dir, "20260601.pfx2as"), []byte(pfx2as.String()), 0o600))
	require.NoError(b, os.WriteFile(filepath.Join(dir, "list.csv"), []byte("name,asn\nmon0-nl,174\n"), 0o600))
	expand := strings.NewReplacer("DIR", dir, "TRACES", traces, "STREAM", stream.URL, "UUID", source.id.String()).Replace
	for b.Loop() {
		for _, line := range []string{
			"quickstart", "custom-pipeline", "list-measurements", "fetch-iris-results results --measurement UUID", "compute-fies results fies",
			"fetch-retina-fies live --endpoint STREAM", "fetch-ripe-prefixes tier1 --tier1 --date 2026-06-01",
			"load-prefixes prefixes DIR/20260601.pfx2as", "load-traces traces TRACES",
			"as-paths traces paths --prefixes prefixes", "as-links paths aslinks", "traces-to-atlas results DIR/exported",
			"links fies links --prefixes prefixes", "route-scores fies scores", "diff-fies fies live diff", "route-changes fies changes --every 1h",
			"graph fies 0.0.0.0/0", "sql SELECT(1)", "tables",
			"ark-monitors DIR/list.csv DIR/monitors.csv", "ark-fake-ips DIR/monitors.csv DIR/20260601.pfx2as DIR/fake.csv",
			"ark-to-atlas TRACES DIR/fake.csv probe_data DIR/atlas", "ark-bin DIR/atlas DIR/bins",
		} {
			words := strings.Fields(line)
			for i, word := range words {
				words[i] = expand(word)
			}
			b.ReportMetric(run(b, testenv.Build(b, words[0]), words[1:]...).elapsed.Seconds(), words[0]+"-s")
		}
		b.ReportMetric(pushBins(b, testenv.Build(b, "ark-to-kafka"), filepath.Join(dir, "bins")).elapsed.Seconds(), "ark-to-kafka-s")
		b.ReportMetric(0, "ns/op")
	}
}
