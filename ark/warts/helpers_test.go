package warts_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mpat-go/mpat/ark/warts"
)

func encode(t require.TestingT, traces ...warts.Trace) []byte {
	var out bytes.Buffer
	encoder := warts.NewEncoder(&out)
	for i := range traces {
		require.NoError(t, encoder.Encode(&traces[i]))
	}
	return out.Bytes()
}

// decode returns the traces up to a clean end or an error.
func decode(data []byte) (traces []warts.Trace, err error) {
	for decoder := warts.NewDecoder(bytes.NewReader(data)); ; {
		var trace warts.Trace
		if err := decoder.Decode(&trace); errors.Is(err, io.EOF) {
			return traces, nil
		} else if err != nil {
			return traces, err
		}
		traces = append(traces, trace)
	}
}

// record frames a body that is spelled out byte by byte.
func record(kind byte, body ...byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0x12, 0x05, 0, kind}, uint32(len(body))), body...)
}

// generate returns the same varied traces for the same seed.
func generate(seed, n int) []warts.Trace {
	list := &warts.List{ID: 7, Name: "team", Description: "all /24s", Monitor: "tst-zz"}
	start := time.Unix(1_700_000_000, 0).UTC()
	cycles := []*warts.Cycle{nil, {List: list, ID: 41, Start: start}, {List: list, ID: 42, Start: start, Stop: start.Add(time.Hour), Hostname: "box"}}
	generator := rapid.Custom(func(t *rapid.T) warts.Trace { return drawer{T: t, ipv6: rapid.Bool().Draw(t, "")}.trace() })
	traces := make([]warts.Trace, n)
	for i := range traces {
		traces[i] = generator.Example(seed*n + i)
		if cycle := cycles[i%len(cycles)]; cycle != nil {
			traces[i].List, traces[i].Cycle = list, cycle
		}
	}
	return traces
}

type drawer struct {
	*rapid.T
	ipv6 bool
}

func (d drawer) u8() uint8                  { return rapid.Uint8().Draw(d.T, "") }
func (d drawer) u16() uint16                { return rapid.Uint16().Draw(d.T, "") }
func (d drawer) u32() uint32                { return rapid.Uint32().Draw(d.T, "") }
func (d drawer) pick(values ...uint8) uint8 { return rapid.SampledFrom(values).Draw(d.T, "") }
func (d drawer) upTo(n uint8) uint8         { return rapid.Uint8Max(n).Draw(d.T, "") }
func (d drawer) maybe() bool                { return d.upTo(3) == 3 }

func (d drawer) time() time.Time {
	return time.Unix(1e9+int64(d.u32()>>2), int64(d.u32()%1e6)*1000).UTC()
}

// addr draws from few addresses, so that records refer back to them.
func (d drawer) addr() netip.Addr {
	if d.ipv6 {
		return netip.AddrFrom16([16]byte{0: 0x2a, 15: d.upTo(9)})
	}
	return netip.AddrFrom4([4]byte{8, 8, 8, d.upTo(9)})
}

func (d drawer) trace() warts.Trace {
	t := warts.Trace{
		Destination: d.addr(), Start: d.time(), Method: warts.Method(1 + d.upTo(5)), Flags: warts.TraceFlags(d.u16() & 0x7ff),
		SourcePort: d.u16(), DestinationPort: d.u16(), ProbeSize: d.u16(), FragmentOffset: d.u16(), TOS: d.u8(), UserID: d.u32(),
		FirstHop: 1 + d.upTo(2), HopLimit: d.u8(), Attempts: d.u8(), ParallelTTLs: 1 + d.upTo(4), GapLimit: d.u8(),
		GapAction: d.upTo(2), Loops: d.u8(), LoopAction: d.upTo(1), Confidence: d.pick(0, 95, 99),
		Timeout: time.Duration(d.u8()) * time.Second, ProbeWait: time.Duration(d.u8()) * 10 * time.Millisecond,
		StopReason: warts.StopReason(d.upTo(9)), StopData: d.u8(), HopCount: 30 + d.upTo(225), ProbesSent: d.u16(),
		Hops: d.hops(int(d.upTo(12))),
	}
	if !d.maybe() {
		t.Source = d.addr()
	}
	if d.maybe() {
		t.Router, t.StopHop, t.Error = d.addr(), d.upTo(30), "no route"
	}
	if d.maybe() {
		t.LastDitch = d.hops(1)
		t.PathMTU = &warts.PathMTU{
			Version: 2, InterfaceMTU: d.u16(), PathMTU: d.u16(), FirstHopMTU: d.u16(), Hops: d.hops(2),
			Notes: []warts.MTUNote{{Kind: 1, NextHopMTU: d.u16(), Hop: 1}, {Kind: 3, Hop: -1}},
		}
		t.Doubletree = &warts.Doubletree{FirstHop: d.u8(), Flags: d.upTo(1), LocalStop: d.addr(), GlobalStop: d.addr(), LocalStopSet: "set"}
	}
	return t
}

func (d drawer) hops(n int) (hops []warts.Hop) {
	for range n {
		h := warts.Hop{
			Addr: d.addr(), RTT: time.Duration(d.u32()>>1) * time.Microsecond, Flags: warts.HasReplyTTL, ProbeTTL: 1 + d.upTo(29),
			Attempt: 1 + d.upTo(9), ProbeSize: d.u16(), ReplyTTL: d.u8(), ReplyTOS: d.u8(), ReplySize: d.u16(), ReplyIPID: d.u16(),
		}
		if d.maybe() {
			h.Flags, h.TCPFlags = h.Flags|warts.TCPReply, d.u8()
		} else {
			h.ICMPType, h.ICMPCode, h.NextHopMTU = d.pick(11, 3, 0, 1, 2, 129), d.pick(0, 3, 4, 13), d.u16()
			h.QuotedLength, h.QuotedTTL, h.QuotedTOS = d.u16(), d.upTo(2), d.u8()
		}
		if d.maybe() {
			h.Name, h.Sent = "r1.example.net", d.time()
			h.Extensions = []warts.Extension{
				{Class: 1, Type: 1, Data: binary.BigEndian.AppendUint64(nil, rapid.Uint64().Draw(d.T, ""))},
				{Class: 2, Type: d.u8(), Data: []byte{d.u8()}},
			}
		}
		hops = append(hops, h)
	}
	slices.SortStableFunc(hops, func(a, b warts.Hop) int { return int(a.ProbeTTL) - int(b.ProbeTTL) })
	return hops
}
