package kafka_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/archive"
	"github.com/mpat-go/mpat/ark/archive/archivetest"
	"github.com/mpat-go/mpat/ark/kafka"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/atlas"
)

// A chain is a folder in which programs run. Its kafka.ini names a new broker.
type chain struct {
	t      *testing.T
	dir    string
	env    []string
	broker kafka.Options
}

func newChain(t *testing.T) *chain {
	testenv.Slow(t)
	c := &chain{t: t, dir: t.TempDir(), env: os.Environ()}
	_, c.broker = startCluster(t)
	c.write("kafka.ini", []byte("[output]\nkafka_topic = ark\n[kafka]\nbootstrap_servers = "+strings.Join(c.broker.Brokers, ",")))
	return c
}

func (c *chain) write(name string, content []byte) {
	require.NoError(c.t, os.WriteFile(filepath.Join(c.dir, name), content, 0o600))
}

// run requires an exit code, and returns the standard output.
func (c *chain) run(wantExit int, program string, args ...string) []byte {
	c.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = c.dir, c.env, &stderr
	out, _ := cmd.Output() // the exit code tells
	require.Equal(c.t, wantExit, cmd.ProcessState.ExitCode(), "%v: %s", cmd, &stderr)
	return out
}

// behindNAT gives the traces of a generated file a private source address.
func behindNAT(t *testing.T, file archivetest.File) archivetest.File {
	content, err := gzip.NewReader(bytes.NewReader(file.Content))
	require.NoError(t, err)
	var changed bytes.Buffer
	compressor := gzip.NewWriter(&changed)
	decoder, encoder := warts.NewDecoder(content), warts.NewEncoder(compressor)
	var trace warts.Trace
	for err = decoder.Decode(&trace); err == nil; err = decoder.Decode(&trace) {
		trace.Source = netip.MustParseAddr("192.168.1.2")
		require.NoError(t, encoder.Encode(&trace))
	}
	require.ErrorIs(t, err, io.EOF)
	require.NoError(t, compressor.Close())
	file.Content = changed.Bytes()
	return file
}

// TestFromTheArchiveToKafka runs the README's six commands on generated data, once
// for the first day and then twice for both days.
func TestFromTheArchiveToKafka(t *testing.T) {
	const tracesADay = 150 // a minute apart, so they fill three bins
	c, server := newChain(t), archivetest.NewServer(archivetest.Options{})
	defer server.Close()
	c.env = append(c.env, "MPAT_ARK_ENDPOINT="+server.URL, "MPAT_ARK_PREFIX_ENDPOINT=", "ARK_USERNAME=", "ARK_PASSWORD=")
	c.write("monitors.txt", []byte("# monitor|as_number\nams-nl|11\nsan-us|12\n"))

	first := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	prefixes := server.AddPrefixes(archive.Team, first)
	want := map[string][]string{}
	for _, day := range []time.Time{first, first.AddDate(0, 0, 1)} {
		server.Add(archivetest.Generate(archive.Team, "ams-nl", day, tracesADay), behindNAT(t, archivetest.Generate(archive.Team, "san-us", day, tracesADay)))
		// The monitor behind NAT gets the first address of its AS.
		for monitor, from := range map[string]string{"ams-nl": "11.0.0.1", "san-us": "12.0.0.1"} {
			for i := range tracesADay {
				want[monitor] = append(want[monitor], fmt.Sprintf("at %d from %s to 13.0.%d.1 in 3 hops", day.Unix()+60*int64(i), from, i))
			}
		}
	}

	for _, lastDay := range []string{"2020-01-01", "2020-01-02", "2020-01-02"} {
		c.run(0, testenv.Build(t, "fetch-ark-traces"), "warts", "--from", "2020-01-01", "--to", lastDay, "--prefixes")
		c.run(0, testenv.Build(t, "ark-monitors"), "monitors.txt", "monitors.csv")
		c.run(0, testenv.Build(t, "ark-fake-ips"), "monitors.csv", filepath.Join("warts", prefixes), "fake_ips.csv")
		c.run(0, testenv.Build(t, "ark-to-atlas"), "warts", "fake_ips.csv", "probe_data", "atlas")
		c.run(0, testenv.Build(t, "ark-bin"), "atlas", "bins")
		c.run(0, testenv.Build(t, "ark-to-kafka"), "bins", "kafka.ini")
	}

	got := map[string][]string{}
	for _, message := range consume(t, c.broker) {
		var text bytes.Buffer
		_, err := msgp.UnmarshalAsJSON(&text, message.Value)
		require.NoError(t, err)
		var r atlas.Result
		require.NoError(t, json.Unmarshal(text.Bytes(), &r))
		require.Equal(t, r.Start.Unix(), message.Timestamp.Unix())
		monitor := string(message.Key)
		got[monitor] = append(got[monitor], fmt.Sprintf("at %d from %s to %s in %d hops", r.Start.Unix(), r.From, r.Destination, len(r.Hops)))
	}
	assert.Equal(t, want, got, "each trace arrives once, and in the order of time")
}

// TestFromMonitorListToKafka runs the five programs on real files, and reads the
// topic with kcat, which is built on librdkafka.
func TestFromMonitorListToKafka(t *testing.T) {
	kcat, data, c := testenv.Tool(t, "kcat"), testenv.Shared(t, "data"), newChain(t)
	run, dir, o := c.run, c.dir, c.broker
	const wartsName = "ams-nl.20250923.1758668714.warts"
	traces, err := os.ReadFile(filepath.Join(data, "warts/trace_192.172.226.122_20250923_230514.warts"))
	require.NoError(t, err)
	c.write(wartsName, traces)

	binner, pusher := testenv.Build(t, "ark-bin"), testenv.Build(t, "ark-to-kafka")
	run(0, testenv.Build(t, "ark-monitors"), filepath.Join(data, "monitors/ark-monitors-20160322.txt"), "monitors.csv")
	run(0, testenv.Build(t, "ark-fake-ips"), "monitors.csv", filepath.Join(data, "prefixes/routeviews-rv2-20170329-0200.pfx2as.gz"),
		filepath.Join(data, "prefixes/RouteViewIPv6.incomplete.gz"), "fake_ips.csv")
	run(0, testenv.Build(t, "ark-to-atlas"), wartsName, "fake_ips.csv", "prefix_probing", "atlas")
	run(0, binner, "atlas", "bins")
	run(0, binner, "atlas", "bins", "-b", "1", "-n", "4")
	run(2, pusher, "bins", "kafka.ini", "--stop", "1758668729", "--to", "1758668728")
	run(0, pusher, "bins", "kafka.ini", "--from", "20250923", "--to", "1758668728")
	run(0, pusher, "bins", "kafka.ini", "--stop", "1758668729")
	run(0, pusher, "bins", "kafka.ini", "-s", "1758668729000", "-e", "2025-9-24T0:0")
	run(0, pusher, "bins", "kafka.ini") // sends nothing
	run(1, binner, "atlas", "bins", "-b", "2")
	run(2, binner, "atlas", "bins", "-b", "25")
	run(1, pusher, "missing", "kafka.ini")
	run(2, pusher, "bins", "kafka.ini", "-s", "yesterday")
	run(2, pusher, "bins", "kafka.ini", "-s", "2025-09-24", "-e", "2025-09-23")

	fakes, err := ark.ReadFakeIPs(filepath.Join(dir, "fake_ips.csv"))
	require.NoError(t, err)
	require.Len(t, fakes, 142)
	fake, _ := fakes.Lookup("ams-nl")
	want, err := mpat.Collect(t.Context(), ark.InTimeOrder(ark.LineFiles(filepath.Join(dir, "atlas", "ams-nl.20250923.1758668714.json.gz"))))
	require.NoError(t, err)
	require.Len(t, want, 6)

	topicDump := bytes.NewReader(run(0, kcat, "-C", "-e", "-q", "-b", o.Brokers[0], "-t", topic, "-f", `%k %p %T %S\n%s`))
	var wantValues, gotValues []any
	faked := 0
	for _, line := range want {
		var key string
		var partition uint32
		var millis, size int64
		_, err := fmt.Fscanln(topicDump, &key, &partition, &millis, &size)
		require.NoError(t, err)
		assert.Equal(t, "ams-nl", key)
		assert.Equal(t, crc32.ChecksumIEEE([]byte(key))%10, partition)
		assert.Equal(t, line.Time().UnixMilli(), millis)

		var unpacked bytes.Buffer
		_, err = msgp.CopyToJSON(&unpacked, io.LimitReader(topicDump, size))
		require.NoError(t, err)
		var wantValue, gotValue map[string]any
		require.NoError(t, json.Unmarshal(line.JSON(), &wantValue))
		require.NoError(t, json.Unmarshal(unpacked.Bytes(), &gotValue))
		wantValues, gotValues = append(wantValues, wantValue), append(gotValues, gotValue)
		if gotValue["from"] == fake.IPv4.String() {
			faked++
		}
	}
	assert.Zero(t, topicDump.Len(), "nothing was sent twice")
	assert.ElementsMatch(t, wantValues, gotValues)
	assert.Equal(t, 4, faked, "the sample has four private sources")
}
