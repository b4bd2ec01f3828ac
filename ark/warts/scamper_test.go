package warts_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/testenv"
)

type object = map[string]any

// asScamper spells a trace as sc_warts2json 20211212 does.
func asScamper(t *warts.Trace) object {
	o := object{
		"type": "trace", "version": "0.1", "userid": t.UserID, "method": t.Method.String(), "dst": t.Destination,
		"stop_reason": t.StopReason.String(), "stop_data": t.StopData, "hop_count": t.HopCount, "attempts": t.Attempts,
		"start":    object{"sec": t.Start.Unix(), "usec": t.Start.Nanosecond() / 1000, "ftime": t.Start.Format(time.DateTime)},
		"hoplimit": t.HopLimit, "firsthop": t.FirstHop, "wait": t.Timeout.Seconds(), "wait_probe": t.ProbeWait.Milliseconds() / 10,
		"tos": t.TOS, "probe_size": t.ProbeSize, "probe_count": t.ProbesSent,
	}
	if t.Source.IsValid() {
		o["src"] = t.Source
	}
	if t.Router.IsValid() {
		o["rtr"] = t.Router
	}
	if t.Method != warts.ICMPEcho && t.Method != warts.ICMPEchoParis {
		o["sport"], o["dport"] = t.SourcePort, t.DestinationPort
	} else if t.Flags&warts.ChecksumInPort != 0 {
		o["icmp_sum"] = t.DestinationPort
	}
	var hops []object
	for i := range t.Hops {
		if t.Hops[i].ProbeTTL >= t.FirstHop {
			hops = append(hops, hopAsScamper(&t.Hops[i], t.Flags&warts.ErrorQueue == 0))
		}
	}
	if hops != nil {
		o["hops"] = hops
	}
	return o
}

func hopAsScamper(h *warts.Hop, wholeReply bool) object {
	o := object{
		"addr": h.Addr, "probe_ttl": h.ProbeTTL, "probe_id": h.Attempt, "probe_size": h.ProbeSize,
		"rtt": float64(h.RTT.Microseconds()) / 1000, "reply_ttl": h.ReplyTTL, "reply_tos": h.ReplyTOS,
	}
	if h.Name != "" {
		o["name"] = h.Name
	}
	if !h.Sent.IsZero() {
		o["tx"] = object{"sec": h.Sent.Unix(), "usec": h.Sent.Nanosecond() / 1000}
	}
	if wholeReply {
		o["reply_ipid"], o["reply_size"] = h.ReplyIPID, h.ReplySize
	}
	if h.IsICMP() {
		o["icmp_type"], o["icmp_code"] = h.ICMPType, h.ICMPCode
	}
	if wholeReply && (h.IsTimeExceeded() || h.IsUnreachable() || h.IsPacketTooBig()) {
		o["icmp_q_ttl"], o["icmp_q_ipl"] = h.QuotedTTL, h.QuotedLength
		if h.Addr.Is4() {
			o["icmp_q_tos"] = h.QuotedTOS
		}
	}
	if h.IsPacketTooBig() {
		o["icmp_nhmtu:"] = h.NextHopMTU
	}
	if h.Flags&warts.TCPReply != 0 {
		o["tcp_flags"] = h.TCPFlags
	}
	var extensions []object
	for _, e := range h.Extensions {
		extension := object{"ie_cn": e.Class, "ie_ct": e.Type, "ie_dl": len(e.Data)}
		var labels []object
		for _, l := range (&warts.Hop{Extensions: []warts.Extension{e}}).MPLS() {
			labels = append(labels, object{"mpls_ttl": l.TTL, "mpls_s": map[bool]int{true: 1}[l.BottomOfStack], "mpls_exp": l.Exp, "mpls_label": l.Label})
		}
		if labels != nil {
			extension["mpls_labels"] = labels
		}
		extensions = append(extensions, extension)
	}
	if extensions != nil {
		o["icmpext"] = extensions
	}
	return o
}

func requireSameAsScamper(t *testing.T, printed []byte, traces []warts.Trace) {
	t.Helper()
	n := 0
	for line := range bytes.Lines(printed) {
		if bytes.HasPrefix(line, []byte(`{"type":"trace",`)) {
			require.Less(t, n, len(traces))
			ours, err := json.Marshal(asScamper(&traces[n]))
			require.NoError(t, err)
			require.JSONEq(t, string(line), string(ours), "trace %d", n)
			n++
		}
	}
	require.Len(t, traces, n)
}

func runScamper(t *testing.T, data []byte) []byte {
	command := exec.Command(testenv.Tool(t, "sc_warts2json"))
	command.Stdin, command.Env = bytes.NewReader(data), []string{"TZ=UTC"}
	printed, err := command.Output()
	require.NoError(t, err)
	return printed
}

func TestSamplesMatchScamper(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.Shared(t, "data/warts"), "*.warts"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			traces, err := decode(data)
			require.NoError(t, err)
			requireSameAsScamper(t, runScamper(t, data), traces)
		})
	}
}

// Debian's scamper cannot read address records, so these compare with saved output.
func TestConstructedSamplesMatchSavedOutput(t *testing.T) {
	const ark2025 = "trace_192.172.226.122_20250923_230514"
	for name, saved := range map[string]string{
		"address-records.warts": "address-records", "ipv6-icmp.warts": "ipv6-icmp",
		"optional-fields.warts": "optional-fields", "tcp-udp-replies.warts": "tcp-udp-replies",
		"ark-2025.warts.bz2": ark2025, "ark-2025.warts.xz": ark2025, "tst-zz.20250923.1758668714.warts.gz": ark2025,
		"tst-zz.team-probing.c000001.20231114.warts.gz": "tst-zz.team-probing.c000001.20231114",
	} {
		t.Run(name, func(t *testing.T) {
			traces, err := mpat.Collect(t.Context(), warts.Files(testenv.Shared(t, "data/warts/constructed/"+name)))
			require.NoError(t, err)
			printed, err := os.ReadFile(testenv.Shared(t, "data/warts/expected/"+saved+".scamper.jsonl"))
			require.NoError(t, err)
			requireSameAsScamper(t, printed, traces)
		})
	}
}

func TestGeneratedFilesMatchScamper(t *testing.T) {
	data := encode(t, generate(1, 300)...)
	traces, err := decode(data)
	require.NoError(t, err)
	assert.Len(t, traces, 300)
	requireSameAsScamper(t, runScamper(t, data), traces)
}
