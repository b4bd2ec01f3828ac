package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/kafka"
	"github.com/mpat-go/mpat/internal/testenv"
)

// A target is the most that a step may take, and what it should, in units of T.
type target struct{ floor, aim float64 }

var (
	fakeIPsTarget = target{floor: 1.1, aim: 1.1} // the script's time
	binTarget     = target{floor: 0.3, aim: 0.2}
	pushTarget    = target{floor: 0.5, aim: 0.3}
)

// measure reports the median of three times of a job against T, and logs a miss.
func (g target) measure(b *testing.B, name string, t float64, job func()) {
	b.Helper()
	ratio := medianOfThree(job) / t
	b.ReportMetric(ratio, name+"/T")
	if ratio > g.aim {
		b.Logf("%s took %.2f T; the aim is %v T and the limit %v T", name, ratio, g.aim, g.floor)
	}
}

// BenchmarkFakeIPs times ark-fake-ips on real monitors and routing tables. On the
// pickle, the script takes 1.1 T and 320 MB.
func BenchmarkFakeIPs(b *testing.B) {
	program, inputs := testenv.Build(b, "ark-fake-ips"), wartsFiles(b, 1, 100_000)
	monitors := testenv.Shared(b, "data/monitors/ark-monitors-20160322.txt")
	for b.Loop() {
		t := medianOfThree(func() { timeScamper(b, inputs) })
		b.ReportMetric(t, "T-seconds")
		for name, file := range map[string]string{"pickle": "rib.20080501.pickle.bz2", "pfx2as": "routeviews-rv2-20170329-0200.pfx2as.gz"} {
			var peakMB float64
			fakeIPsTarget.measure(b, name, t, func() {
				peakMB = max(peakMB, run(b, program, monitors, testenv.Shared(b, "data/prefixes/"+file), filepath.Join(b.TempDir(), "fake_ips.csv")).peakMB)
			})
			b.ReportMetric(peakMB, name+"-peak-MB")
		}
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkBinAndPush times ark-bin and ark-to-kafka, and the package calls, against
// T. The broker is kfake, which runs in this process and shares the cores.
func BenchmarkBinAndPush(b *testing.B) {
	binner, pusher := testenv.Build(b, "ark-bin"), testenv.Build(b, "ark-to-kafka")
	for _, count := range []int{1, 200} {
		b.Run(fmt.Sprintf("files=%d", count), func(b *testing.B) {
			inputs := wartsFiles(b, count, scaled(100_000)/count)
			converted := convertAll(b, inputs)
			var bins string
			var binMB, pushMB float64
			for b.Loop() {
				t := medianOfThree(func() { timeScamper(b, inputs) })
				b.ReportMetric(t, "T-seconds")
				binTarget.measure(b, "ark-bin", t, func() {
					bins = b.TempDir()
					binMB = max(binMB, run(b, binner, converted, bins).peakMB)
				})
				binTarget.measure(b, "Bin", t, func() {
					_, err := ark.Bin(b.Context(), converted, b.TempDir(), ark.BinOptions{})
					require.NoError(b, err)
				})
				b.ReportMetric(medianOfThree(func() { run(b, binner, converted, bins) })/t, "ark-bin-again/T")
				pushTarget.measure(b, "ark-to-kafka", t, func() { pushMB = max(pushMB, pushBins(b, pusher, bins).peakMB) })
				b.ReportMetric(pushBinsTimes(b, pusher, bins, 2).elapsed.Seconds()/t, "ark-to-kafka-again/T")
				pushTarget.measure(b, "ReadBins+NewSink", t, func() { pushLines(b, ark.ReadBins(bins, time.Time{}, time.Time{})) })
				b.ReportMetric(medianOfThree(func() {
					pushLines(b, ark.InTimeOrder(ark.Lines(ark.Results(inputs, ark.ConvertOptions{}))))
				})/t, "warts-to-Kafka/T")
			}
			b.ReportMetric(binMB, "bin-peak-MB")
			b.ReportMetric(pushMB, "push-peak-MB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkBinAndPushGrowth bins and pushes the traces of one monitor, and then of
// ten. The bins are a day long, and lose their seal so that they are sorted on disk.
func BenchmarkBinAndPushGrowth(b *testing.B) {
	binner, pusher := testenv.Build(b, "ark-bin"), testenv.Build(b, "ark-to-kafka")
	inputs := wartsFiles(b, 1, scaled(100_000))
	for i := 1; i < 10; i++ {
		inputs = append(inputs, strings.Replace(inputs[0], "mon0-nl", fmt.Sprintf("mon%d-nl", i), 1))
		require.NoError(b, os.Link(inputs[0], inputs[i]))
	}
	steps := func(converted string) []outcome {
		bins := b.TempDir()
		outcomes := []outcome{run(b, binner, converted, bins, "-b", "24"), pushBins(b, pusher, bins), pushBinsTimes(b, pusher, bins, 2)}
		run(b, "sh", "-c", `for bin in "$0"/*.json.gz; do gzip </dev/null >>"$bin"; done`, bins)
		return append(outcomes, pushBins(b, pusher, bins))
	}
	one, ten := convertAll(b, inputs[:1]), convertAll(b, inputs)
	for b.Loop() {
		small, large := steps(one), steps(ten)
		for i, step := range []string{"bin", "push", "push-again", "sort+push"} {
			b.ReportMetric(large[i].elapsed.Seconds()/small[i].elapsed.Seconds(), step+"-time-x")
			b.ReportMetric(small[i].peakMB, step+"-peak-MB")
			b.ReportMetric(large[i].peakMB, step+"-tenfold-peak-MB")
		}
	}
	b.ReportMetric(0, "ns/op")
}

func convertAll(b *testing.B, inputs []string) (dir string) {
	dir = b.TempDir()
	_, err := ark.Convert(b.Context(), inputs, dir, ark.ConvertOptions{})
	require.NoError(b, err)
	return dir
}

func pushBins(b *testing.B, program, bins string) outcome { return pushBinsTimes(b, program, bins, 1) }

// pushBinsTimes runs the same command several times on a new broker, and returns the last outcome.
func pushBinsTimes(b *testing.B, program, bins string, times int) (last outcome) {
	cluster, err := kfake.NewCluster()
	require.NoError(b, err)
	defer cluster.Close()
	config := filepath.Join(b.TempDir(), "kafka.ini")
	content := "[output]\nkafka_topic = ark\n[kafka]\nbootstrap_servers = " + cluster.ListenAddrs()[0]
	require.NoError(b, os.WriteFile(config, []byte(content), 0o600))
	for range times {
		last = run(b, program, bins, config)
	}
	return last
}

func pushLines(b *testing.B, lines mpat.Source[ark.Line]) {
	cluster, err := kfake.NewCluster()
	require.NoError(b, err)
	defer cluster.Close()
	stats, err := mpat.From(lines).Run(b.Context(), kafka.NewSink(kafka.Options{Brokers: cluster.ListenAddrs(), Topic: "ark"}))
	require.NoError(b, err)
	require.Positive(b, stats.Written)
}
