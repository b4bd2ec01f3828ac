package traces_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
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
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func sample(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(testenv.Shared(t, "data/"+name))
	require.NoError(t, err)
	return content
}

// asJSON has scamper convert a warts file, in a zone in which its ftime is not UTC.
func asJSON(t *testing.T, content []byte) []byte {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, "sc_warts2json"))
	cmd.Stdin, cmd.Env = bytes.NewReader(content), []string{"TZ=JST-9"}
	out, err := cmd.Output()
	require.NoError(t, err)
	return out
}

func identities(list []traces.Reply) (distinct []string) {
	for _, r := range list {
		distinct = append(distinct, r.Platform+" "+r.MeasurementID+" "+r.AgentName)
	}
	return slices.Compact(distinct)
}

func TestWartsAndItsJSONGiveTheSameRows(t *testing.T) {
	for _, name := range []string{
		"trace_test.warts", "trace_google_dns_v4_default.warts", "trace_google_dns_v6_default.warts", "tracelb_google_dns_v6_default.warts",
		"constructed/ipv6-icmp.warts", "constructed/tcp-udp-replies.warts", "../cases/map-zz.20231114.1.warts",
	} {
		content := sample(t, "warts/"+name)
		assert.Equal(t, repliesIn(t, "a", content), repliesIn(t, "b", asJSON(t, content)), name)
	}
	list := &warts.List{Name: "allpref24", Monitor: "ams-nl"}
	paris := encode(t, warts.Trace{
		List: list, Cycle: &warts.Cycle{List: list, ID: 7146, Hostname: "ams-nl", Start: noon}, Start: noon, Source: addr("145.0.0.1"), Destination: addr("8.8.8.8"),
		Method: warts.ICMPEchoParis, Flags: warts.ChecksumInPort, SourcePort: 40000, DestinationPort: 1234, HopCount: 1,
		Hops: []warts.Hop{{ProbeTTL: 1, Addr: addr("4.0.0.1"), ICMPType: 11, QuotedTTL: 1, Sent: noon, RTT: 1001 * time.Microsecond}},
	})
	rows := repliesIn(t, "ams-nl.team-probing.c007146.20231114.warts", paris)
	assert.Equal(t, rows, repliesIn(t, "copy", paris))
	assert.Equal(t, rows, repliesIn(t, "copy.json", asJSON(t, paris)))
	assert.Equal(t, "ark 7146 ams-nl 145.0.0.1 1234 0", fmt.Sprint(identities(rows)[0], " ", rows[0].AgentAddr, rows[0].SourcePort, rows[0].DestinationPort))
}

var noon = time.Date(2023, 11, 14, 12, 0, 0, 0, time.UTC)

func TestScampersIdentity(t *testing.T) {
	for _, c := range []struct {
		file, list, host string
		cycle            uint32
		want             string
	}{
		{"ams-nl.team-probing.c007146.20231114.warts.gz", "allpref24", "3f2a9c", 7146, "ark 7146 ams-nl"},
		{"copy.of.ams-nl.warts", "allpref24", "ams-nl", 1, "ark 1 ams-nl"},
		{"old.team-probing.c000009.20231114.warts", "allpref24", "ams-nl", 7146, "ark 7146 ams-nl"},
		{"ams-nl.team-probing.c007146.20231114.warts", "targets", "ams-nl", 7146, "ark 7146 ams-nl"},
		{"copy.20200101.warts", "targets", "ams-nl", 7146, "ark 7146 ams-nl"},
		{"ams-nl.20231113.1699900000.warts", "prefixes", "ams-nl", 0, "ark 20231113 ams-nl"},
		{"copy", "prefixes", "ams-nl", 1699900000, "ark 20231113 ams-nl"},
		{"topo-v6.l8.20231113.1699900000.yxu-ca.warts", "v6", "", 0, "ark 20231113 yxu-ca"},
		{"mine.warts", "default", "lab-pc", 0, "scamper 20231114 lab-pc"},
		{"scan.20200101.warts", "default", "laptop", 0, "scamper 20231114 laptop"},
		{"scan.20200101.warts", "default", "", 0, "scamper 20231114 scan"},
	} {
		list := &warts.List{Name: c.list}
		content := encode(t, warts.Trace{
			List: list, Cycle: &warts.Cycle{List: list, ID: c.cycle, Hostname: c.host, Start: noon.AddDate(0, 0, -1)},
			Start: noon, Destination: addr("8.8.8.8"), Hops: []warts.Hop{{ProbeTTL: 1, Addr: addr("4.0.0.1")}},
		})
		assert.Equal(t, []string{c.want}, identities(repliesIn(t, c.file, content)), c.file)
	}
}

func TestJSONTracesFindTheirHosts(t *testing.T) {
	line := func(word string) string {
		const trace = `{"type":"trace",%s"dst":"8.8.8.8","start":{"sec":1699963200},"hops":[{"addr":"4.0.0.1","probe_ttl":1,"rtt":1,"icmp_type":11}]}`
		switch word[0] {
		case '+':
			return fmt.Sprintf(`{"hostname":%q,"type":"cycle-start","list_name":"default"}`, word[1:])
		case '-':
			return fmt.Sprintf(`{"type":"cycle-stop","hostname":%q}`, word[1:])
		case '@':
			return fmt.Sprintf(trace, fmt.Sprintf(`"monitor":%q,`, word[1:]))
		case 'M':
			return `{"UUID":"x"}`
		}
		return fmt.Sprintf(trace, "")
	}
	for records, want := range map[string]string{
		"trace":                            "scamper:",
		"+a trace +b trace":                "scamper:a scamper:b", // files concatenated without their cycle-stop records
		"+a +b trace +c trace":             "scamper: scamper:",
		"+a +b -b trace -a trace":          "scamper:a scamper:",
		"+a +a -a trace":                   "scamper:a",
		"+a +b @san-us.ark.caida.org":      "ark:san-us",
		"Metadata +a trace -a +b trace -b": "mlab:a scamper:b",
	} {
		var text string
		for word := range strings.FieldsSeq(records) {
			text += line(word) + "\n"
		}
		var got []string
		for _, r := range repliesIn(t, "a.json", []byte(text)) {
			got = append(got, r.Platform+":"+r.AgentName)
		}
		assert.Equal(t, want, strings.Join(got, " "), records)
	}
	// Here 136 cycles start, and then six traces follow.
	counts := countsOf(t, testenv.Shared(t, "data/warts/expected/trace_192.172.226.122_20250923_230514.scamper.jsonl"))
	assert.EqualValues(t, 6, counts["traces that do not say which of the file's hosts made them"])
}

// plainMultipath lists the replies of the tracelb records in scamper's JSON.
func plainMultipath(t *testing.T, content []byte) (rows []string) {
	for line := range bytes.Lines(bytes.ReplaceAll(content, []byte("],]"), []byte("]]"))) {
		var record struct {
			Src, Dst string
			Nodes    []struct {
				Links [][]struct {
					Addr   string
					Probes []struct {
						TTL, FlowID int
						Replies     []struct {
							Rx   struct{ Sec int64 }
							RTT  float64
							TTL  int
							Type int `json:"icmp_type"`
							Code int `json:"icmp_code"`
						}
					}
				}
			}
		}
		require.NoError(t, json.Unmarshal(line, &record))
		for _, node := range record.Nodes {
			for _, entry := range slices.Concat(node.Links...) {
				for _, probe := range entry.Probes {
					for _, r := range probe.Replies {
						rows = append(rows, fmt.Sprintln(record.Src, record.Dst, probe.FlowID, probe.TTL, entry.Addr, r.Rx.Sec, r.RTT, r.TTL, r.Type, r.Code))
					}
				}
			}
		}
	}
	return rows
}

func TestMultipathSamples(t *testing.T) {
	for _, c := range []struct {
		name, identity string
		replies        int
	}{
		{"tracelb_google_dns_v6_default.jsonl", "scamper 20220208 ubuntu-linux-20-04-desktop", 113},
		{"20191102T011014Z_ndt-v595x_1572645241_0000000000000626.jsonl", "mlab 20191102 ndt-v595x", 40},
		{"20190908T000148Z_ndt-74mqr_1565960097_000000000006DBCC.jsonl", "mlab 20190908 ndt-74mqr", 30}, // has a trailing comma
	} {
		content := sample(t, "scamper-json/"+c.name)
		list := repliesIn(t, "a", content)
		var got []string
		for _, r := range list {
			flow := r.SourcePort
			if r.Protocol == 17 {
				flow = r.DestinationPort
			}
			got = append(got, fmt.Sprintln(r.Source, r.Destination, flow, r.TTL, r.ReplyAddr, r.Captured.Unix(),
				float64(r.RTT.Microseconds())/1000, r.ReplyTTL, r.ICMPType, r.ICMPCode))
			assert.Greater(t, r.TTL, uint8(1), "the first hop has no reply")
		}
		assert.Len(t, got, c.replies)
		assert.ElementsMatch(t, plainMultipath(t, content), got, c.name)
		assert.Equal(t, []string{c.identity}, identities(list))
	}
}

func TestMLabsForms(t *testing.T) {
	folder := testenv.Shared(t, "data/scamper-json")
	assert.Equal(t, map[string]int64{
		"traces": 5, "traces with no hops": 1, "records repaired for a trailing comma": 1, "traces with a private or missing source": 1, "files of other kinds skipped": 1,
	}, countsOf(t, folder))

	oneObject := sample(t, "scamper-json/scamper2-one-object.json")
	list := repliesIn(t, "a", oneObject)
	require.Len(t, list, 4)
	assert.Equal(t, traces.Reply{
		Platform: "mlab", MeasurementID: "20241015", AgentName: "autonode", Protocol: 17, Source: addr("10.70.0.12"), Destination: addr("104.148.161.48"),
		TTL: 4, ReplyAddr: addr("67.59.239.118"), Captured: time.Unix(1729029947, 853645000).UTC(), RTT: 30829 * time.Microsecond,
		QuotedTTL: 2, ReplyProtocol: 1, ICMPType: 11, ReplyTTL: 248, ReplySize: 168, Round: 1,
	}, list[1])
	var indented bytes.Buffer
	require.NoError(t, json.Indent(&indented, bytes.ReplaceAll(oneObject, []byte(`"name":""`), []byte(`"icmpext":null`)), "", " "))
	assert.Equal(t, list, repliesIn(t, "b", indented.Bytes()))

	// The store keeps a cached result once, since it has the rows of the trace that it repeats.
	original := sample(t, "scamper-json/20191102T011014Z_ndt-v595x_1572645241_0000000000000626.jsonl")
	cached := strings.NewReplacer(`"CachedResult":false`, `"CachedResult":true`, "0000000000000626", "0000000000000627").Replace(string(original))
	assert.Equal(t, repliesIn(t, "a", original), repliesIn(t, "b", []byte(cached)))
}

// A branch is the reply to one flow at one TTL.
type branch struct {
	flow uint16
	ttl  uint8
	from byte // the last byte of 4.0.0.x
}

// multipathWarts encodes a tracelb record from 7.0.0.1 to 9.9.9.9, with one link that spans the branches.
func multipathWarts(method warts.MultipathMethod, branches ...branch) []byte {
	block := func(flags []byte, values ...byte) []byte {
		return append(binary.BigEndian.AppendUint16(flags, uint16(len(values))), values...)
	}
	at := func(microseconds byte) []byte { return []byte{0x65, 0x53, 0x61, 0x40, 0, 0, 16, microseconds} }
	body := block([]byte{0xf0, 0x86, 0xc6, 0x01}, slices.Concat(at(0), []byte{0x9c, 0x40, 0, 80, byte(method), 1, 0, 2, 0, 1, 4, 1, 7, 0, 0, 1, 4, 1, 9, 9, 9, 9})...)
	body = slices.Concat(body, block([]byte{0x14}, 0, 1, 4, 1, 4, 0, 0, 100), block([]byte{0x10}, 4, 1, 4, 0, 0, 200), block([]byte{0x07}, 0, 0, 0, 1, byte(len(branches))))
	for _, b := range branches {
		reply := block([]byte{0x9d, 0x09}, append(at(250), 60, 1, 11, 0, 1, 4, 1, 4, 0, 0, b.from)...)
		if b.from == 200 { // answers with TCP, and is the second node
			reply = block([]byte{0xad, 0x08}, append(at(250), 60, 3, 18, 0, 0, 0, 0, 3)...)
		}
		body = slices.Concat(body, block([]byte{0x01}, 0, 1), block([]byte{0x1f}, append(at(0), byte(b.flow>>8), byte(b.flow), b.ttl, 0, 0, 1)...), reply)
	}
	return append(binary.BigEndian.AppendUint32([]byte{0x12, 0x05, 0, 8}, uint32(len(body))), body...)
}

func TestEachMethodsFlowIsAPort(t *testing.T) {
	for method, want := range map[warts.MultipathMethod]string{
		warts.VaryUDPDestinationPort: "17 40000 7", warts.VaryICMPChecksum: "1 7 0", warts.VaryUDPSourcePort: "17 7 80",
		warts.VaryTCPSourcePort: "6 7 80", warts.VaryTCPAckSourcePort: "6 7 80",
	} {
		content := multipathWarts(method, branch{7, 2, 1}, branch{7, 3, 200})
		list := repliesIn(t, "a", content)
		require.Len(t, list, 2)
		assert.Equal(t, want, fmt.Sprint(list[0].Protocol, list[0].SourcePort, list[0].DestinationPort))
		assert.Equal(t, "4.0.0.200 6 250µs", fmt.Sprint(list[1].ReplyAddr, list[1].ReplyProtocol, list[1].RTT))
		assert.Equal(t, list, repliesIn(t, "b", asJSON(t, content)), method)
	}
}

func TestMultipathFlowsAreNotCrossed(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	// Flow 3 was not probed at TTL 3, nor flow 4 at TTL 2.
	content := multipathWarts(warts.VaryICMPChecksum, branch{1, 2, 1}, branch{2, 2, 2}, branch{3, 2, 3}, branch{2, 3, 12}, branch{1, 3, 11}, branch{4, 3, 14})
	_, err := traces.Load(t.Context(), db, []string{write(t, "a", content)}, store.Destination{Table: "traces"}, traces.Options{})
	require.NoError(t, err)
	_, err = fie.Compute(t.Context(), db, "traces", store.Destination{Table: "fies"}, fie.Options{Cardinality: fie.All})
	require.NoError(t, err)
	assert.Equal(t, []string{"::ffff:4.0.0.1 ::ffff:4.0.0.11", "::ffff:4.0.0.2 ::ffff:4.0.0.12"},
		storetest.Rows(t, db, "SELECT near_reply_address, far_reply_address FROM fies ORDER BY 1"))
}

func TestMappedAddressesAreIPv4(t *testing.T) {
	content := encode(t, warts.Trace{
		Source: addr("::ffff:8.8.4.4"), Destination: addr("::ffff:9.9.9.9"), Start: noon, Method: warts.ICMPEchoParis,
		Hops: []warts.Hop{{ProbeTTL: 1, Addr: addr("::ffff:4.69.0.1"), ICMPType: 11, RTT: time.Millisecond}},
	})
	path := write(t, "map-zz.20231114.1.warts", content)
	converted, err := mpat.Collect(t.Context(), ark.Results([]string{path}, ark.ConvertOptions{}))
	require.NoError(t, err)
	require.Len(t, converted, 1)
	assert.Equal(t, 4, converted[0].Family)

	fromAtlas := strings.ReplaceAll(result("ICMP", "::ffff:9.9.9.9", `{"from":"::ffff:4.69.0.1","rtt":1}`), "7.0.0.1", "::ffff:8.8.4.4")
	fromJSON := `{"type":"trace","method":"icmp-echo","hops":[{"addr":"::ffff:4.69.0.1","probe_ttl":1,"rtt":1,"icmp_type":11}],"src":"::ffff:8.8.4.4","dst":"::ffff:9.9.9.9"}`
	fromIris := `{"probe_protocol":1,"probe_src_addr":"::ffff:8.8.4.4","probe_dst_addr":"::ffff:9.9.9.9","replies":[["2022-07-17T22:14:26Z",1,1,11,0,9,56,[],"::ffff:4.69.0.1",10]]}`
	fromCSV := "1658096066,1,::ffff:8.8.4.4,::ffff:9.9.9.9,24000,0,1,1,::ffff:4.69.0.1,1,11,0,238,56,[],10,1"
	for _, text := range []string{string(content), string(converted[0].AppendJSON(nil)), fromAtlas, fromJSON, fromIris, fromCSV} {
		r := repliesIn(t, "a", []byte(text))[0]
		assert.Equal(t, "8.8.4.4 9.9.9.9 4.69.0.1 1 1 11", fmt.Sprint(r.Source, r.Destination, r.ReplyAddr, r.Protocol, r.ReplyProtocol, r.ICMPType), text)
	}
}
