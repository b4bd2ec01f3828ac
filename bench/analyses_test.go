package bench

import (
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// BenchmarkAnalyses reports each program's time as a multiple of the time that
// computing its input took. The limit is 1 for links and route scores and 2 for
// the diff, with the engine under 2,500 MB. The multiples should not grow with -scale.
func BenchmarkAnalyses(b *testing.B) {
	links, scores, diff := testenv.Build(b, "links"), testenv.Build(b, "route-scores"), testenv.Build(b, "diff-fies")
	e := startEngine(b)
	compute := func(table string) float64 {
		e.awaitMerges(b)
		stats, err := fie.Compute(b.Context(), e.db, "replies", store.Destination{Table: table, Policy: store.Replace}, fie.Options{})
		require.NoError(b, err)
		return stats.Elapsed.Seconds()
	}
	e.baseline(b, "source", e.qualified("replies"), strconv.Itoa(scaled(220_000)), strconv.Itoa(*seed+1))
	compute("unrelated")
	e.makeSource(b, "replies")
	computing := compute("fies")
	// In the later table, one next hop in twenty is another, and one prefix in twenty is not probed.
	storetest.Exec(b, e.db, "DROP TABLE replies SYNC", "CREATE TABLE later AS fies", `INSERT INTO later
		SELECT * REPLACE (if(cityHash64(far_reply_address) % 20 = 0, toIPv6(toIPv4(toUInt32(toUInt128(far_reply_address) + 1))), far_reply_address) AS far_reply_address)
		FROM fies WHERE cityHash64(IPv6CIDRToRange(destination_address, 120).1) % 20 > 0`,
		schema.RIPEPrefixes().DDL("prefixes"), `INSERT INTO prefixes (asn, network, prefix_len, query_time)
		SELECT cityHash64(number) % 70000, toIPv6(toIPv4(toUInt32(number * 4096))), 20 + number % 5, 1780300000 FROM numbers(900000)`)
	for b.Loop() {
		var peakMB float64
		for _, job := range [][]string{
			{"links", links, "fies"}, {"links-filter", links, "fies", "--filter"}, {"links-prefixes", links, "fies", "--prefixes", "prefixes"},
			{"scores", scores, "fies"}, {"forwarding", scores, "fies", "--forwarding-table"},
			{"diff", diff, "fies", "later"}, {"diff-unrelated", diff, "fies", "unrelated"},
		} {
			e.awaitMerges(b)
			peakMB = max(peakMB, enginePeakMB(b, func() {
				b.ReportMetric(run(b, job[1], append(job[2:], "answer")...).elapsed.Seconds()/computing, job[0]+"-x")
			}))
			require.Positive(b, e.count(b, "answer"))
			storetest.Exec(b, e.db, "DROP TABLE answer SYNC")
		}
		b.ReportMetric(computing, "compute-seconds")
		b.ReportMetric(float64(e.count(b, "fies")), "FIEs")
		b.ReportMetric(peakMB, "engine-peak-MB")
		b.ReportMetric(0, "ns/op")
	}
}

// BenchmarkRouteChanges reports the program's time on ten measurements as a multiple of
// the time that computing their FIEs took. The limit is 2, with the engine under 2,500 MB.
// In the skewed study the paths are short, and one first-hop router has about a third of the FIEs.
func BenchmarkRouteChanges(b *testing.B) {
	program, e := testenv.Build(b, "route-changes"), startEngine(b)
	for _, study := range []struct {
		name     string
		prefixes int
		replies  string // of one day
	}{
		{"even", 22_000, "SELECT * FROM one_day"},
		{"skewed", 100_000, "SELECT * REPLACE (if(probe_ttl = 5, toIPv6('10.0.0.1'), reply_src_addr) AS reply_src_addr) FROM one_day WHERE probe_ttl BETWEEN 5 AND 8"},
	} {
		b.Run(study.name, func(b *testing.B) {
			e.baseline(b, "source", e.qualified("one_day"), strconv.Itoa(scaled(study.prefixes)), strconv.Itoa(*seed))
			// Each day one later router in fifty is another, and each prefix has one of five agents.
			storetest.Exec(b, e.db, "CREATE OR REPLACE TABLE replies AS one_day", `ALTER TABLE replies ADD COLUMN agent_name LowCardinality(String),
				ADD COLUMN platform LowCardinality(String), ADD COLUMN measurement_id LowCardinality(String)`,
				`INSERT INTO replies SELECT * REPLACE (capture_timestamp + day * 86400 AS capture_timestamp,
					if(probe_ttl > 5 AND cityHash64(reply_src_addr, day) % 50 = 0, toIPv6(toIPv4(toUInt32(cityHash64(day, reply_src_addr)))), reply_src_addr) AS reply_src_addr),
					concat('iris-europe-west', toString(cityHash64(IPv6CIDRToRange(probe_dst_addr, 120).1) % 5)), 'iris', toString(reinterpretAsUUID(MD5(toString(day))))
				FROM (`+study.replies+`) ARRAY JOIN range(10) AS day`)
			e.awaitMerges(b)
			computed, err := fie.Compute(b.Context(), e.db, "replies", store.Destination{Table: "fies", Policy: store.Replace}, fie.Options{})
			require.NoError(b, err)
			busiest, err := strconv.ParseFloat(storetest.Rows(b, e.db, "SELECT count() AS n FROM fies GROUP BY near_reply_address ORDER BY n DESC LIMIT 1")[0], 64)
			require.NoError(b, err)
			for b.Loop() {
				var peakMB float64
				for unit, flags := range map[string][]string{"measurements-x": nil, "pooled-x": {"--pool-agents"}, "every-x": {"--every", "24h"}} {
					e.awaitMerges(b)
					peakMB = max(peakMB, enginePeakMB(b, func() {
						b.ReportMetric(run(b, program, append(flags, "fies", "answer")...).elapsed.Seconds()/computed.Elapsed.Seconds(), unit)
					}))
					require.Positive(b, e.count(b, "answer"))
					storetest.Exec(b, e.db, "DROP TABLE answer SYNC")
				}
				b.ReportMetric(computed.Elapsed.Seconds(), "compute-seconds")
				b.ReportMetric(float64(computed.Written), "FIEs")
				b.ReportMetric(busiest/float64(computed.Written), "busiest-router-share")
				b.ReportMetric(peakMB, "engine-peak-MB")
				b.ReportMetric(0, "ns/op")
			}
		})
	}
}

// BenchmarkExport writes a million FIEs in each format.
func BenchmarkExport(b *testing.B) {
	program, e := testenv.Build(b, "sql"), startEngine(b)
	e.baseline(b, "source", e.qualified("replies"), strconv.Itoa(scaled(14_400)), strconv.Itoa(*seed))
	stats, err := fie.Compute(b.Context(), e.db, "replies", store.Destination{Table: "fies"}, fie.Options{})
	require.NoError(b, err)
	for b.Loop() {
		for _, suffix := range []string{"csv", "jsonl", "parquet"} {
			result := run(b, program, "SELECT * FROM fies", "-o", filepath.Join(b.TempDir(), "fies."+suffix))
			b.ReportMetric(float64(stats.Written)/result.elapsed.Seconds(), suffix+"-rows/s")
			b.ReportMetric(result.peakMB, suffix+"-MB")
		}
		b.ReportMetric(0, "ns/op")
	}
}
