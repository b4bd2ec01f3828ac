package bench

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store/storetest"
)

// BenchmarkASPaths reports the time of as-paths, with a routing table of 900,000 prefixes and 80,000
// members of exchanges, as a multiple of that of compute-fies on the same replies. The limit is 1.5 and
// the aim 1, with the engine under 2,500 MB at -scale 10. Loading the look-ups takes the same time at any
// scale, so it is also reported alone, from a run on one reply.
func BenchmarkASPaths(b *testing.B) {
	compute, paths, links := testenv.Build(b, "compute-fies"), testenv.Build(b, "as-paths"), testenv.Build(b, "as-links")
	e := startEngine(b)
	e.makeSource(b, "replies")
	// Prefixes cover nearly all addresses, and one in a hundred has two origins. One replying address in fifty is at an exchange.
	storetest.Exec(b, e.db, schema.RIPEPrefixes().DDL("prefixes"), schema.Exchanges().DDL("exchanges"),
		`INSERT INTO prefixes (asn, network, prefix_len, query_time)
		SELECT 1 + cityHash64(intDiv(number, 12), origin) % 60000, toIPv6(toIPv4(toUInt32(number * 4096))), 20, 1780300000
		FROM numbers(900000) ARRAY JOIN range(1 + (number % 100 = 0)) AS origin`,
		`INSERT INTO exchanges (network, prefix_len, asn, exchange_id, name, query_time)
		SELECT address, 32, 1 + cityHash64(address) % 60000, cityHash64(address, 1) % 1000 AS id, concat('Exchange ', toString(id)), 1780300000 FROM (
			SELECT DISTINCT reply_src_addr AS address FROM replies WHERE cityHash64(reply_src_addr) % 50 = 0 LIMIT 40000
			UNION DISTINCT SELECT toIPv6(toIPv4(toUInt32(cityHash64(number)))) FROM numbers(40000))`,
		"CREATE TABLE one_reply AS replies", "INSERT INTO one_reply SELECT * FROM replies LIMIT 1")
	seconds := func(program string, args ...string) float64 {
		e.awaitMerges(b)
		return run(b, program, append(args, "--policy", "replace")...).elapsed.Seconds()
	}
	for b.Loop() {
		computing := seconds(compute, "replies", "fies")
		storetest.Exec(b, e.db, "DROP TABLE fies SYNC")
		b.ReportMetric(seconds(paths, "one_reply", "paths", "--prefixes", "prefixes", "--exchanges", "exchanges"), "look-up-seconds")
		b.ReportMetric(enginePeakMB(b, func() {
			b.ReportMetric(seconds(paths, "replies", "paths", "--prefixes", "prefixes", "--exchanges", "exchanges")/computing, "paths-x")
			b.ReportMetric(seconds(links, "paths", "links")/computing, "links-x")
		}), "engine-peak-MB")
		length, err := strconv.ParseFloat(storetest.Rows(b, e.db, "SELECT avg(length(asns)) FROM paths")[0], 64)
		require.NoError(b, err)
		require.Positive(b, e.count(b, "links"))
		b.ReportMetric(length, "ASes/path")
		b.ReportMetric(float64(e.count(b, "paths")), "paths")
		b.ReportMetric(computing, "compute-seconds")
		b.ReportMetric(0, "ns/op")
	}
}
