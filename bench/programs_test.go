package bench

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/ark/archive"
	"github.com/mpat-go/mpat/ark/archive/archivetest"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/retina/retinatest"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/ripe/ripetest"
	"github.com/mpat-go/mpat/store/local"
)

// BenchmarkEveryProgram times each program once on a tiny input: 900 replies, 1,000
// FIEs, 100 traces, 160 prefixes, an exchange, 3,000 locations. Those with tables start and stop their own engine,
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
	caida := archivetest.NewServer(archivetest.Options{})
	defer caida.Close()
	for i := range scaled(1) {
		caida.Add(archivetest.Generate(archive.Team, fmt.Sprintf("mon%d-nl", i), time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), 100))
	}
	b.Setenv("MPAT_ARK_ENDPOINT", caida.URL)

	dir, traces := b.TempDir(), wartsFiles(b, 1, scaled(100))[0]
	require.NoError(b, os.WriteFile(filepath.Join(dir, "20260601.pfx2as"), []byte(pfx2as.String()), 0o600))
	require.NoError(b, os.WriteFile(filepath.Join(dir, "list.csv"), []byte("name,asn\nmon0-nl,174\n"), 0o600))
	writePeeringDB(b, filepath.Join(dir, "peeringdb.json"), scaled(1))
	writeLocations(b, filepath.Join(dir, "city.mmdb"), scaled(3000))
	expand := strings.NewReplacer("DIR", dir, "TRACES", traces, "STREAM", stream.URL, "UUID", source.id.String()).Replace
	for b.Loop() {
		for _, line := range []string{
			"quickstart", "custom-pipeline", "list-measurements", "fetch-iris-results results --measurement UUID", "compute-fies results fies",
			"fetch-retina-fies live --endpoint STREAM", "fetch-ripe-prefixes tier1 --tier1 --date 2026-06-01",
			"load-prefixes prefixes DIR/20260601.pfx2as", "load-traces traces TRACES",
			"load-exchanges exchanges DIR/peeringdb.json", "load-locations locations DIR/city.mmdb", "custom-analysis fies days",
			"fetch-ark-traces DIR/warts --from 2020-01-01 --to 2020-01-01",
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

// BenchmarkServe times serve until it prints its DSN, and then a tiny and a large
// answer through it, each beside the same query sent straight to the engine.
func BenchmarkServe(b *testing.B) {
	program, dir := testenv.Build(b, "serve"), b.TempDir()
	require.NoError(b, local.Install(b.Context(), os.Stderr))
	useDataDir(b, dir)
	for b.Loop() {
		serve := exec.Command(program)
		stdout, err := serve.StdoutPipe()
		require.NoError(b, err)
		start := time.Now()
		require.NoError(b, serve.Start())
		served, err := bufio.NewReader(stdout).ReadString('\n')
		require.NoError(b, err)
		b.ReportMetric(time.Since(start).Seconds(), "start-s")
		running, err := local.Start(b.Context(), dir)
		require.NoError(b, err)
		for way, dsn := range map[string]string{"served": strings.TrimSpace(served), "direct": running.DSN()} {
			for size, rows := range map[string]int{"tiny": 1, "large": scaled(20_000_000)} {
				query := fmt.Sprintf("SELECT number, cityHash64(number) FROM numbers(%d) FORMAT Native", rows)
				b.ReportMetric(medianOfThree(func() { download(b, dsn, query) }), size+"-"+way+"-s")
			}
		}
		require.NoError(b, errors.Join(running.Close(), serve.Process.Signal(os.Interrupt), serve.Wait()))
		b.ReportMetric(0, "ns/op")
	}
}

// download sends a query over HTTP, and discards the answer.
func download(b *testing.B, dsn, query string) {
	address, err := url.Parse(dsn)
	require.NoError(b, err)
	address.Path, address.RawQuery = "/", ""
	plain := http.Client{Transport: &http.Transport{DisableCompression: true}} // or gzip would be all that is timed
	defer plain.CloseIdleConnections()
	response, err := plain.Post(address.String(), "text/plain", strings.NewReader(query))
	require.NoError(b, err)
	_, err = io.Copy(io.Discard, response.Body)
	require.NoError(b, errors.Join(err, response.Body.Close()))
	require.Equal(b, http.StatusOK, response.StatusCode)
}
