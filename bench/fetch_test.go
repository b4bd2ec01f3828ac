package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// An irisRig is a fake Iris with one measurement, on the engine that is also the destination.
type irisRig struct {
	engine
	server    *iristest.Server
	client    *iris.Client
	id        uuid.UUID
	rows      int64
	signature []string
}

// signatureSQL is the same for two tables only if they hold the same rows.
const signatureSQL = "SELECT count(), sum(cityHash64(capture_timestamp, probe_src_addr, probe_dst_addr, probe_ttl, reply_src_addr, rtt)) FROM "

func newIrisRig(b *testing.B, e engine, link iristest.Link, agents []iristest.Agent) irisRig {
	server, err := iristest.Start(b.Context(), e.url, iristest.Options{Link: link})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, server.Close()) })
	r := irisRig{engine: e, server: server}
	r.id, err = server.Add(b.Context(), iristest.Measurement{Agents: agents})
	require.NoError(b, err)
	r.client, err = iris.NewClient(server.Account(iristest.Ordinary))
	require.NoError(b, err)
	for _, variable := range server.Env(iristest.Ordinary) {
		name, value, _ := strings.Cut(variable, "=")
		b.Setenv(name, value)
	}
	// The source keeps the parts that it has, and does no work of its own while a fetch is timed.
	for _, table := range storetest.Rows(b, server.Store(), "SELECT name FROM system.tables WHERE database = currentDatabase()") {
		storetest.Exec(b, server.Store(), "SYSTEM STOP MERGES "+table)
	}
	sources := fmt.Sprintf("merge(%s, '^results__')", server.Store().Database())
	r.rows, r.signature = e.count(b, sources), storetest.Rows(b, e.db, signatureSQL+sources)
	return r
}

// verify checks the fetched table and drops it, so that its merges slow nothing else.
func (r irisRig) verify(b *testing.B) {
	require.Equal(b, r.signature, storetest.Rows(b, r.db, signatureSQL+"fetched"))
	require.NoError(b, r.db.Drop(b.Context(), "fetched"))
}

func (r irisRig) runProgram(b *testing.B, program string, flags ...string) outcome {
	defer r.verify(b)
	return run(b, program, append(flags, "fetched", "--measurement", r.id.String())...)
}

func (r irisRig) callFetch(b *testing.B, options iris.FetchOptions) (seconds float64) {
	defer r.verify(b)
	stats, err := r.client.Fetch(b.Context(), r.db, iris.ByMeasurement(r.id), store.Destination{Table: "fetched"}, options)
	require.NoError(b, err)
	return stats.Elapsed.Seconds()
}

// BenchmarkFetch reports how many times as fast as the baseline the program and
// the package are, at the median of three runs. The baseline copies only the lite columns, for which the
// floor is 8 and the aim 12, in under 300 MB.
func BenchmarkFetch(b *testing.B) {
	program, e := testenv.Build(b, "fetch-iris-results"), startEngine(b)
	e.makeSource(b, "source")
	r := newIrisRig(b, e, iristest.Link{}, []iristest.Agent{{Data: iristest.Existing(e.db.Database(), "source")}})
	native, nativeDSN := r, startNativeEngine(b)
	native.db = storetest.Connect(b, nativeDSN, store.Options{})
	for b.Loop() {
		base := e.baseline(b, "fetch", e.qualified("source"), e.qualified("paged"))
		require.NoError(b, e.db.Drop(b.Context(), "paged"))
		b.ReportMetric(base, "baseline-seconds")
		for layout, full := range map[string]bool{"lite": false, "full": true} {
			options := iris.FetchOptions{Full: full}
			for _, way := range []struct {
				name, dsn string
				rig       irisRig
			}{{layout, "", r}, {layout + "-native", nativeDSN, native}} {
				b.Setenv("MPAT_CLICKHOUSE", way.dsn)
				var peakMB float64
				b.ReportMetric(base/middleOfThree(func() float64 {
					result := way.rig.runProgram(b, program, fmt.Sprint("--lite=", !full))
					peakMB = max(peakMB, result.peakMB)
					return result.elapsed.Seconds()
				}), way.name+"-program-x")
				b.ReportMetric(peakMB, way.name+"-peak-MB")
				b.ReportMetric(base/middleOfThree(func() float64 { return way.rig.callFetch(b, options) }), way.name+"-Fetch-x")
			}
			start := time.Now()
			drainSource(b, r.client.Results(iris.ByMeasurement(r.id), options))
			b.ReportMetric(base/time.Since(start).Seconds(), layout+"-Results-x")
		}
		b.ReportMetric(0, "ns/op")
	}
}

// BenchmarkFetchLink fetches with more and more workers through a link with a round
// trip of 100 ms and 200 Mbit/s, of which one connection gets 40.
func BenchmarkFetchLink(b *testing.B) {
	program := testenv.Build(b, "fetch-iris-results")
	link := iristest.Link{Latency: 100 * time.Millisecond, Bandwidth: 25e6, ConnectionBandwidth: 5e6}
	r := newIrisRig(b, startEngine(b), link, iristest.Agents(2, iristest.Generated{Seed: *seed, Prefixes: scaled(110_000)}))
	for _, workers := range []int{1, 2, 4, 6, 8, 12} {
		b.Run(fmt.Sprint("workers=", workers), func(b *testing.B) {
			for b.Loop() {
				r.report(b, r.runProgram(b, program, fmt.Sprint("--workers=", workers)))
			}
		})
	}
}

func (r irisRig) report(b *testing.B, result outcome) {
	b.ReportMetric(float64(r.rows), "rows")
	b.ReportMetric(result.elapsed.Seconds(), "seconds")
	b.ReportMetric(float64(r.rows)/result.elapsed.Seconds(), "rows/s")
	b.ReportMetric(result.peakMB, "peak-MB")
	b.ReportMetric(0, "ns/op")
}
