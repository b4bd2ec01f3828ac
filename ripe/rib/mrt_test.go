package rib

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
)

var noon = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

func u16(n int) string { return string(binary.BigEndian.AppendUint16(nil, uint16(n))) }
func u32(n int) string { return string(binary.BigEndian.AppendUint32(nil, uint32(n))) }
func u8(n int) string  { return string([]byte{byte(n)}) }

func record(kind, subtype int, body string) string {
	return u32(int(noon.Unix())) + u16(kind) + u16(subtype) + u32(len(body)) + body
}

func later(by time.Duration, record string) string { return u32(int(noon.Add(by).Unix())) + record[4:] }

func attribute(code int, value string) string {
	if len(value) > 255 {
		return "\x50" + u8(code) + u16(len(value)) + value
	}
	return "\x40" + u8(code) + u8(len(value)) + value
}

func segment(number func(int) string, kind int, ases ...int) string {
	s := u8(kind) + u8(len(ases))
	for _, as := range ases {
		s += number(as)
	}
	return s
}

func path(ases ...int) string { return attribute(attrASPath, segment(u32, segmentSequence, ases...)) }

// peerTable lists peers whose AS and address both come from one number.
func peerTable(peers ...int) string {
	body := u32(1) + u16(0) + u16(len(peers))
	for _, p := range peers {
		body += "\x02" + u32(p) + u32(p) + u32(p)
	}
	return record(typeTableDumpV2, peerIndexTable, body)
}

func entry(peer int, attributes string) string {
	return u16(peer) + u32(0) + u16(len(attributes)) + attributes
}

func ribRecord(prefix string, entries ...string) string {
	p, subtype := netip.MustParsePrefix(prefix), ribIPv6
	if p.Addr().Is4() {
		subtype = ribIPv4
	}
	return record(typeTableDumpV2, subtype, u32(0)+u8(p.Bits())+string(p.Addr().AsSlice()[:(p.Bits()+7)/8])+u16(len(entries))+strings.Join(entries, ""))
}

func addPathRecord(pathIDs int, attributes string) string {
	body := u32(0) + "\x08\x01" + u16(pathIDs)
	for id := range pathIDs {
		body += u16(0) + u32(0) + u32(id) + u16(len(attributes)) + attributes
	}
	return record(typeTableDumpV2, ribIPv4AddPath, body)
}

func oldRecord(prefix string, peer int, attributes string) string {
	p := netip.MustParsePrefix(prefix)
	addr := string(p.Addr().AsSlice())
	return record(typeTableDump, 1+len(addr)/16, u16(0)+u16(0)+addr+u8(p.Bits())+"\x01"+u32(0)+addr[4:]+u32(peer)+u16(peer)+u16(len(attributes))+attributes)
}

func oldPath(ases ...int) string {
	return attribute(attrASPath, segment(u16, segmentSequence, ases...))
}
func as4Path(ases ...int) string {
	return attribute(attrAS4Path, segment(u32, segmentSequence, ases...))
}

// summary gives routes as "prefix origins set peers", and then the counts.
func summary(t *testing.T, content string) string {
	t.Helper()
	var lines []string
	stats, err := mpat.Measure(t.Context(), func(ctx context.Context) error {
		return read(ctx, strings.NewReader(content), func(r Route) error {
			lines = append(lines, fmt.Sprint(r.Prefix, r.Origins, r.Set, r.Peers))
			return nil
		})
	})
	require.NoError(t, err)
	for _, what := range slices.Sorted(maps.Keys(stats.Counts)) {
		lines = append(lines, fmt.Sprint(stats.Counts[what], " ", what))
	}
	return strings.Join(lines, "; ")
}

func TestMRTEdgeCases(t *testing.T) {
	const net = "1.0.0.0/8"
	peers := peerTable(1, 2, 3)
	segments := func(segments ...string) string { return attribute(attrASPath, strings.Join(segments, "")) }
	aggregators := func(as int) string {
		return attribute(attrAggregator, u16(as)+u32(1)) + attribute(attrAS4Aggregator, u32(70000)+u32(1))
	}
	huge := attribute(99, strings.Repeat("x", 40_000)) + path(7)
	for name, c := range map[string]struct{ dump, want string }{
		"1: empty or absent path": {
			peers + ribRecord(net, entry(0, segments()), entry(1, ""), entry(2, path(7))) + ribRecord("2.0.0.0/8", entry(0, path())),
			"1.0.0.0/8 [7] [] [1]; 3 MRT entries without an AS path",
		},
		"2: confederations": {
			peers + ribRecord(net, entry(0, segments(segment(u32, 3, 65001), segment(u32, 2, 5, 7), segment(u32, 4, 65002))), entry(1, segments(segment(u32, 3, 65001)))),
			"1.0.0.0/8 [7] [] [1]; 1 MRT entries without an AS path",
		},
		"3: bogus ASes": {
			peers + ribRecord(net, entry(0, path(1, 4261181720)), entry(1, path(64512, 65000)), entry(2, path(1, 0, 7))),
			"1.0.0.0/8 [7 65000 4261181720] [] [1 1 1]",
		},
		"4: AS4_PATH":                 {oldRecord(net, 1, oldPath(1, asTrans)+as4Path(70000)), "1.0.0.0/8 [70000] [] [1]"},
		"4: longer AS4_PATH":          {oldRecord(net, 1, as4Path(1, 2, 70000)+oldPath(1, 7)), "1.0.0.0/8 [7] [] [1]"},
		"4: old aggregator":           {oldRecord(net, 1, oldPath(1, 7)+as4Path(70000)+aggregators(7)), "1.0.0.0/8 [7] [] [1]"},
		"4: new aggregator":           {oldRecord(net, 1, oldPath(1, asTrans)+as4Path(70000)+aggregators(asTrans)), "1.0.0.0/8 [70000] [] [1]"},
		"4: a set counts as one AS":   {oldRecord(net, 1, oldPath(1)+attribute(attrAS4Path, segment(u32, 1, 70000, 70001))), "1.0.0.0/8 [] [70000 70001] [1 1]"},
		"4: ignored in TABLE_DUMP_V2": {peers + ribRecord(net, entry(0, as4Path(70000)+path(1, 7))), "1.0.0.0/8 [7] [] [1]"},
		"5: other attributes": {
			peers + ribRecord("2001:db8::/32", entry(0, attribute(14, u16(2)+"\x01\x10"+strings.Repeat("\x20", 16)+"\x00\x10\x20\x02")+attribute(200, "?")+path(7))),
			"2001:db8::/32 [7] [] [1]",
		},
		"6: repeats in TABLE_DUMP": {
			oldRecord(net, 1, oldPath(7)) + oldRecord("2001:db8::/32", 1, oldPath(9)) + oldRecord(net, 2, oldPath(8)) + oldRecord(net, 3, oldPath(8)) + oldRecord(net, 1, oldPath(7)),
			"1.0.0.0/8 [8 7] [] [2 1]; 2001:db8::/32 [9] [] [1]",
		},
		"6: add-path": {peers + addPathRecord(3, path(7)) + ribRecord(net, entry(0, path(7)), entry(1, path(7))), "1.0.0.0/8 [7] [] [2]"},
		"7: default and private routes": {
			peers + ribRecord("10.0.0.0/8", entry(0, path(7))) + ribRecord("0.0.0.0/0", entry(0, path(7)), entry(1, path(7))),
			"0.0.0.0/0 [7] [] [2]; 10.0.0.0/8 [7] [] [1]",
		},
		"8: large record":         {peers + ribRecord(net, entry(0, huge), entry(1, huge)), "1.0.0.0/8 [7] [] [2]"},
		"8: bits past the length": {peers + ribRecord("1.255.0.0/9", entry(0, path(7))) + oldRecord("1.129.2.3/9", 9, oldPath(7)), "1.128.0.0/9 [7] [] [2]"},
		"8: bad attributes": {
			peers + ribRecord(net, entry(0, path(8)[:5]), entry(0, segments("\x02\x09abcd")), entry(1, segments(segment(u32, 9, 8))), entry(2, path(7))),
			"1.0.0.0/8 [7] [] [1]; 3 MRT entries with malformed attributes",
		},
		"9: no peer table": {ribRecord(net, entry(4, path(7)), entry(5, path(7))), "1.0.0.0/8 [7] [] [2]"},
		"9: new peer table": {
			peers + ribRecord(net, entry(0, path(7)), entry(1, path(8))) + peerTable(4, 3, 2) + ribRecord(net, entry(0, path(7)), entry(2, path(8))),
			"1.0.0.0/8 [7 8] [] [2 1]",
		},
		"sets": {
			peers + ribRecord(net, entry(0, segments(segment(u32, 2, 1), segment(u32, 1, 7, 8))), entry(1, segments(segment(u32, 1, 9, 9))), entry(2, path(7))),
			"1.0.0.0/8 [7 9] [8] [2 1 1]",
		},
		"mapped prefix": {peers + ribRecord("::ffff:1.0.0.0/104", entry(0, path(7))) + ribRecord(net, entry(1, path(7))), "1.0.0.0/8 [7] [] [2]"},
		"mapped block": {
			peers + ribRecord("::ffff:0:0/96", entry(0, path(8))) + ribRecord("0.0.0.0/0", entry(0, path(7))),
			"0.0.0.0/0 [7] [] [1]; 1 routes to ::ffff:0:0/96 left out",
		},
		"other records": {record(typeUpdates, 4, "x") + record(typeTableDumpV2, 3, "x") + addPathRecord(1, path(7)), "1.0.0.0/8 [7] [] [1]; 2 MRT records that are not unicast routes"},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, summary(t, c.dump)) })
	}
}

func TestBadMRT(t *testing.T) {
	good := ribRecord("1.0.0.0/8", entry(0, path(7)))
	resized := func(body string) string { return record(typeTableDumpV2, ribIPv4, body) }
	var crowded []string
	for as := range maxOrigins + 1 {
		crowded = append(crowded, entry(as, path(as)))
	}
	for _, c := range [][2]string{
		{good + resized(good[12:len(good)-1]), "offset 37: its content does not match its length"},
		{resized(good[12:] + "x"), "offset 0: its content does not match its length"},
		{resized(u32(0) + "\x21abcde" + u16(0)), "the prefix length is 33, but the address has only 32 bits"},
		{good[:8] + u32(maxRecord+1), "over the limit of 16 MiB"},
		{ribRecord("1.0.0.0/8", crowded...), "over the limit of 1024 ASes"},
		{record(typeUpdates, 4, "x"), "BGP updates, not a routing table"},
		{peerTable(1), "holds no routes"},
		{good + later(2*time.Hour, peerTable(1)), "joins the dumps of 2026-06-01T12:00:00Z and 2026-06-01T14:00:00Z"},
		{good + later(-2*time.Hour, oldRecord("1.0.0.0/8", 1, oldPath(7))), "joins the dumps"},
	} {
		_, err := parse(c[0])
		assert.ErrorContains(t, err, c[1])
	}
}

func TestMRTIsDatedByItsFirstRecord(t *testing.T) {
	routes, err := parse(peerTable(1) + later(90*time.Minute, ribRecord("1.0.0.0/8", entry(0, path(7)))))
	require.NoError(t, err)
	assert.Equal(t, noon, routes[0].Snapshot)
}

var everyRecord = []string{
	oldRecord("1.0.0.0/8", 1, oldPath(1, asTrans)+as4Path(70000)), peerTable(1, 2), oldRecord("2001:db8::/32", 1, oldPath(7)),
	ribRecord("2001:db8::/33", entry(0, path(1, 7)), entry(1, path(8))), addPathRecord(2, path(9)), record(typeTableDumpV2, 6, "skipped"),
}

func TestCutMRTIsAnError(t *testing.T) {
	var whole string
	for _, r := range everyRecord {
		for cut := 1; cut < len(r); cut++ {
			_, err := parse(whole + r[:cut])
			require.Error(t, err, "cut at %d", len(whole)+cut)
			require.NotErrorIs(t, err, io.EOF)
			if len(whole)+cut >= 8 {
				require.ErrorContains(t, err, fmt.Sprintf("offset %d: unexpected EOF", len(whole)))
			}
		}
		whole += r
	}
}

// This test checks the tally against a plain map. The entries come in random order and from
// more than 64 peers, and there are enough of them to cause merges during the read.
func TestMRTInAnyOrderMatchesAMap(t *testing.T) {
	assert.EqualValues(t, 32, unsafe.Sizeof(sighting{}))
	random, want := rand.New(rand.NewPCG(1, 2)), peerSets{}
	var dump strings.Builder
	for range 10 * pageSize {
		prefix, peer, as := fmt.Sprintf("1.%d.0.0/%d", random.IntN(200), 16+random.IntN(4)), random.IntN(200), random.IntN(3)
		dump.WriteString(ribRecord(prefix, entry(peer, path(as))))
		want.add(prefix, fmt.Sprint(as), fmt.Sprint(peer))
	}
	routes, err := parse(dump.String())
	require.NoError(t, err)
	want.check(t, routes)
}

// peerSets holds the peers that see each "prefix origin".
type peerSets map[string]map[string]bool

func (s peerSets) add(prefix, origin, peer string) {
	key := netip.MustParsePrefix(prefix).Masked().String() + " " + origin
	if s[key] == nil {
		s[key] = map[string]bool{}
	}
	s[key][peer] = true
}

func (s peerSets) check(t *testing.T, routes []Route) {
	t.Helper()
	pairs := 0
	for i, r := range routes {
		require.True(t, i == 0 || routes[i-1].Prefix.Compare(r.Prefix) < 0, "%v is out of order", r.Prefix)
		for j, as := range slices.Concat(r.Origins, r.Set) {
			key := fmt.Sprint(r.Prefix, " ", as)
			require.NotZero(t, r.Peers[j], key)
			require.Len(t, s[key], int(r.Peers[j]), key)
			pairs++
		}
	}
	assert.Equal(t, len(s), pairs)
}

func compareWithBgpdump(t *testing.T, file string) {
	t.Helper()
	out, err := exec.Command(testenv.Tool(t, "bgpdump"), "-m", file).Output()
	require.NoError(t, err)
	want := peerSets{}
	for line := range strings.Lines(string(out)) {
		fields := strings.SplitN(line, "|", 9)
		path := fields[6]
		if strings.HasSuffix(fields[0], "_AP") { // the path id comes first
			path = fields[7]
		}
		for origin := range strings.SplitSeq(strings.Trim(path[strings.LastIndexByte(path, ' ')+1:], "{}"), ",") {
			if origin != "" {
				want.add(fields[5], origin, fields[3]+" "+fields[4])
			}
		}
	}
	routes, err := mpat.Collect(t.Context(), Files(file))
	require.NoError(t, err)
	want.check(t, routes)
}

func TestMRTSamplesMatchBgpdump(t *testing.T) {
	testenv.Slow(t)
	for _, name := range []string{
		"rib.20140523.0600.head.bz2", "rib6.20151101.0600.head.bz2", "rib.20080501.0644.head.bz2", "bview.20190417.0800.gz",
		"bview.ipv4_unicast_add_path.gz", "bird-mrtdump_rib", "openbgpd_rib_table", "openbgpd_rib_table-v2",
	} {
		t.Run(name, func(t *testing.T) { compareWithBgpdump(t, testenv.Shared(t, "data/mrt/"+name)) })
	}
}

// None of the real samples has an AS4_PATH, so this test builds a dump that does.
func TestAS4PathMatchesBgpdump(t *testing.T) {
	aggregator4 := attribute(attrAS4Aggregator, u32(70000)+u32(1))
	file := filepath.Join(t.TempDir(), "dump")
	require.NoError(t, os.WriteFile(file, []byte(oldRecord("1.0.0.0/8", 1, oldPath(1, asTrans)+as4Path(70000))+
		oldRecord("2.0.0.0/8", 1, oldPath(1, 7)+as4Path(1, 2, 70000))+
		oldRecord("3.0.0.0/8", 1, oldPath(1, 7)+attribute(attrAggregator, u16(7)+u32(1))+as4Path(70000)+aggregator4)+
		oldRecord("4.0.0.0/8", 1, oldPath(1, asTrans)+attribute(attrAggregator, u16(asTrans)+u32(1))+as4Path(70000)+aggregator4)), 0o600))
	compareWithBgpdump(t, file)
}

// For this sample bgpdump prints nothing.
func TestMRTSampleWithoutAPeerTable(t *testing.T) {
	routes, err := mpat.Collect(t.Context(), Files(testenv.Shared(t, "data/mrt/bview.20140112.1600_3samples.bz2")))
	require.NoError(t, err)
	require.Len(t, routes, 2)
	assert.Equal(t, "1.0.0.0/24 [15169] 1.0.20.0/23 [2519]", fmt.Sprint(routes[0].Prefix, routes[0].Origins, routes[1].Prefix, routes[1].Origins))
}

func FuzzMRT(f *testing.F) {
	for _, seed := range append(slices.Clone(everyRecord), strings.Join(everyRecord, "")) {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		to := table{counts: map[string]int64{}, emit: func(r Route) error {
			checkRoute(t, r)
			require.NotContains(t, r.Peers, uint32(0))
			return nil
		}}
		if (mrtFormat{}).read(bufio.NewReader(bytes.NewReader(content)), &to) == nil {
			_ = to.origins.routes(to.add)
		}
	})
}
