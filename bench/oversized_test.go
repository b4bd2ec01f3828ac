package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// BenchmarkOversizedPrefix computes the FIEs of 30 million replies in traces of 15 hops from 10,000 sources.
// The traces go to one address, as those to a root server do, and for comparison to 100,000 prefixes.
func BenchmarkOversizedPrefix(b *testing.B) {
	e, traces := startEngine(b), scaled(2_000_000)
	for name, prefixes := range map[string]int{"one-address": 1, "many-prefixes": 100_000} {
		b.Run(name, func(b *testing.B) {
			storetest.Exec(b, e.db, "DROP TABLE IF EXISTS traces SYNC", schema.Traces().DDL("traces"), fmt.Sprintf(`INSERT INTO traces
				(trace_id, probe_protocol, probe_src_addr, probe_dst_addr, probe_ttl, reply_src_addr, capture_timestamp, rtt, agent_name)
				WITH intDiv(number, 15) AS trace, cityHash64(trace, %d) %% 10000 AS source, number %% 15 + 1 AS ttl
				SELECT trace, 17, toIPv4(toUInt32(0x05000000 + source)), toIPv4(toUInt32(0x20000004 + 256 * (trace %% %d))), ttl,
					toIPv4(toUInt32(0x40000000 + cityHash64(source, ttl) %% 1000000)), 1780000000 + intDiv(trace, 20), cityHash64(number) %% 3000, toString(source)
				FROM numbers(%d)`, *seed, prefixes, 15*traces))
			e.awaitMerges(b)
			for b.Loop() {
				start, planned := time.Now(), time.Duration(0)
				steps := map[int64]bool{}
				ctx := mpat.WithProgress(b.Context(), mpat.ProgressOptions{Interval: 50 * time.Millisecond, Report: func(p mpat.Progress) {
					if steps[p.Read] = true; planned == 0 && p.Total > 0 {
						planned = time.Since(start)
					}
				}})
				b.ReportMetric(enginePeakMB(b, func() {
					stats, err := fie.Compute(ctx, e.db, "traces", store.Destination{Table: "fies", Policy: store.Replace}, fie.Options{})
					require.NoError(b, err)
					require.EqualValues(b, 14*traces, stats.Written)
					b.ReportMetric(stats.Elapsed.Seconds(), "seconds")
				}), "engine-peak-MB")
				b.ReportMetric(planned.Seconds(), "planning-seconds")
				b.ReportMetric(float64(len(steps)), "progress-steps")
				b.ReportMetric(0, "ns/op")
			}
		})
	}
}
