package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store/storetest"
)

// BenchmarkStudy runs the daily job, each program on an embedded engine that it starts and stops.
// A day is five measurements of two agents, and 9 million rows at the usual scale. After 10 and 20 days
// it reports one more day, of which the limit is 1.5 times the first, and a run with nothing new, 0.25.
func BenchmarkStudy(b *testing.B) {
	const perDay = 5
	fetch, compute, source := testenv.Build(b, "fetch-iris-results"), testenv.Build(b, "compute-fies"), startEngine(b)
	r := newIrisRig(b, source, iristest.Link{}, iristest.Agents(2, iristest.Generated{Seed: *seed, Prefixes: scaled(10_000)}))
	var agents []iristest.Agent
	for _, table := range storetest.Rows(b, r.server.Store(), "SELECT name FROM system.tables WHERE database = currentDatabase()") {
		agents = append(agents, iristest.Agent{Data: iristest.Existing(r.server.Store().Database(), table)})
	}
	first := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	for i := range 21 * perDay {
		_, err := r.server.Add(b.Context(), iristest.Measurement{Created: first.AddDate(0, 0, i/perDay).Add(time.Duration(i%perDay) * time.Hour), Agents: agents})
		require.NoError(b, err)
	}
	daily := func(days int, rows int64) float64 {
		fetched := run(b, fetch, "results", "--from", first.Format(time.DateOnly), "--to", first.AddDate(0, 0, days-1).Format(time.DateOnly), "--policy", "append")
		require.Equal(b, fmt.Sprint(rows), strings.Fields(fetched.stdout)[0])
		return (fetched.elapsed + run(b, compute, "results", "fies").elapsed).Seconds()
	}
	for b.Loop() {
		day := perDay * r.rows
		firstDay := middleOfThree(func() float64 {
			b.Setenv("MPAT_DATA_DIR", b.TempDir())
			return daily(1, day)
		})
		b.ReportMetric(firstDay, "first-day-seconds")
		for days := 2; days <= 21; days++ {
			if stored := days - 1; stored%10 == 0 {
				b.ReportMetric(middleOfThree(func() float64 { return daily(stored, 0) })/firstDay, fmt.Sprintf("nothing-new-after-%d-days-x", stored))
				b.ReportMetric(daily(days, day)/firstDay, fmt.Sprintf("one-more-after-%d-days-x", stored))
			} else {
				daily(days, day)
			}
		}
		b.ReportMetric(0, "ns/op")
	}
}
