package bench

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
	"github.com/mpat-go/mpat/store/storetest"
)

// BenchmarkGraph reports how many times as fast as compute-fies the graph of one prefix is. Each graph
// starts and stops the engine, as it does for a user. At -scale 11, which gives about 150 million FIEs, the
// floor is 50 and the aim 200. It then merges the table into one data part, as a server does in time.
func BenchmarkGraph(b *testing.B) {
	compute, graph := testenv.Build(b, "compute-fies"), testenv.Build(b, "graph")
	require.NoError(b, local.Install(b.Context(), os.Stderr))
	dir := b.TempDir()
	useDataDir(b, dir)
	withEngine := func(job func(engine)) {
		running, err := local.Start(b.Context(), dir)
		require.NoError(b, err)
		db, err := store.Open(b.Context(), running.DSN(), store.Options{})
		require.NoError(b, err)
		job(engine{url: running.DSN(), db: db})
		require.NoError(b, db.Close())
		require.NoError(b, running.Close())
	}
	for b.Loop() {
		var (
			computing float64
			addresses []string
		)
		withEngine(func(e engine) {
			e.makeSource(b, "replies")
			e.awaitMerges(b)
			computing = run(b, compute, "replies", "fies", "--policy", "replace").elapsed.Seconds()
			storetest.Exec(b, e.db, "DROP TABLE replies SYNC")
			addresses = storetest.Rows(b, e.db, "SELECT destination_address FROM fies ORDER BY cityHash64(sequence_number, "+strconv.Itoa(*seed)+") LIMIT 3")
			b.ReportMetric(float64(e.count(b, "fies")), "FIEs")
			e.awaitMerges(b)
		})
		draw := func(state string) {
			next := 0
			seconds := middleOfThree(func() float64 {
				drawn := run(b, graph, "fies", addresses[next])
				require.Contains(b, drawn.stdout, "->")
				next++
				return drawn.elapsed.Seconds()
			})
			b.ReportMetric(seconds, state+"-seconds")
			b.ReportMetric(computing/seconds, state+"-x")
		}
		draw("graph")
		withEngine(func(e engine) {
			draw("engine-up")
			storetest.Exec(b, e.db, "OPTIMIZE TABLE fies FINAL")
		})
		draw("merged")
		b.ReportMetric(computing, "compute-seconds")
		b.ReportMetric(0, "ns/op")
	}
}
