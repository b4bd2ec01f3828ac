package bench

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/store"
)

// BenchmarkLoadTraces times the loading of 100,000 warts traces against T. The limit is 0.5.
func BenchmarkLoadTraces(b *testing.B) {
	for _, count := range []int{1, 200} {
		b.Run(fmt.Sprintf("files=%d", count), func(b *testing.B) {
			inputs := wartsFiles(b, count, scaled(100_000)/count)
			timeLoading(b, filepath.Dir(inputs[0]), "T", func() { timeScamper(b, inputs) })
		})
	}
}

// BenchmarkLoadAtlasDump times the loading of a daily dump against bzip2 -dc alone. The limit is 1.3.
func BenchmarkLoadAtlasDump(b *testing.B) {
	bzip2, random := testenv.Tool(b, "bzip2"), rand.New(rand.NewPCG(uint64(*seed), 0))
	plain := writeLines(b, "traceroute", scaled(40_000), func(i int) []byte { return atlasResult(random, i).AppendJSON(nil) })
	run(b, bzip2, plain)
	timeLoading(b, plain+".bz2", "bzip2", func() { run(b, "sh", "-c", `"$0" -dc "$1" >/dev/null`, bzip2, plain+".bz2") })
}

// BenchmarkLoadCSV times the loading of two million rows from caracal, in random
// order, against sorting the file's lines.
func BenchmarkLoadCSV(b *testing.B) {
	rows, random := scaled(2_000_000), rand.New(rand.NewPCG(uint64(*seed), 0))
	input := writeLines(b, "results.csv", rows, func(i int) []byte {
		return fmt.Appendf(nil, "%d,1,::ffff:10.0.3.2,::ffff:%v,24000,0,%d,1,::ffff:%v,1,11,0,240,56,[],%d,1",
			1_780_272_000+i/1000, publicAddr(random.IntN(rows/12+1)), 1+random.IntN(24), publicAddr(random.IntN(50_000)), random.IntN(3000))
	})
	timeLoading(b, input, "sort", func() { run(b, "sh", "-c", `LC_ALL=C sort -t, -k4,4 "$0" >/dev/null`, input) })
}

// timeLoading reports the times of load-traces, of traces.Load, and of reading
// alone, as multiples of a baseline's. Each time is the median of three.
func timeLoading(b *testing.B, input, baselineName string, baseline func()) {
	program, e := testenv.Build(b, "load-traces"), startEngine(b)
	for b.Loop() {
		seconds, peakMB := medianOfThree(baseline), 0.0
		report := func(what string, job func()) { b.ReportMetric(medianOfThree(job)/seconds, what+"/"+baselineName) }
		report("program", func() { peakMB = max(peakMB, run(b, program, "traces", input, "--policy", "replace").peakMB) })
		report("Load", func() {
			_, err := traces.Load(b.Context(), e.db, []string{input}, store.Destination{Table: "traces", Policy: store.Replace}, traces.Options{})
			require.NoError(b, err)
		})
		report("Files", func() { drainSource(b, traces.Files([]string{input}, traces.Options{})) })
		b.ReportMetric(seconds, baselineName+"-seconds")
		b.ReportMetric(peakMB, "peak-MB")
		b.ReportMetric(0, "ns/op")
	}
}

func writeLines(b *testing.B, name string, count int, line func(i int) []byte) string {
	file, err := os.Create(filepath.Join(b.TempDir(), name))
	require.NoError(b, err)
	out := bufio.NewWriter(file)
	for i := range count {
		_, _ = out.Write(append(line(i), '\n')) // Flush reports a fault
	}
	require.NoError(b, out.Flush())
	require.NoError(b, file.Close())
	return file.Name()
}

// publicAddr spreads numbers over 11.0.0.0 to 99.255.255.255.
func publicAddr(n int) netip.Addr {
	mixed := uint32(n) * 2654435761
	return netip.AddrFrom4([4]byte{11 + byte(mixed>>24)%89, byte(mixed >> 16), byte(mixed >> 8), byte(mixed)})
}

// atlasResult has three probes a hop and one silent hop in six, as Atlas's own have.
func atlasResult(random *rand.Rand, i int) *atlas.Result {
	probe, measurement, start := 1+random.IntN(12_000), 5000+random.IntN(400), time.Unix(1_780_272_000+int64(i/100), 0)
	destination := publicAddr(measurement)
	r := &atlas.Result{
		Firmware: 5080, CodeVersion: "2.6.2", MeasurementID: measurement, MeasurementName: "Traceroute", GroupID: measurement, ProbeID: probe,
		Start: start, End: start.Add(20 * time.Second), Stored: start.Add(time.Minute), Family: 4, From: publicAddr(100_000 + probe),
		Source: netip.AddrFrom4([4]byte{192, 168, 1, byte(probe)}), Destination: destination, DestinationName: destination.String(),
		Protocol: atlas.ICMP, Size: 48, ParisID: 1 + random.IntN(16), LastSync: random.IntN(200),
	}
	for ttl := range 6 + random.IntN(14) {
		replies, router := make([]atlas.Reply, 3), publicAddr(200_000+random.IntN(50_000))
		if random.IntN(6) > 0 {
			for j := range replies {
				replies[j] = atlas.Reply{From: router, RTT: time.Duration(4000*ttl+random.IntN(9000)) * time.Microsecond, TTL: 255 - ttl, Size: 76}
			}
		}
		r.Hops = append(r.Hops, atlas.Hop{TTL: ttl + 1, Replies: replies})
	}
	return r
}
