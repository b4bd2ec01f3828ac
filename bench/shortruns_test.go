package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/retina/retinatest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
	"github.com/mpat-go/mpat/store/storetest"
)

// BenchmarkShortRuns starts the embedded engine 300 times, adds to one table and stops it.
// It compares the first tenth of the runs with the last, and reports the most parts that
// were ever on the disk, and the disk use at the end.
func BenchmarkShortRuns(b *testing.B) {
	require.NoError(b, local.Install(b.Context(), os.Stderr))
	newPartition := func(rowsPerPart int) func(*testing.B, *store.Store, int) {
		return func(b *testing.B, db *store.Store, run int) {
			storetest.Exec(b, db, `CREATE TABLE IF NOT EXISTS t (measurement UInt16, destination IPv6, ttl UInt8, reply IPv6, rtt UInt16)
				ENGINE = MergeTree PARTITION BY measurement ORDER BY (destination, ttl)`,
				fmt.Sprintf(`INSERT INTO t SELECT %d, toIPv4(toUInt32(intDiv(number, 16))), number %% 16, toIPv4(toUInt32(intDiv(number, 999))), number %% 997
				FROM numbers(40 * %d) SETTINGS max_block_size = %[2]d, min_insert_block_size_rows = 1, max_insert_threads = 1`, run, rowsPerPart))
		}
	}
	b.Run("OnePartition", func(b *testing.B) {
		shortRuns(b, func(b *testing.B, db *store.Store, run int) {
			fies := mpat.Items(retinatest.Generate(uint64(run), 1000)...)
			_, err := mpat.From(fies).Run(b.Context(), fie.Codec.Sink(db, store.Destination{Table: "t", Policy: store.Append}))
			require.NoError(b, err)
		})
	})
	b.Run("NewSmallPartitions", func(b *testing.B) { shortRuns(b, newPartition(100)) })
	b.Run("NewLargePartitions", func(b *testing.B) { shortRuns(b, newPartition(30_000)) })
}

func shortRuns(b *testing.B, add func(b *testing.B, db *store.Store, run int)) {
	for b.Loop() {
		var (
			dir                   = b.TempDir()
			starts, stops, wholes []time.Duration
			mostParts             int
		)
		for run := range scaled(300) {
			began := time.Now()
			db, err := local.Open(b.Context(), dir, store.Options{})
			require.NoError(b, err)
			starts = append(starts, time.Since(began))
			add(b, db, run)
			closing := time.Now()
			require.NoError(b, db.Close())
			stops, wholes = append(stops, time.Since(closing)), append(wholes, time.Since(began))
			parts, err := filepath.Glob(filepath.Join(dir, "data/store/*/*/*_*_*_*"))
			require.NoError(b, err)
			mostParts = max(mostParts, len(parts))
		}
		tenth := max(1, len(wholes)/10)
		for name, times := range map[string][]time.Duration{"start": starts, "stop": stops, "run": wholes} {
			b.ReportMetric(meanSeconds(times[:tenth]), "first-"+name+"-s")
			b.ReportMetric(meanSeconds(times[len(times)-tenth:]), "last-"+name+"-s")
		}
		b.ReportMetric(slices.Max(stops).Seconds(), "longest-stop-s")
		b.ReportMetric(float64(mostParts), "most-parts")
		b.ReportMetric(float64(bytesIn(b, dir))/1e6, "disk-MB")
		b.ReportMetric(0, "ns/op")
	}
}

func meanSeconds(times []time.Duration) (mean float64) {
	for _, t := range times {
		mean += t.Seconds() / float64(len(times))
	}
	return mean
}

func bytesIn(b *testing.B, dir string) (total int64) {
	require.NoError(b, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return err
	}))
	return total
}
