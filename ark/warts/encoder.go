package warts

import (
	"fmt"
	"io"
	"math"
	"net/netip"
	"time"
)

// An Encoder writes traces as uncompressed warts, with inline addresses.
type Encoder struct {
	out    io.Writer
	lists  map[*List]uint32 // file ids
	cycles map[*Cycle]uint32
	builder
}

// NewEncoder returns an encoder that writes to w, with one call of Write for each trace.
func NewEncoder(w io.Writer) *Encoder {
	return &Encoder{
		out: w, lists: map[*List]uint32{nil: 0}, cycles: map[*Cycle]uint32{nil: 0},
		builder: builder{addrs: map[netip.Addr]uint32{}},
	}
}

// Encode writes a trace. It first writes the trace's list and cycle, unless it has seen
// those pointers before. A trace that the format cannot hold is an error and is not written.
// After an error, every call returns that error again.
func (e *Encoder) Encode(t *Trace) error {
	if e.err != nil {
		return e.err
	}
	e.data = e.data[:0]
	list, cycle := e.list(t.List), e.cycle(t.Cycle)
	e.record(traceRecord, func() {
		e.parameters(func() {
			field(&e.builder, 1, list, e.u32)
			field(&e.builder, 2, cycle, e.u32)
			e.traceFields(t)
		})
		e.hops(t.Hops)
		e.trailingBlocks(t)
	})
	if e.err != nil {
		e.err = fmt.Errorf("encoding the trace to %v: %w", t.Destination, e.err)
	} else {
		_, e.err = e.out.Write(e.data)
	}
	return e.err
}

func (e *Encoder) list(l *List) uint32 {
	if _, known := e.lists[l]; !known {
		e.lists[l] = uint32(len(e.lists))
		e.record(listRecord, func() {
			e.u32(e.lists[l])
			e.u32(l.ID)
			e.string(l.Name)
			e.parameters(func() {
				nonZero(&e.builder, 1, l.Description, e.string)
				nonZero(&e.builder, 2, l.Monitor, e.string)
			})
		})
	}
	return e.lists[l]
}

func (e *Encoder) cycle(c *Cycle) uint32 {
	if _, known := e.cycles[c]; !known {
		list := e.list(c.List)
		e.cycles[c] = uint32(len(e.cycles))
		e.record(cycleStartRecord, func() {
			e.u32(e.cycles[c])
			e.u32(list)
			e.u32(c.ID)
			e.seconds(c.Start)
			e.parameters(func() {
				nonZero(&e.builder, 1, c.Stop, e.seconds)
				nonZero(&e.builder, 2, c.Hostname, e.string)
			})
		})
	}
	return e.cycles[c]
}

func (b *builder) traceFields(t *Trace) {
	for i := range t.Hops {
		if ttl := t.Hops[i].ProbeTTL; t.HopCount != 0 && ttl > t.HopCount {
			b.failf("HopCount is %d, but there is a reply at TTL %d", t.HopCount, ttl)
		}
	}
	field(b, 5, t.Start, b.timeval)
	field(b, 6, uint8(t.StopReason), b.u8)
	field(b, 7, t.StopData, b.u8)
	nonZero(b, 8, uint8(t.Flags), b.u8)
	field(b, 9, t.Attempts, b.u8)
	field(b, 10, t.HopLimit, b.u8)
	field(b, 11, uint8(t.Method), b.u8)
	field(b, 12, t.ProbeSize, b.u16)
	field(b, 13, t.SourcePort, b.u16)
	field(b, 14, t.DestinationPort, b.u16)
	field(b, 15, max(t.FirstHop, 1), b.u8)
	field(b, 16, t.TOS, b.u8)
	field(b, 17, uint8(b.fit("Timeout in seconds", int64(t.Timeout/time.Second), math.MaxUint8)), b.u8)
	field(b, 18, t.Loops, b.u8)
	field(b, 19, uint16(t.HopCount), b.u16)
	field(b, 20, t.GapLimit, b.u8)
	field(b, 21, t.GapAction, b.u8)
	field(b, 22, t.LoopAction, b.u8)
	field(b, 23, t.ProbesSent, b.u16)
	field(b, 24, uint8(b.fit("ProbeWait in hundredths of a second", t.ProbeWait.Milliseconds()/10, math.MaxUint8)), b.u8)
	field(b, 25, t.Confidence, b.u8)
	nonZero(b, 26, t.Source, b.address)
	field(b, 27, t.Destination, b.address)
	nonZero(b, 28, t.UserID, b.u32)
	nonZero(b, 29, t.FragmentOffset, b.u16)
	nonZero(b, 30, t.Router, b.defineAddress)
	if t.ParallelTTLs > 1 {
		field(b, 31, t.ParallelTTLs, b.u8)
	}
	if t.Flags > math.MaxUint8 {
		field(b, 32, uint32(t.Flags), b.u32)
	}
	nonZero(b, 33, t.StopHop, b.u8)
	nonZero(b, 34, t.Error, b.string)
}

func (b *builder) hops(hops []Hop) {
	b.count("the number of hops", len(hops))
	for i := range hops {
		b.parameters(func() { b.hopFields(&hops[i]) })
	}
}

func (b *builder) hopFields(h *Hop) {
	if h.ProbeTTL == 0 {
		b.failf("the hop %v has no ProbeTTL", h.Addr)
	}
	var usual Hop // what a reader assumes of absent fields
	if h.QuotesProbe() {
		usual.QuotedLength, usual.QuotedTTL = h.ProbeSize, 1
	}
	field(b, 2, h.ProbeTTL, b.u8)
	field(b, 3, h.ReplyTTL, b.u8)
	field(b, 4, uint8(h.Flags), b.u8)
	field(b, 5, h.Attempt-1, b.u8)
	field(b, 6, uint32(b.fit("RTT in microseconds", h.RTT.Microseconds(), math.MaxUint32)), b.u32)
	if icmp := uint16(h.ICMPType)<<8 | uint16(h.ICMPCode); h.IsICMP() || icmp != 0 {
		field(b, 7, icmp, b.u16)
	}
	field(b, 8, h.ProbeSize, b.u16)
	field(b, 9, h.ReplySize, b.u16)
	nonZero(b, 10, h.ReplyIPID, b.u16)
	field(b, 11, h.ReplyTOS, b.u8)
	nonZero(b, 12, h.NextHopMTU, b.u16)
	if h.QuotedLength != usual.QuotedLength {
		field(b, 13, h.QuotedLength, b.u16)
	}
	if h.QuotedTTL != usual.QuotedTTL {
		field(b, 14, h.QuotedTTL, b.u8)
	}
	nonZero(b, 15, h.TCPFlags, b.u8)
	nonZero(b, 16, h.QuotedTOS, b.u8)
	if len(h.Extensions) > 0 {
		field(b, 17, h.Extensions, b.extensions)
	}
	field(b, 18, h.Addr, b.address)
	nonZero(b, 19, h.Sent, b.timeval)
	nonZero(b, 20, h.Name, b.string)
}

func (b *builder) extensions(extensions []Extension) {
	b.sized("the size of a hop's extensions", 0, math.MaxUint16, func() {
		for _, e := range extensions {
			b.count("the size of an extension", len(e.Data))
			b.data = append(append(b.data, e.Class, e.Type), e.Data...)
		}
	})
}

func (b *builder) trailingBlocks(t *Trace) {
	block := func(kind uint16, write func()) { b.sized("the size of a trailing block", kind<<12, 0xfff, write) }
	if t.PathMTU != nil {
		block(pathMTUBlock, func() { b.pathMTU(t.PathMTU) })
	}
	if len(t.LastDitch) > 0 {
		block(lastDitchBlock, func() {
			b.parameters(func() {})
			b.hops(t.LastDitch)
		})
	}
	if t.Doubletree != nil {
		block(doubletreeBlock, func() { b.doubletree(t.Doubletree) })
	}
	b.u16(0)
}

func (b *builder) pathMTU(p *PathMTU) {
	b.parameters(func() {
		field(b, 1, p.InterfaceMTU, b.u16)
		field(b, 2, p.PathMTU, b.u16)
		nonZero(b, 3, p.FirstHopMTU, b.u16)
		field(b, 4, p.Version, b.u8)
		nonZero(b, 5, uint8(b.fit("the number of path MTU notes", int64(len(p.Notes)), math.MaxUint8)), b.u8)
	})
	b.hops(p.Hops)
	for _, note := range p.Notes {
		b.parameters(func() {
			field(b, 1, note.Kind, b.u8)
			nonZero(b, 2, note.NextHopMTU, b.u16)
			if note.Hop != -1 {
				field(b, 3, uint16(b.fit("the hop of a path MTU note", int64(note.Hop), int64(len(p.Hops)-1))), b.u16)
			}
		})
	}
}

func (b *builder) doubletree(t *Doubletree) {
	b.parameters(func() {
		field(b, 3, t.FirstHop, b.u8)
		nonZero(b, 4, t.LocalStop, b.address)
		nonZero(b, 5, t.GlobalStop, b.address)
		nonZero(b, 6, t.LocalStopSet, b.string)
		nonZero(b, 7, t.Flags, b.u8)
	})
}
