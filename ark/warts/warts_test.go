package warts_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/testenv"
)

func sample(t *testing.T, name string) []byte {
	data, err := os.ReadFile(testenv.Shared(t, "data/warts/"+name))
	require.NoError(t, err)
	return data
}

func TestRoundTrip(t *testing.T) {
	want := generate(2, 500)
	got, err := decode(encode(t, want...))
	require.NoError(t, err)
	require.Len(t, got, len(want))
	for i := range want {
		require.Equal(t, want[i], got[i])
	}
}

func TestDecodingIntoOneTraceLeavesNothingOver(t *testing.T) {
	want := generate(3, 100)
	decoder := warts.NewDecoder(bytes.NewReader(encode(t, want...)))
	var reused warts.Trace
	for i := range want {
		require.NoError(t, decoder.Decode(&reused))
		require.Equal(t, asScamper(&want[i]), asScamper(&reused))
		require.Equal(t, want[i].PathMTU, reused.PathMTU)
	}
	require.Equal(t, io.EOF, decoder.Decode(&reused))
}

func TestDecodingDoesNotAllocate(t *testing.T) {
	addr := netip.MustParseAddr("8.8.8.8")
	trace := warts.Trace{Destination: addr, Hops: []warts.Hop{{Addr: addr, ProbeTTL: 1}}}
	decoder := warts.NewDecoder(bytes.NewReader(bytes.Repeat(encode(t, trace), 101)))
	assert.Zero(t, testing.AllocsPerRun(100, func() { require.NoError(t, decoder.Decode(&trace)) }))
}

// These are the fields that sc_warts2json does not print.
func TestOptionalFields(t *testing.T) {
	traces, err := decode(sample(t, "constructed/optional-fields.warts"))
	require.NoError(t, err)
	require.Len(t, traces, 7)
	addr := netip.MustParseAddr
	assert.Equal(t, warts.LookUpNames, traces[0].Flags)
	mtu := traces[1].PathMTU
	require.Len(t, mtu.Hops, 2)
	assert.Equal(t, &warts.PathMTU{Version: 2, InterfaceMTU: 1500, PathMTU: 1400, Hops: mtu.Hops, Notes: []warts.MTUNote{{Kind: 1, NextHopMTU: 1400}}}, mtu)
	assert.Equal(t, addr("145.145.17.88"), mtu.Hops[0].Addr)
	require.Len(t, traces[2].LastDitch, 1)
	assert.Equal(t, addr("8.8.8.8"), traces[2].LastDitch[0].Addr)
	assert.Equal(t, &warts.Doubletree{FirstHop: 2, Flags: 1, LocalStop: addr("192.42.115.1"), GlobalStop: addr("72.14.1.1"), LocalStopSet: "lss"}, traces[3].Doubletree)
	assert.Equal(t, []uint8{3, 3}, []uint8{traces[4].ParallelTTLs, traces[4].StopHop})
	assert.Equal(t, "could not get source address", traces[5].Error)
	assert.Equal(t, "tst-zz", traces[6].Cycle.Hostname)
	assert.Equal(t, "allpref24", traces[6].List.Name)
}

func TestJoinedFiles(t *testing.T) {
	old := sample(t, "constructed/address-records.warts")
	// Its addresses differ from the sample's, under the same ids.
	otherOld := slices.Concat(
		record(1, 0, 0, 0, 1, 0, 0, 0, 9, 'x', 0, 0),
		record(5, 1, 1, 9, 9, 9, 9),
		record(6, 0x08, 0, 4, 0, 0, 0, 1, 0, 0, 0, 0),
	)
	parts := [][]byte{old, otherOld, sample(t, "trace_192.172.226.122_20250923_230514.warts"), old, encode(t, generate(4, 5)...)}
	var want []warts.Trace
	for _, part := range parts {
		traces, err := decode(part)
		require.NoError(t, err)
		want = append(want, traces...)
	}
	got, err := decode(slices.Concat(parts...))
	require.NoError(t, err)
	assert.Len(t, got, 40+1+6+40+5)
	assert.Equal(t, want, got)
}

func TestCutAtEveryOffset(t *testing.T) {
	data := slices.Concat(record(7, 1, 2, 3), record(5, 1, 1, 9, 9, 9, 9), encode(t, generate(5, 4)...))
	start, next, whole := 0, 0, 0
	for size := range data {
		if size == next {
			if size > 0 && data[start+3] == 6 {
				whole++
			}
			start, next = next, next+8+int(binary.BigEndian.Uint32(data[next+4:]))
		}
		traces, err := decode(data[:size])
		require.Len(t, traces, whole)
		if size == start {
			require.NoError(t, err)
			continue
		}
		require.ErrorIs(t, err, io.ErrUnexpectedEOF, "cut at %d", size)
		place, ok := errors.AsType[*warts.Error](err)
		require.True(t, ok)
		require.EqualValues(t, start, place.Offset)
	}
}

func TestTracesCutInsideAWholeRecordAreErrors(t *testing.T) {
	for _, trace := range generate(6, 20) {
		trace.List, trace.Cycle = nil, nil
		body := encode(t, trace)[8:]
		for size := range body {
			_, err := decode(record(6, body[:size]...))
			require.Error(t, err, "cut at %d of %d", size, len(body))
		}
	}
}

func TestCorruptRecords(t *testing.T) {
	destination := []byte{0x80, 0x80, 0x80, 0x20, 0, 6, 4, 1, 8, 8, 8, 8}
	trace := func(rest ...byte) []byte { return record(6, slices.Concat(destination, rest)...) }
	for want, data := range map[string][]byte{
		"not warts: it starts with 0x7b22":   []byte(`{"type":"trace"}`),
		"its type or its length is 0":        record(6),
		"over the limit of 16 MiB":           {0x12, 0x05, 0, 6, 1, 0, 0, 1},
		"file id is 2 where 1 is next":       record(1, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0),
		"list 1 was never declared":          record(2, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0),
		"cycle 3 was never declared":         record(4, 0, 0, 0, 3, 0, 0, 0, 1, 0),
		"check value 2 instead of 1":         record(5, 2, 1, 8, 8, 8, 8),
		"address of type 2 has 4 bytes":      record(5, 1, 2, 8, 8, 8, 8),
		"address 1 was never declared":       record(6, 0x08, 0, 4, 0, 0, 0, 1, 0, 0, 0, 0),
		"it has no destination":              record(6, 0, 0, 0, 0, 0),
		"its hop count is 256":               record(6, 0x80, 0x80, 0x10, 0, 2, 1, 0),
		"lacks its address or its TTL":       trace(0, 1, 0, 0, 0),
		"refers to address 1 of 1":           trace(0, 1, 0x82, 0x80, 0x08, 0, 6, 1, 0, 0, 0, 0, 1, 0, 0),
		"runs past the end":                  trace(0, 1, 0x82, 0x80, 0x08, 0, 5, 1, 0, 0, 0, 0, 0, 0, 0),
		"two trailing blocks of kind 3":      trace(0, 0, 0x30, 1, 0, 0x30, 1, 0, 0, 0),
		"note names hop 0 of 0":              trace(0, 0, 0x10, 11, 0x10, 0, 1, 1, 0, 0, 0x04, 0, 2, 0, 0, 0, 0),
		"2 bytes follow its end":             trace(0, 0, 0, 0, 0, 0),
		"count is 1, but it has a reply at ": record(6, 0x80, 0x80, 0x90, 0x20, 0, 8, 0, 1, 4, 1, 8, 8, 8, 8, 0, 1, 0x82, 0x80, 0x08, 0, 6, 2, 0, 0, 0, 0, 0, 0, 0),
	} {
		decoder := warts.NewDecoder(bytes.NewReader(append(record(7, 0), data...)))
		err := decoder.Decode(new(warts.Trace))
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "offset 9:", want)
		assert.Equal(t, err, decoder.Decode(new(warts.Trace)))
	}
}

func TestEncoderRefusesWhatTheFormatCannotHold(t *testing.T) {
	for want, spoil := range map[string]func(*warts.Trace){
		"has no address":    func(t *warts.Trace) { t.Destination = netip.Addr{} },
		"has no ProbeTTL":   func(t *warts.Trace) { t.Hops[0].ProbeTTL = 0 },
		"HopCount is 1":     func(t *warts.Trace) { t.HopCount = 1 },
		"RTT":               func(t *warts.Trace) { t.Hops[0].RTT = 2 * time.Hour },
		"Unix time":         func(t *warts.Trace) { t.Start = time.Unix(-1, 0) },
		"holds a NUL":       func(t *warts.Trace) { t.List = &warts.List{Name: "a\x00"} },
		"a parameter block": func(t *warts.Trace) { t.Error = strings.Repeat("x", 1<<16) },
		"number of hops":    func(t *warts.Trace) { t.Hops = slices.Repeat(t.Hops, 1<<16) },
		"a trailing block":  func(t *warts.Trace) { t.LastDitch = slices.Repeat(t.Hops, 300) },
	} {
		addr := netip.MustParseAddr("8.8.8.8")
		trace := warts.Trace{Destination: addr, Hops: []warts.Hop{{Addr: addr, ProbeTTL: 2}}}
		spoil(&trace)
		var out bytes.Buffer
		assert.ErrorContains(t, warts.NewEncoder(&out).Encode(&trace), want)
		assert.Zero(t, out.Len())
	}
}

func TestFilesCountsOtherMeasurements(t *testing.T) {
	var paths []string
	for _, name := range []string{"rr_test", "test_warts", "tracelb_google_dns_v6_default", "dns_1.1.1.1_20250923_221343", "trace_test"} {
		paths = append(paths, testenv.Shared(t, "data/warts/"+name+".warts"))
	}
	stats, err := mpat.From(warts.Files(paths...)).Run(t.Context(), mpat.SinkFunc[warts.Trace](func(context.Context, []warts.Trace) error { return nil }))
	require.NoError(t, err)
	assert.EqualValues(t, 1, stats.Read)
	assert.Equal(t, map[string]int64{"skipped ping records": 2, "skipped tracelb records": 1, "skipped host records": 136}, stats.Counts)
}

func TestFilesDeliversTracesUpToAFault(t *testing.T) {
	want := generate(7, 1500)
	data := encode(t, want...)
	path := filepath.Join(t.TempDir(), "cut.warts")
	require.NoError(t, os.WriteFile(path, append(data, 0x12), 0o600))
	var got []warts.Trace
	var last error
	for batch, err := range warts.Files(path).Batches(t.Context()) {
		got, last = append(got, batch...), err
	}
	assert.EqualError(t, last, fmt.Sprintf("read %s: warts record at offset %d: unexpected EOF", path, len(data)))
	assert.True(t, assert.ObjectsAreEqual(want, got))
}

// Whatever decodes must survive being written and read again.
func decodeMultipath(data []byte) (traces []warts.Multipath, err error) {
	decoder := warts.NewDecoder(bytes.NewReader(data))
	decoder.OnMultipath = func(m *warts.Multipath) error {
		traces = append(traces, *m)
		traces[len(traces)-1].Replies = slices.Clone(m.Replies)
		return nil
	}
	for err == nil {
		err = decoder.Decode(new(warts.Trace))
	}
	return traces, err
}

// smallMultipath is a tracelb to ::ffff:9.9.9.9 with one node and one link, on which flow 7 got one reply.
var smallMultipath = slices.Concat(
	[]byte{0x80, 0x82, 0x86, 0x01, 0, 23, 2, 0, 1, 0, 1, 16, 2}, netip.MustParseAddr("::ffff:9.9.9.9").AsSlice(),
	[]byte{0x10, 0, 18, 16, 2}, netip.MustParseAddr("::ffff:4.0.0.1").AsSlice(),
	[]byte{0x05, 0, 3, 0, 0, 1}, []byte{0x01, 0, 2, 0, 1},
	[]byte{0x1f, 0, 14, 0, 0, 0, 1, 0, 0, 0, 0, 0, 7, 2, 0, 0, 1},
	[]byte{0x91, 0x08, 0, 15, 0, 0, 0, 1, 0, 0, 0, 9, 11, 0, 0, 0, 0, 0, 1},
)

func TestMultipath(t *testing.T) {
	traces, err := decodeMultipath(record(8, smallMultipath...))
	require.Equal(t, io.EOF, err)
	hop := warts.Hop{Addr: netip.MustParseAddr("4.0.0.1"), Sent: time.Unix(1, 0).UTC(), RTT: 9 * time.Microsecond, ProbeTTL: 2, Attempt: 1, ICMPType: 11}
	assert.Equal(t, []warts.Multipath{{
		Destination: netip.MustParseAddr("9.9.9.9"), Method: warts.VaryICMPChecksum, Replies: []warts.FlowReply{{Hop: hop, FlowID: 7}},
	}}, traces)

	for size := 1; size < len(smallMultipath); size++ {
		traces, err := decodeMultipath(record(8, smallMultipath[:size]...))
		require.ErrorContains(t, err, "warts record at offset 0: tracelb: ", "a body of %d bytes", size)
		require.Empty(t, traces)
	}
	_, err = decodeMultipath(record(8, slices.Concat(smallMultipath, []byte{0})...))
	assert.ErrorContains(t, err, "1 bytes follow its end")
}

func FuzzMultipath(f *testing.F) {
	f.Add(smallMultipath)
	f.Fuzz(func(t *testing.T, body []byte) {
		traces, _ := decodeMultipath(record(8, body...))
		for _, trace := range traces {
			require.True(t, trace.Destination.IsValid())
			for _, reply := range trace.Replies {
				require.True(t, reply.Addr.IsValid() && reply.ProbeTTL > 0)
			}
		}
	})
}

func FuzzDecode(f *testing.F) {
	for seed := range 8 {
		f.Add(encode(f, generate(seed, 2)...))
	}
	f.Add(slices.Concat(record(5, 1, 1, 9, 9, 9, 9), record(6, 0x08, 0, 4, 0, 0, 0, 1, 0, 0, 0, 0)))
	f.Fuzz(func(t *testing.T, data []byte) {
		traces, _ := decode(data)
		for _, trace := range traces {
			var out bytes.Buffer
			if warts.NewEncoder(&out).Encode(&trace) != nil {
				continue // an old record can outgrow a block when its addresses go inline
			}
			again, err := decode(out.Bytes())
			require.NoError(t, err)
			require.Equal(t, []warts.Trace{trace}, again)
		}
	})
}
