package ark_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/atlas"
)

var testFakes = ark.FakeIPs{
	{Monitor: "tst-zz", ASN: "1103", IPv4: netip.MustParseAddr("145.100.0.1"), IPv6: netip.MustParseAddr("2001:610::1")},
	{Monitor: "noip-zz", ASN: "9503"},
}

func icmpHop(ttl uint8, from string, kind, code uint8) warts.Hop {
	return warts.Hop{ProbeTTL: ttl, Addr: netip.MustParseAddr(from), RTT: 1500 * time.Microsecond, ICMPType: kind, ICMPCode: code}
}

// plainTrace has a public source and one public hop.
func plainTrace() warts.Trace {
	return warts.Trace{
		Source: netip.MustParseAddr("192.42.115.98"), Destination: netip.MustParseAddr("8.8.8.8"), Method: warts.ICMPEchoParis,
		Start: time.Unix(1_700_000_000, 250_000_000).UTC(), Hops: []warts.Hop{icmpHop(1, "1.1.1.1", 11, 0)},
	}
}

func convertTraces(t *testing.T, monitor string, traces ...warts.Trace) (results []atlas.Result, counts map[string]int64, err error) {
	converter, err := ark.NewConverter(ark.FileName{Monitor: monitor, Cycle: 1}, ark.ConvertOptions{FakeIPs: testFakes})
	require.NoError(t, err)
	stats, err := mpat.Measure(t.Context(), func(ctx context.Context) error {
		results, err = converter.Convert(ctx, traces)
		return err
	})
	return results, stats.Counts, err
}

// spellPath gives a path as "TTL:FROM!ERR/MTU,FROM TTL:*".
func spellPath(hops []atlas.Hop) string {
	var words []string
	for _, hop := range hops {
		var replies []string
		for _, r := range hop.Replies {
			reply := "*"
			if r.From.IsValid() {
				reply = strings.TrimSuffix(strings.TrimSuffix(fmt.Sprintf("%v!%s/%d", r.From, r.Err, r.MTU), "/0"), "!")
			}
			replies = append(replies, reply)
		}
		words = append(words, fmt.Sprintf("%d:%s", hop.TTL, strings.Join(replies, ",")))
	}
	return strings.Join(words, " ")
}

func TestPaths(t *testing.T) {
	add := func(t *warts.Trace, hops ...warts.Hop) { t.Hops = append(t.Hops, hops...) }
	for _, c := range []struct {
		name, want, counted string
		change              func(*warts.Trace)
	}{
		{name: "a silent TTL has one star", want: "1:1.1.1.1 2:* 3:8.8.8.8", change: func(t *warts.Trace) { add(t, icmpHop(3, "8.8.8.8", 0, 0)) }},
		{name: "replies are grouped by TTL", want: "1:1.1.1.1,3.3.3.3 2:2.2.2.2", change: func(t *warts.Trace) {
			add(t, icmpHop(2, "2.2.2.2", 11, 0), icmpHop(1, "3.3.3.3", 11, 0))
		}},
		{name: "TCP and UDP replies are plain", want: "1:1.1.1.1 2:8.8.8.8,8.8.8.8", change: func(t *warts.Trace) {
			add(t, icmpHop(2, "8.8.8.8", 0, 0), icmpHop(2, "8.8.8.8", 0, 0))
			t.Hops[1].Flags, t.Hops[2].Flags = warts.TCPReply, warts.UDPReply
		}},
		{name: "an arriving UDP trace has no err", want: "1:8.8.8.8", change: func(t *warts.Trace) { t.Method, t.Hops[0] = warts.UDPParis, icmpHop(1, "8.8.8.8", 3, 3) }},
		{name: "nor has a TCP trace", want: "1:8.8.8.8", change: func(t *warts.Trace) { t.Method, t.Hops[0] = warts.TCPAck, icmpHop(1, "8.8.8.8", 3, 3) }},
		{name: "an unreachable alone keeps a trace", want: "1:8.8.8.8!p", change: func(t *warts.Trace) { t.Hops[0] = icmpHop(1, "8.8.8.8", 3, 3) }},
		{name: "packet too big has its MTU", want: "1:1.1.1.1!4/1400", change: func(t *warts.Trace) {
			t.Hops[0].ICMPType, t.Hops[0].ICMPCode, t.Hops[0].NextHopMTU = 3, 4, 1400
		}},
		{name: "other ICMP is dropped", want: "1:1.1.1.1", counted: "replies dropped for their ICMP type", change: func(t *warts.Trace) { add(t, icmpHop(2, "2.2.2.2", 5, 0)) }},
		{name: "a gap limit of 2", want: "1:1.1.1.1 2:* 3:*", change: func(t *warts.Trace) { t.StopReason, t.HopCount = warts.StopGapLimit, 3 }},
		{name: "the hop limit", want: "1:1.1.1.1 2:*", change: func(t *warts.Trace) { t.StopReason, t.HopCount = warts.StopHopLimit, 2 }},
		{name: "an error", want: "1:1.1.1.1 2:*", change: func(t *warts.Trace) { t.StopReason, t.HopCount = warts.StopError, 2 }},
		{name: "a halt", want: "1:1.1.1.1 2:*", change: func(t *warts.Trace) { t.StopReason, t.HopCount = warts.StopHalted, 2 }},
		{name: "a completed trace has no stars after it", want: "1:1.1.1.1", change: func(t *warts.Trace) { t.StopReason, t.HopCount = warts.StopCompleted, 4 }},
		{name: "a loop has one star", want: "1:1.1.1.1 2:*", change: func(t *warts.Trace) { t.StopReason, t.HopCount = warts.StopLoop, 4 }},
		{name: "the path starts at the first hop", want: "3:* 4:8.8.8.8", counted: "replies dropped outside the path", change: func(t *warts.Trace) {
			t.FirstHop = 3
			add(t, icmpHop(4, "8.8.8.8", 0, 0))
		}},
		{name: "and ends at the stop hop", want: "1:1.1.1.1 2:8.8.8.8", counted: "replies dropped outside the path", change: func(t *warts.Trace) {
			t.StopHop, t.HopCount = 2, 3
			add(t, icmpHop(2, "8.8.8.8", 0, 0), icmpHop(3, "8.8.8.8", 0, 0))
		}},
		{name: "a mapped address has ICMPv6 types", want: "1:::ffff:1.1.1.1", change: func(t *warts.Trace) { t.Hops[0] = icmpHop(1, "::ffff:1.1.1.1", 3, 0) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			trace := plainTrace()
			c.change(&trace)
			results, counts, err := convertTraces(t, "tst-zz", trace)
			require.NoError(t, err)
			require.Len(t, results, 1)
			assert.Equal(t, c.want, spellPath(results[0].Hops))
			if c.counted == "" {
				assert.Empty(t, counts)
			} else {
				assert.Equal(t, map[string]int64{c.counted: 1}, counts)
			}
		})
	}
}

func TestFrom(t *testing.T) {
	const noFakeIP, noPublicReply = "traces dropped with a private source and no fake IP", "traces dropped with no public reply"
	for _, c := range []struct{ monitor, source, hop, from, dropped, fault string }{
		{monitor: "tst-zz", source: "192.42.115.98", from: "192.42.115.98"},
		{monitor: "tst-zz", source: "192.168.1.5", from: "145.100.0.1"},
		{monitor: "tst-zz", source: "100.64.3.4", from: "145.100.0.1"},
		{monitor: "tst-zz", source: "", from: "145.100.0.1"},
		{monitor: "tst-zz", source: "fd00::1", from: "2001:610::1"},
		{monitor: "tst-zz", source: "192.42.115.98", hop: "100.64.0.1", dropped: noPublicReply},
		{monitor: "noip-zz", source: "192.42.115.98", from: "192.42.115.98"},
		{monitor: "noip-zz", source: "10.0.0.2", dropped: noFakeIP},
		{monitor: "new-zz", source: "192.42.115.98", from: "192.42.115.98"},
		{monitor: "new-zz", source: "10.0.0.2", fault: "monitor new-zz has a private or missing source address (10.0.0.2) and no row"},
	} {
		trace := plainTrace()
		trace.Source, _ = netip.ParseAddr(c.source)
		if trace.Source.Is6() {
			trace.Destination = netip.MustParseAddr("2a00::1")
		}
		trace.Hops[0].Addr = netip.MustParseAddr(cmp.Or(c.hop, "1.1.1.1"))
		results, counts, err := convertTraces(t, c.monitor, trace)
		switch {
		case c.fault != "":
			assert.ErrorContains(t, err, c.fault)
		case c.dropped != "":
			assert.Empty(t, results, c)
			assert.Equal(t, map[string]int64{c.dropped: 1}, counts)
		case assert.Len(t, results, 1, c):
			assert.Equal(t, c.from, results[0].From.String(), c)
			assert.Equal(t, trace.Source, results[0].Source, c)
		}
	}
}

func TestResultHasTheKeysThatAtlasParsersNeed(t *testing.T) {
	trace := plainTrace()
	trace.Hops[0].Sent = time.Unix(1_700_000_002, 999_000_000)
	results, _, err := convertTraces(t, "new-zz", trace)
	require.NoError(t, err)
	assert.JSONEq(t, `{"fw": 5020, "prb_id": "new-zz", "msm_id": 0, "type": "traceroute", "proto": "ICMP", "af": 4,
		"ark_metadata": {"mode": "probe_data", "hostname": "new-zz", "cycle_id": 1, "asn": "", "fake_ip": "0"},
		"src_addr": "192.42.115.98", "from": "192.42.115.98", "dst_addr": "8.8.8.8", "timestamp": 1700000000, "endtime": 1700000003,
		"result": [{"hop": 1, "result": [{"from": "1.1.1.1", "rtt": 1.5}]}]}`, string(results[0].AppendJSON(nil)))
}

func convertSample(t *testing.T, name string) []atlas.Result {
	traces, err := mpat.Collect(t.Context(), warts.Files(testenv.Shared(t, "data/warts/constructed/"+name)))
	require.NoError(t, err)
	results, _, err := convertTraces(t, "tst-zz", traces...)
	require.NoError(t, err)
	return results
}

func TestIPv6Sample(t *testing.T) {
	var endings []string
	for _, r := range convertSample(t, "ipv6-icmp.warts") {
		assert.Equal(t, 6, r.Family)
		assert.Equal(t, "2001:610::1", r.Ark.FakeIP.String())
		last := r.Hops[len(r.Hops)-1].Replies[0]
		endings = append(endings, fmt.Sprint(last.From.IsValid(), " ", last.Err, last.MTU))
	}
	assert.Equal(t, []string{"true 0", "false 0", "true N0", "true A0", "true h0", "true H0", "true 0", "true 50", "true 60", "true 1280"}, endings)
}

func TestSamplesThatTheScriptsCannotRead(t *testing.T) {
	for name, want := range map[string]int{"tcp-udp-replies.warts": 3, "address-records.warts": 40, "optional-fields.warts": 6} {
		assert.Len(t, convertSample(t, name), want, name)
	}
}

// The scripts' output must match ours once the documented differences are applied to it.
func TestSameAsTheScripts(t *testing.T) {
	type object = map[string]any
	hopsOf := func(o object) []any { return o["result"].([]any) }
	lastReply := func(o object) object { return hopsOf(hopsOf(o)[len(hopsOf(o))-1].(object))[0].(object) }
	stars := func(ttls ...float64) func(object) {
		return func(o object) {
			for _, ttl := range ttls {
				o["result"] = append(hopsOf(o), object{"hop": ttl, "result": []any{object{"x": "*"}}})
			}
		}
	}
	const nowDropped, nowKept = 1700005400.0, 1700005700.0 // all in 100.64.0.0/10; only an unreachable is public
	differences := map[float64]func(object){
		1700000600: func(o object) { o["result"] = hopsOf(o)[:5] },
		1700002400: func(o object) { lastReply(o)["mtu"] = 1400.0 },
		1700003600: stars(3, 4), 1700003900: stars(3), 1700004200: stars(3),
		1700006000: func(o object) { o["result"] = hopsOf(o)[2:] },
	}
	fakes, err := ark.ReadFakeIPs(testenv.Shared(t, "data/warts/expected/fake_ips.csv"))
	require.NoError(t, err)
	for name, count := range map[string]int{"tst-zz.team-probing.c000001.20231114": 17, "tst-zz.20250923.1758668714": 6} {
		content, err := os.ReadFile(testenv.Shared(t, "data/warts/expected/"+name+".ark-to-atlas.jsonl"))
		require.NoError(t, err)
		var want, got []object
		for line := range strings.Lines(string(content)) {
			var o object
			require.NoError(t, json.Unmarshal([]byte(line), &o))
			if change := differences[o["timestamp"].(float64)]; change != nil {
				change(o)
			}
			if o["dst_addr"] == "192.172.226.122" { // UDP traces that arrive
				delete(lastReply(o), "err")
			}
			want = append(want, o)
		}
		input := testenv.Shared(t, "data/warts/constructed/"+name+".warts.gz")
		results, err := mpat.Collect(t.Context(), ark.Results([]string{input}, ark.ConvertOptions{FakeIPs: fakes}))
		require.NoError(t, err)
		for _, r := range results {
			var o object
			require.NoError(t, json.Unmarshal(r.AppendJSON(nil), &o))
			for _, added := range []string{"type", "proto", "src_addr", "endtime"} {
				delete(o, added)
			}
			got = append(got, o)
		}
		require.Len(t, got, len(want))
		want = slices.DeleteFunc(want, func(o object) bool { return o["timestamp"] == nowDropped })
		got = slices.DeleteFunc(got, func(o object) bool { return o["timestamp"] == nowKept })
		require.Len(t, got, count)
		assert.Equal(t, want, got)
	}
}
