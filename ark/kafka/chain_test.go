package kafka_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/internal/testenv"
)

// TestFromMonitorListToKafka runs the five programs on real files, and reads the
// topic with kcat, which is built on librdkafka.
func TestFromMonitorListToKafka(t *testing.T) {
	kcat, data, dir := testenv.Tool(t, "kcat"), testenv.Shared(t, "data"), t.TempDir()
	_, o := startCluster(t)
	run := func(wantExit int, program string, args ...string) []byte {
		var stderr bytes.Buffer
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Stderr = dir, &stderr
		out, _ := cmd.Output() // the exit code tells
		require.Equal(t, wantExit, cmd.ProcessState.ExitCode(), "%v: %s", cmd, &stderr)
		return out
	}
	const wartsName = "ams-nl.20250923.1758668714.warts"
	traces, err := os.ReadFile(filepath.Join(data, "warts/trace_192.172.226.122_20250923_230514.warts"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, wartsName), traces, 0o600))
	config := "[output]\nkafka_topic = ark\n[kafka]\nbootstrap_servers = " + strings.Join(o.Brokers, ",")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kafka.ini"), []byte(config), 0o600))

	binner, pusher := testenv.Build(t, "ark-bin"), testenv.Build(t, "ark-to-kafka")
	run(0, testenv.Build(t, "ark-monitors"), filepath.Join(data, "monitors/ark-monitors-20160322.txt"), "monitors.csv")
	run(0, testenv.Build(t, "ark-fake-ips"), "monitors.csv", filepath.Join(data, "prefixes/routeviews-rv2-20170329-0200.pfx2as.gz"),
		filepath.Join(data, "prefixes/RouteViewIPv6.incomplete.gz"), "fake_ips.csv")
	run(0, testenv.Build(t, "ark-to-atlas"), wartsName, "fake_ips.csv", "prefix_probing", "atlas")
	run(0, binner, "atlas", "bins")
	run(0, binner, "atlas", "bins", "-b", "1", "-n", "4")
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
