package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/ripe/atlasapi/atlastest"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store/storetest"
)

// BenchmarkFetchAtlas times the fetch of a measurement from the fake, an append that
// finds nothing new, and load-traces on a plain file of the same results. Large is two
// days of a mesh of 595 probes, and sparse is a year of one probe in daily windows.
func BenchmarkFetchAtlas(b *testing.B) {
	fetch, load, e := testenv.Build(b, "fetch-atlas-results"), testenv.Build(b, "load-traces"), startEngine(b)
	start := time.Date(2025, 6, 1, 0, 0, 0, 0, time.UTC)
	for _, size := range []struct {
		name, window string
		m            atlastest.Measurement
	}{
		{"small", "0", atlastest.Measurement{Stop: start.Add(time.Hour), Probes: 25}},
		{"large", "0", atlastest.Measurement{Stop: start.Add(48 * time.Hour), Probes: scaled(595)}},
		{"sparse", "24h", atlastest.Measurement{Stop: start.AddDate(0, 0, scaled(365)), Probes: 1, Interval: 6 * time.Hour}},
	} {
		b.Run(size.name, func(b *testing.B) {
			size.m.ID, size.m.Start = 1, start
			results, file := size.m.Generate(uint64(*seed)), b.TempDir()+"/results.json"
			_, err := mpat.From(mpat.Items(results...)).Run(b.Context(), atlas.NewFile(file))
			require.NoError(b, err)
			server := atlastest.NewServer(atlastest.Options{Measurements: []atlastest.Measurement{size.m}})
			defer server.Close()
			server.Add(results...)
			b.Setenv("MPAT_ATLAS_ENDPOINT", server.URL)
			b.Setenv("ATLAS_API_KEY", "")
			for b.Loop() {
				args := []string{"fetched", "--measurement=1", "--policy=append", "--window", size.window}
				first, again, loaded := run(b, fetch, args...), run(b, fetch, args...), run(b, load, "loaded", file)
				require.Equal(b, storetest.Rows(b, e.db, signatureSQL+"loaded"), storetest.Rows(b, e.db, signatureSQL+"fetched"))
				require.NoError(b, e.db.Drop(b.Context(), "fetched"))
				require.NoError(b, e.db.Drop(b.Context(), "loaded"))
				b.ReportMetric(float64(len(results)), "results")
				b.ReportMetric(first.elapsed.Seconds(), "fetch-s")
				b.ReportMetric(again.elapsed.Seconds(), "again-s")
				b.ReportMetric(loaded.elapsed.Seconds(), "load-traces-s")
				b.ReportMetric(max(first.peakMB, again.peakMB), "peak-MB")
				b.ReportMetric(0, "ns/op")
			}
		})
	}
}

// BenchmarkFetchAtlasLatency fetches 50 one-off measurements of 100 probes from a fake
// that takes 100 ms to begin each answer.
func BenchmarkFetchAtlasLatency(b *testing.B) {
	program := testenv.Build(b, "fetch-atlas-results")
	startEngine(b)
	start := time.Date(2025, 6, 1, 0, 0, 0, 0, time.UTC)
	options, args := atlastest.Options{Latency: 100 * time.Millisecond}, []string{"fetched", "--policy=replace"}
	for i := range scaled(50) {
		options.Measurements = append(options.Measurements, atlastest.Measurement{ID: i + 1, Start: start, Stop: start.Add(time.Hour), Probes: 100, OneOff: true})
		args = append(args, fmt.Sprint("--measurement=", i+1))
	}
	server := atlastest.NewServer(options)
	defer server.Close()
	for _, m := range options.Measurements {
		server.Add(m.Generate(uint64(*seed))...)
	}
	b.Setenv("MPAT_ATLAS_ENDPOINT", server.URL)
	b.Setenv("ATLAS_API_KEY", "")
	for b.Loop() {
		for _, workers := range []int{1, 4} {
			b.ReportMetric(run(b, program, append(args, fmt.Sprint("--workers=", workers))...).elapsed.Seconds(), fmt.Sprint(workers, "-workers-s"))
		}
		b.ReportMetric(0, "ns/op")
	}
}

// BenchmarkTracesToAtlas times the export of Iris results: 900 replies, and about 5 million
// in each layout, in a table whose sorting key is of no use, and as 100 measurements.
func BenchmarkTracesToAtlas(b *testing.B) {
	program, e := testenv.Build(b, "traces-to-atlas"), startEngine(b)
	e.baseline(b, "source", e.qualified("full"), fmt.Sprint(scaled(55_000)), fmt.Sprint(*seed))
	const lite = "capture_timestamp, probe_protocol, probe_src_addr, probe_dst_addr, probe_src_port, probe_dst_port, probe_ttl, reply_src_addr, rtt"
	storetest.Exec(b, e.db,
		schema.ResultsLite().DDL("lite"), "INSERT INTO lite ("+lite+") SELECT "+lite+" FROM full",
		schema.ResultsLite().DDL("small"), "INSERT INTO small ("+lite+") SELECT "+lite+" FROM full LIMIT 900",
		"CREATE TABLE unsorted ENGINE = MergeTree ORDER BY capture_timestamp AS SELECT * FROM full", schema.ResultsLite().DDL("study"))
	for i := range 100 {
		storetest.Exec(b, e.db, fmt.Sprintf("INSERT INTO study (%s, measurement_id) SELECT %[1]s, '00000000-0000-4000-8000-%012[2]d' FROM lite LIMIT %[3]d", lite, i, scaled(46_000)))
	}
	e.awaitMerges(b)
	for table := range strings.FieldsSeq("small lite full unsorted study") {
		b.Run(table, func(b *testing.B) {
			for b.Loop() {
				var result outcome
				b.ReportMetric(enginePeakMB(b, func() { result = run(b, program, table, b.TempDir()) }), "engine-MB")
				b.ReportMetric(result.elapsed.Seconds(), "seconds")
				b.ReportMetric(float64(e.count(b, table))/result.elapsed.Seconds(), "replies/s")
				b.ReportMetric(result.peakMB, "peak-MB")
				b.ReportMetric(0, "ns/op")
			}
		})
	}
}
