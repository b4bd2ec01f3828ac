package traces_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var addr = netip.MustParseAddr

func write(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func encode(t *testing.T, list ...warts.Trace) []byte {
	t.Helper()
	var out bytes.Buffer
	encoder := warts.NewEncoder(&out)
	for i := range list {
		require.NoError(t, encoder.Encode(&list[i]))
	}
	return out.Bytes()
}

func gzipped(t *testing.T, content []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.Bytes()
}

// result is an Atlas result with one entry of replies for each TTL from 1.
func result(protocol, destination string, hops ...string) string {
	for i := range hops {
		hops[i] = fmt.Sprintf(`{"hop":%d,"result":[%s]}`, i+1, strings.ReplaceAll(hops[i], "DST", destination))
	}
	return fmt.Sprintf(`{"type":"traceroute","fw":5020,"prb_id":7,"msm_id":1,"timestamp":1700000000,"from":"7.0.0.1","src_addr":"10.0.0.2",`+
		`"paris_id":3,"proto":%q,"dst_addr":%q,"result":[%s]}`, protocol, destination, strings.Join(hops, ","))
}

func replies(t *testing.T, paths ...string) []traces.Reply {
	t.Helper()
	list, err := mpat.Collect(t.Context(), traces.Files(paths, traces.Options{}))
	require.NoError(t, err)
	return list
}

func TestWartsRepliesAgreeWithScamper(t *testing.T) {
	for _, name := range []string{
		"trace_192.172.226.122_20250923_230514.warts", "trace_test.warts", "trace_google_dns_v6_default.warts", "constructed/ipv6-icmp.warts",
		"constructed/tcp-udp-replies.warts", "constructed/address-records.warts", "constructed/tst-zz.team-probing.c000001.20231114.warts.gz",
	} {
		stem, _, _ := strings.Cut(filepath.Base(name), ".warts")
		expected, err := os.ReadFile(testenv.Shared(t, "data/warts/expected/"+stem+".scamper.jsonl"))
		require.NoError(t, err)
		var want, got []string
		id := 0
		for line := range bytes.Lines(expected) {
			var trace struct {
				Type, Src, Dst string
				Hops           []map[string]any
			}
			require.NoError(t, json.Unmarshal(line, &trace))
			for _, hop := range trace.Hops {
				number := func(key string) float64 { n, _ := hop[key].(float64); return n }
				extensions, _ := json.Marshal(hop["icmpext"])
				want = append(want, fmt.Sprintln(id, trace.Src, trace.Dst, hop["addr"], number("probe_ttl"), number("rtt"), number("icmp_type"),
					number("icmp_code"), number("reply_ttl"), number("reply_size"), number("icmp_q_ttl"), bytes.Count(extensions, []byte(`"mpls_label"`))))
			}
			if trace.Type == "trace" {
				id++
			}
		}
		for _, r := range replies(t, testenv.Shared(t, "data/warts/"+name)) {
			got = append(got, fmt.Sprintln(r.TraceID, r.Source, r.Destination, r.ReplyAddr, r.TTL, float64(r.RTT.Microseconds())/1000, r.ICMPType,
				r.ICMPCode, r.ReplyTTL, r.ReplySize, r.QuotedTTL, len(r.MPLSLabels)))
		}
		assert.Equal(t, want, got, name)
	}
}

func TestAtlasRepliesGetTheirTypes(t *testing.T) {
	for _, c := range []struct{ protocol, reply, ipv4, ipv6 string }{
		{"ICMP", `"from":"4.0.0.1"`, "1 11 0", "58 3 0"},
		{"ICMP", `"from":"DST"`, "1 0 0", "58 129 0"},
		{"UDP", `"from":"DST"`, "1 3 3", "58 1 4"},
		{"TCP", `"from":"DST","flags":"SA"`, "6 0 0", "6 0 0"},
		{"TCP", `"from":"DST"`, "1 3 3", "58 1 4"},
		{"UDP", `"from":"4.0.0.1","err":"H"`, "1 3 1", "58 1 3"},
		{"UDP", `"from":"DST","err":"A"`, "1 3 13", "58 1 1"},
		{"UDP", `"from":"4.0.0.1","err":10`, "1 3 10", "58 1 10"},
		{"UDP", `"from":"4.0.0.1","mtu":1400`, "1 3 4", "58 2 0"},
	} {
		for destination, want := range map[string]string{"8.8.8.8": c.ipv4, "2a00::8": c.ipv6} {
			text := result(c.protocol, destination, `{"from":"DST","rtt":1}`, `{"rtt":2,`+c.reply+`}`, `{"x":"*"}`)
			list := replies(t, write(t, "a.json", []byte(text)))
			require.Len(t, list, 2)
			assert.Equal(t, want, fmt.Sprint(list[1].ReplyProtocol, list[1].ICMPType, list[1].ICMPCode), text)
			assert.Contains(t, []uint8{3, 11}, list[0].ICMPType, "the trace went on, so this was a time exceeded")
		}
	}
}

func TestLoadThenCompute(t *testing.T) {
	db := storetest.Open(t)
	first := `{"from":"4.0.0.1","rtt":1.26,"ttl":254,"size":140,"ittl":2,"icmpext":{"version":2,"obj":[{"class":1,"type":1,"mpls":[{"label":300000,"exp":2,"s":1,"ttl":9}]}]}}`
	runs := "[" + strings.Join([]string{
		result("UDP", "8.8.8.8", first, `{"x":"*"},{"from":"4.0.0.2","rtt":7000},{"from":"4.9.9.9","late":1}`),
		result("UDP", "8.8.8.8", first, `{"from":"4.0.0.3","rtt":9e9}`),
		result("UDP", "8.8.8.8", `{"x":"*"}`), result("UDP", "8.8.8.8"),
		strings.Replace(result("UDP", "8.8.8.8", first, first), `"proto":"UDP",`, "", 1),
		strings.Replace(result("UDP", "8.8.8.8", first), `"dst_addr":"8.8.8.8",`, "", 1),
		result("UDP", "8.8.8.8", `{"from":"4.0.0.1"}`), `{"type":"ping"}`,
	}, ",\n") + "]"
	start := time.Unix(1_700_000_000, 0)
	overTCP := warts.Trace{
		Source: addr("10.0.0.9"), Destination: addr("9.9.9.9"), Start: start, Method: warts.TCP, SourcePort: 4000, DestinationPort: 80,
		Hops: []warts.Hop{
			{ProbeTTL: 1, Addr: addr("5.0.0.1"), ICMPType: 11, RTT: time.Millisecond},
			{ProbeTTL: 2, Addr: addr("9.9.9.9"), Flags: warts.TCPReply, Sent: start.Add(time.Minute), RTT: 70 * time.Second},
		},
	}
	atlasFile := write(t, "download", gzipped(t, []byte(runs)))
	paths := []string{atlasFile, write(t, "ams-nl.20231114.1700000000.warts.gz", gzipped(t, encode(t, overTCP))),
		write(t, "no-suffix", encode(t, overTCP)), filepath.Dir(atlasFile) + "/./download"}
	options := traces.Options{FakeIPs: ark.FakeIPs{{Monitor: "ams-nl", IPv4: addr("145.0.0.1")}}}
	stats, err := traces.Load(t.Context(), db, paths, store.Destination{Table: "traces"}, options)
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{
		"traces": 9, "traces with no hops": 3, "late replies left out": 1, "skipped ping results": 1, "files skipped as named twice": 1,
		"traces left out for having no destination": 1, "traces with a private or missing source": 1,
		"replies left out for having no round-trip time or hop number": 1,
	}, stats.Counts)

	stored, err := mpat.Collect(t.Context(), traces.Codec.Source(db, "traces"))
	require.NoError(t, err)
	assert.Len(t, stored, 10)
	assert.Contains(t, stored, traces.Reply{
		Platform: "atlas", MeasurementID: "1", AgentAddr: addr("7.0.0.1"),
		TraceID: 1, AgentName: "atlas-7", Protocol: 17, Source: addr("7.0.0.1"), Destination: addr("8.8.8.8"), SourcePort: 3, TTL: 1,
		ReplyAddr: addr("4.0.0.1"), Captured: start.UTC(), RTT: 1300 * time.Microsecond, ReplyProtocol: 1, ICMPType: 11, ReplyTTL: 254, QuotedTTL: 2,
		Round: 1, ReplySize: 140, MPLSLabels: []schema.MPLSLabel{{Label: 300000, Exp: 2, BottomOfStack: 1, TTL: 9}},
	})
	assert.Equal(t, []string{"4294967295"}, storetest.Rows(t, db, "SELECT max(rtt) FROM traces"))

	stats, err = fie.Compute(t.Context(), db, "traces", store.Destination{Table: "fies"}, fie.Options{})
	require.NoError(t, err)
	assert.EqualValues(t, 2, stats.Counts["replies left out for their protocol"])
	assert.Equal(t, []string{
		" ::ffff:10.0.0.9 6 ::ffff:9.9.9.9 70000000 130 1",
		"ams-nl ::ffff:145.0.0.1 6 ::ffff:9.9.9.9 70000000 130 1",
		"atlas-7 ::ffff:7.0.0.1 17 ::ffff:4.0.0.2 7000000 0 1",
		"atlas-7 ::ffff:7.0.0.1 17 ::ffff:4.0.0.3 4294967295 0 1",
	}, storetest.Rows(t, db, `SELECT agent_name, agent_id, protocol, far_reply_address, far_rtt_us, toUInt32(far_received_timestamp) - 1700000000, count()
		FROM fies GROUP BY ALL ORDER BY ALL`))
}

func TestMonitorsAreNamed(t *testing.T) {
	const arkName = "ams-nl.20231114.1700000000.warts"
	for _, c := range []struct{ file, listed, host, want string }{
		{arkName, "3f2a9c", "3f2a9c", "ams-nl"},
		{arkName, "san-us.ark.caida.org", "", "san-us"},
		{"mine.warts", "lab", "laptop", "lab"},
		{"mine.warts", "", "laptop", "laptop"},
	} {
		list := &warts.List{Name: "targets", Monitor: c.listed}
		trace := warts.Trace{
			List: list, Cycle: &warts.Cycle{List: list, Hostname: c.host},
			Destination: addr("8.8.8.8"), Hops: []warts.Hop{{ProbeTTL: 1, Addr: addr("4.0.0.1")}},
		}
		assert.Equal(t, c.want, replies(t, write(t, c.file, encode(t, trace)))[0].AgentName)
	}
}

func TestABadFileLeavesTheTableAsItWas(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	line := result("ICMP", "8.8.8.8", `{"from":"4.0.0.1","rtt":1}`) + "\n"
	var lines strings.Builder
	for i := range 5000 {
		lines.WriteString(strings.Replace(line, "1700000000", fmt.Sprint(1700000000+i), 1))
	}
	good, dest := write(t, "good.jsonl", []byte(lines.String())), store.Destination{Table: "traces", Policy: store.Replace}
	_, err := traces.Load(t.Context(), db, []string{good}, dest, traces.Options{})
	require.NoError(t, err)
	whole := encode(t, warts.Trace{Destination: addr("8.8.8.8")})
	for cause, paths := range map[string][]string{
		"cut.warts":                 {good, write(t, "cut.warts", whole[:len(whole)-1])},
		"cut.jsonl: line 2":         {good, write(t, "cut.jsonl", []byte(line+line[:50]))},
		"notes.txt":                 {good, write(t, "notes.txt", []byte("traceroute to 8.8.8.8"))},
		"absent.json: no such":      {good, "absent.json"},
		"the folder holds no files": {good, t.TempDir()},
		"the files hold no trace":   {write(t, "empty.json", []byte("[]"))},
	} {
		_, err := traces.Load(t.Context(), db, paths, dest, traces.Options{})
		assert.ErrorContains(t, err, cause)
	}
	assert.Equal(t, []string{"5000 5000"}, storetest.Rows(t, db, "SELECT count(), uniqExact(trace_id) FROM traces"))
}
