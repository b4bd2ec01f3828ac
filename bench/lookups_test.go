package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store/lookup"
	"github.com/mpat-go/mpat/store/storetest"
)

// BenchmarkLookups makes a look-up of 900,000 prefixes, for one day and for three weeks, and asks it
// about two million addresses. Each day, one prefix in a hundred is absent and one has another origin.
func BenchmarkLookups(b *testing.B) {
	for _, days := range []int{1, 21} {
		b.Run(fmt.Sprint(days, "-snapshots"), func(b *testing.B) {
			e := startEngine(b)
			storetest.Exec(b, e.db, schema.RIPEPrefixes().DDL("prefixes"),
				fmt.Sprintf(`INSERT INTO prefixes (asn, network, prefix_len, query_time) WITH number %% 900000 AS n, cityHash64(number) %% 100 AS luck
					SELECT 1 + cityHash64(n, luck = 0) %% 60000, toIPv6(toIPv4(toUInt32(n * 4096))), 20 + n %% 5, 1780300000 + 86400 * intDiv(number, 900000)
					FROM numbers(900000 * %d) WHERE luck != 1`, days),
				fmt.Sprintf(`CREATE TABLE replies ENGINE = Memory AS SELECT 'iris' AS platform, toString(number %% %d) AS measurement_id,
					toDateTime(1780300000 + 86400 * (number %% %[1]d)) AS capture_timestamp, toIPv6(toIPv4(toUInt32(cityHash64(number)))) AS address FROM numbers(2000000)`, days))
			for b.Loop() {
				b.ReportMetric(enginePeakMB(b, func() {
					began := time.Now()
					set, err := lookup.Open(b.Context(), e.db, lookup.Tables{Prefixes: "prefixes"}, lookup.Options{Study: lookup.Study{Table: "replies"}})
					require.NoError(b, err)
					b.ReportMetric(time.Since(began).Seconds(), "open-seconds")

					began = time.Now()
					var found uint64
					origins := set.At(set.MeasurementTime("platform", "measurement_id")).Origins("address")
					require.NoError(b, e.db.Conn().QueryRow(b.Context(), "SELECT countIf(notEmpty("+origins+")) FROM replies").Scan(&found))
					require.Positive(b, found)
					b.ReportMetric(2e6/time.Since(began).Seconds(), "addresses/s")
					require.NoError(b, set.Close(b.Context()))
				}), "engine-peak-MB")
				b.ReportMetric(0, "ns/op")
			}
		})
	}
}
