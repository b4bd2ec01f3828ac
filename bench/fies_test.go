package bench

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// BenchmarkFIEs reports how many times as fast as the baseline the computation is:
// the program and the package at the median of three runs, then once each on a
// table of mp's and for every policy pair. The floor is 8 and the aim 14, with the engine under
// 2,500 MB. Until merges have ended, the floor is 6 and the aim 9. That is timed on the embedded
// engine, which leaves most merges to later runs, and with the merge settings of a stock server.
func BenchmarkFIEs(b *testing.B) {
	program, e := testenv.Build(b, "compute-fies"), startEngine(b)
	e.makeSource(b, "source")
	ofMp := schema.ResultsLite()
	ofMp.Columns[len(ofMp.Columns)-1].Materialized = "toIPv6(cutIPv6(probe_dst_addr, 8, 0))"
	ofMp.Columns = slices.DeleteFunc(ofMp.Columns, func(c schema.Column) bool { return c.Addable })
	storetest.Exec(b, e.db, ofMp.DDL("of_mp"), fmt.Sprintf("INSERT INTO of_mp SELECT %s FROM source", strings.Join(ofMp.Inserted(), ", ")))
	r := newIrisRig(b, e, iristest.Link{}, []iristest.Agent{{Data: iristest.Existing(e.db.Database(), "source")}})
	_, err := r.client.Fetch(b.Context(), e.db, iris.ByMeasurement(r.id), store.Destination{Table: "lite"}, iris.FetchOptions{})
	require.NoError(b, err)
	e.awaitMerges(b)
	compute := func(input string, options fie.Options) float64 {
		defer storetest.Exec(b, e.db, "DROP TABLE fies SYNC")
		stats, err := fie.Compute(b.Context(), e.db, input, store.Destination{Table: "fies"}, options)
		require.NoError(b, err)
		return stats.Elapsed.Seconds()
	}
	for b.Loop() {
		seconds := map[string]float64{}
		b.ReportMetric(enginePeakMB(b, func() {
			seconds["program"] = middleOfThree(func() float64 {
				defer storetest.Exec(b, e.db, "DROP TABLE fies SYNC")
				return run(b, program, "lite", "fies").elapsed.Seconds()
			})
			seconds["Compute"] = middleOfThree(func() float64 { return compute("lite", fie.Options{}) })
			seconds["table-of-mp"] = compute("of_mp", fie.Options{})
			for _, c := range []fie.Cardinality{fie.OneToOne, fie.ManyToOne, fie.OneToMany, fie.All} {
				for _, n := range []fie.Nullity{fie.BothSome, fie.FarNone, fie.Any} {
					if options := (fie.Options{Cardinality: c, Nullity: n}); options.Validate() == nil {
						seconds[fmt.Sprint(c, "+", n)] = compute("lite", options)
					}
				}
			}
			start := time.Now()
			run(b, program, "lite", "fies")
			computing := time.Since(start)
			seconds["until-merged"] = (computing + e.awaitMerges(b)).Seconds()
			b.ReportMetric(float64(e.parts(b, "fies")), "parts")
			storetest.Exec(b, e.db, "ALTER TABLE fies MODIFY SETTING "+stockMerges)
			seconds["until-merged-as-stock"] = (computing + e.awaitMerges(b)).Seconds()
			b.ReportMetric(float64(e.parts(b, "fies")), "stock-parts")
		}), "engine-peak-MB")

		base := e.baseline(b, "fies", e.qualified("of_mp"), e.qualified("joined"))
		const signature = `SELECT count(), sum(cityHash64(destination_address, near_probe_ttl, near_reply_address, far_reply_address, %s)) FROM %s`
		require.Equal(b, storetest.Rows(b, e.db, fmt.Sprintf(signature, "far_sent_timestamp", "joined")),
			storetest.Rows(b, e.db, fmt.Sprintf(signature, "far_received_timestamp", "fies")))
		b.ReportMetric(float64(e.count(b, "fies")), "FIEs")
		b.ReportMetric(base, "baseline-seconds")
		for name, took := range seconds {
			b.ReportMetric(base/took, name+"-x")
		}
		b.ReportMetric(0, "ns/op")
	}
}

// BenchmarkMainJobGrowth fetches ten agents, two of them IPv6, and computes their
// FIEs right away, as a user would. There are 20 million rows at the usual scale,
// and rows a second should be the same at -scale 10.
func BenchmarkMainJobGrowth(b *testing.B) {
	fetch, compute := testenv.Build(b, "fetch-iris-results"), testenv.Build(b, "compute-fies")
	var agents []iristest.Agent
	for i := range 10 {
		agents = append(agents, iristest.Agent{Data: iristest.Generated{Seed: *seed, Prefixes: scaled(22_000), Agent: i, IPv6: i >= 8}})
	}
	r := newIrisRig(b, startEngine(b), iristest.Link{}, agents)
	for b.Loop() {
		for _, step := range [][]string{{"fetch", fetch, "fetched", "--measurement", r.id.String()}, {"fies", compute, "fetched", "fies"}} {
			b.ReportMetric(enginePeakMB(b, func() {
				result := run(b, step[1], step[2:]...)
				b.ReportMetric(result.elapsed.Seconds(), step[0]+"-seconds")
				b.ReportMetric(float64(r.rows)/result.elapsed.Seconds(), step[0]+"-rows/s")
				b.ReportMetric(result.peakMB, step[0]+"-client-MB")
			}), step[0]+"-engine-MB")
		}
		b.ReportMetric(float64(r.rows), "rows")
		b.ReportMetric(float64(r.count(b, "fies")), "FIEs")
		b.ReportMetric(0, "ns/op")
		r.verify(b)
	}
}

// BenchmarkTypedRows reads tables into Go values, and copies them through a pipeline.
func BenchmarkTypedRows(b *testing.B) {
	e := startEngine(b)
	e.makeSource(b, "source")
	_, err := fie.Compute(b.Context(), e.db, "source", store.Destination{Table: "fies"}, fie.Options{})
	require.NoError(b, err)
	e.awaitMerges(b)
	b.Run("resultslite", func(b *testing.B) { timeCodec(b, e, iris.LiteCodec, "source") })
	b.Run("results", func(b *testing.B) { timeCodec(b, e, iris.Codec, "source") })
	b.Run("fies", func(b *testing.B) { timeCodec(b, e, fie.Codec, "fies") })
}

func timeCodec[T any](b *testing.B, e engine, codec store.Codec[T], table string) {
	rows := float64(e.count(b, table))
	for b.Loop() {
		start := time.Now()
		drainSource(b, codec.Source(e.db, table))
		b.ReportMetric(rows/time.Since(start).Seconds(), "read-rows/s")
		stats, err := mpat.From(codec.Source(e.db, table)).Run(b.Context(), codec.Sink(e.db, store.Destination{Table: "copy"}))
		require.NoError(b, err)
		b.ReportMetric(rows/stats.Elapsed.Seconds(), "copied-rows/s")
		b.ReportMetric(0, "ns/op")
		storetest.Exec(b, e.db, "DROP TABLE copy SYNC")
	}
}

// stockMerges are ClickHouse's defaults for the merge settings that the embedded engine changes.
const stockMerges = "min_parts_to_merge_at_once = 0, max_parts_to_merge_at_once = 100, " +
	"merge_selector_enable_heuristic_to_remove_small_parts_at_right = 1, max_bytes_to_merge_at_max_space_in_pool = 161061273600"

func (e engine) parts(b *testing.B, table string) int64 {
	return e.count(b, "system.parts WHERE active AND database = currentDatabase() AND table = '"+table+"'")
}

// awaitMerges returns when the engine has had no merge for half a second. It says when the last one ended.
func (e engine) awaitMerges(b *testing.B) (merging time.Duration) {
	start := time.Now()
	for idle := 0; idle < 10; idle++ {
		time.Sleep(50 * time.Millisecond)
		if e.count(b, "system.merges") > 0 {
			idle, merging = 0, time.Since(start)
		}
	}
	return merging
}

// enginePeakMB is the most memory that the engine holds during a job. It needs Linux.
func enginePeakMB(b *testing.B, job func()) float64 {
	_, pid := engineAddress(b, os.Getenv("MPAT_DATA_DIR"))
	process := "/proc/" + pid
	require.NoError(b, os.WriteFile(process+"/clear_refs", []byte("5"), 0))
	job()
	status, err := os.ReadFile(process + "/status")
	require.NoError(b, err)
	peakKB, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(b, err)
	return peakKB / 1024
}
