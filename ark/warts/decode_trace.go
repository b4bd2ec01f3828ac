package warts

import (
	"bytes"
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// The numbers in this file are those of the fields in scamper's warts(5).

func (d *Decoder) trace(t *Trace) {
	*t = Trace{Hops: t.Hops[:0]}
	d.recordAddrs = d.recordAddrs[:0]
	d.traceParameters(t)
	d.settleFamily(&t.Source, &t.Destination)
	t.Hops = d.hops(t.Hops)
	var highest uint8
	for i := range t.Hops {
		highest = max(highest, t.Hops[i].ProbeTTL)
	}
	if t.HopCount = cmp.Or(t.HopCount, highest); t.HopCount < highest {
		d.failf("its hop count is %d, but it has a reply at TTL %d", t.HopCount, highest)
	}
	t.FirstHop, t.ParallelTTLs = max(t.FirstHop, 1), max(t.ParallelTTLs, 1)
	d.trailingBlocks(t)
	if d.at < len(d.data) {
		d.failf("%d bytes follow its end", len(d.data)-d.at)
	}
}

// settleFamily decides by its destination whether a record is IPv4. Converters
// such as pantrace write every IPv4 address mapped, but keep IPv4's ICMP types.
func (d *Decoder) settleFamily(source, destination *netip.Addr) {
	if !destination.IsValid() {
		d.failf("it has no destination")
	}
	d.inIPv4 = destination.Unmap().Is4()
	*source, *destination = d.inFamily(*source), d.inFamily(*destination)
}

func (d *Decoder) inFamily(addr netip.Addr) netip.Addr {
	if d.inIPv4 {
		return addr.Unmap()
	}
	return addr
}

// commonParameters reads the first five fields, which multipath traces have too.
func (d *Decoder) commonParameters(present fields, list **List, cycle **Cycle, source, destination *netip.Addr, start *time.Time) {
	if present.has(1) {
		*list = lookUp(&d.cursor, "list", d.lists)
	}
	if present.has(2) {
		*cycle = lookUp(&d.cursor, "cycle", d.cycles)
	}
	d.fieldAddressID(present, 3, source)
	d.fieldAddressID(present, 4, destination)
	if present.has(5) {
		*start = d.timeval()
	}
}

func (d *Decoder) traceParameters(t *Trace) {
	present, outer := d.enterParameters()
	d.commonParameters(present, &t.List, &t.Cycle, &t.Source, &t.Destination, &t.Start)
	d.field8(present, 6, (*uint8)(&t.StopReason))
	d.field8(present, 7, &t.StopData)
	if present.has(8) {
		t.Flags = TraceFlags(d.u8())
	}
	d.field8(present, 9, &t.Attempts)
	d.field8(present, 10, &t.HopLimit)
	d.field8(present, 11, (*uint8)(&t.Method))
	d.field16(present, 12, &t.ProbeSize)
	d.field16(present, 13, &t.SourcePort)
	d.field16(present, 14, &t.DestinationPort)
	d.field8(present, 15, &t.FirstHop)
	d.field8(present, 16, &t.TOS)
	if present.has(17) {
		t.Timeout = time.Duration(d.u8()) * time.Second
	}
	d.field8(present, 18, &t.Loops)
	if present.has(19) {
		count := d.u16()
		if t.HopCount = uint8(count); count > 255 {
			d.failf("its hop count is %d", count)
		}
	}
	d.field8(present, 20, &t.GapLimit)
	d.field8(present, 21, &t.GapAction)
	d.field8(present, 22, &t.LoopAction)
	d.field16(present, 23, &t.ProbesSent)
	if present.has(24) {
		t.ProbeWait = time.Duration(d.u8()) * 10 * time.Millisecond
	}
	d.field8(present, 25, &t.Confidence)
	d.fieldAddress(present, 26, &t.Source)
	d.fieldAddress(present, 27, &t.Destination)
	if present.has(28) {
		t.UserID = d.u32()
	}
	d.field16(present, 29, &t.FragmentOffset)
	if present.has(30) {
		t.Router = d.address(int(d.u8())) // the only inline address that does not enter the record's address table
	}
	d.field8(present, 31, &t.ParallelTTLs)
	if present.has(32) {
		t.Flags = TraceFlags(d.u32())
	}
	d.field8(present, 33, &t.StopHop)
	d.fieldString(present, 34, &t.Error)
	d.leave(outer)
}

// hops reads a count and that many hop records, reusing an empty slice.
func (d *Decoder) hops(hops []Hop) []Hop {
	count := int(d.u16())
	hops = slices.Grow(hops, min(count, 255)) // a corrupt count must not cause a huge allocation
	for len(hops) < count && d.fault() == nil {
		hops = append(hops, Hop{})
		d.hop(&hops[len(hops)-1])
	}
	return hops
}

func (d *Decoder) hop(h *Hop) {
	present, outer := d.enterParameters()
	d.fieldAddressID(present, 1, &h.Addr)
	d.field8(present, 2, &h.ProbeTTL)
	d.field8(present, 3, &h.ReplyTTL)
	d.field8(present, 4, (*uint8)(&h.Flags))
	if present.has(5) {
		h.Attempt = d.u8() + 1
	}
	if present.has(6) {
		h.RTT = time.Duration(d.u32()) * time.Microsecond
	}
	d.field8(present, 7, &h.ICMPType)
	d.field8(present, 7, &h.ICMPCode)
	d.field16(present, 8, &h.ProbeSize)
	d.field16(present, 9, &h.ReplySize)
	d.field16(present, 10, &h.ReplyIPID)
	d.field8(present, 11, &h.ReplyTOS)
	d.field16(present, 12, &h.NextHopMTU)
	d.field16(present, 13, &h.QuotedLength)
	d.field8(present, 14, &h.QuotedTTL)
	d.field8(present, 15, &h.TCPFlags)
	d.field8(present, 16, &h.QuotedTOS)
	if present.has(17) {
		h.Extensions = d.extensions()
	}
	d.fieldAddress(present, 18, &h.Addr)
	if present.has(19) {
		h.Sent = d.timeval()
	}
	d.fieldString(present, 20, &h.Name)
	d.leave(outer)

	d.checkHop(h)
	if h.QuotesProbe() {
		if !present.has(13) {
			h.QuotedLength = h.ProbeSize
		}
		if !present.has(14) {
			h.QuotedTTL = 1
		}
	}
}

func (d *Decoder) checkHop(h *Hop) {
	if h.Addr = d.inFamily(h.Addr); !h.Addr.IsValid() || h.ProbeTTL == 0 {
		d.failf("a hop lacks its address or its TTL")
	}
}

func (d *Decoder) extensions() (extensions []Extension) {
	outer := d.enter(int(d.u16()))
	for d.at < len(d.data) {
		size := int(d.u16())
		extensions = append(extensions, Extension{Class: d.u8(), Type: d.u8(), Data: bytes.Clone(d.bytes(size))})
	}
	d.leave(outer)
	return extensions
}

func (d *Decoder) trailingBlocks(t *Trace) {
	var seen fields
	for head := d.u16(); head != 0 && d.fault() == nil; head = d.u16() {
		kind := uint(head >> 12)
		if seen.has(kind) && kind >= pathMTUBlock && kind <= doubletreeBlock {
			d.failf("it has two trailing blocks of kind %d", kind)
		}
		seen |= 1 << kind
		outer := d.enter(int(head & 0xfff))
		switch kind {
		case pathMTUBlock:
			t.PathMTU = d.pathMTU()
		case lastDitchBlock:
			_, block := d.enterParameters()
			d.leave(block)
			t.LastDitch = d.hops(nil)
		case doubletreeBlock:
			t.Doubletree = d.doubletree()
		}
		d.leave(outer)
	}
}

func (d *Decoder) pathMTU() *PathMTU {
	p := &PathMTU{Version: 1}
	var notes uint8
	present, outer := d.enterParameters()
	d.field16(present, 1, &p.InterfaceMTU)
	d.field16(present, 2, &p.PathMTU)
	d.field16(present, 3, &p.FirstHopMTU)
	d.field8(present, 4, &p.Version)
	d.field8(present, 5, &notes)
	d.leave(outer)
	p.Hops = d.hops(nil)
	for range notes {
		note := MTUNote{Hop: -1}
		present, outer := d.enterParameters()
		d.field8(present, 1, &note.Kind)
		d.field16(present, 2, &note.NextHopMTU)
		if present.has(3) {
			note.Hop = int(d.u16())
		}
		d.leave(outer)
		if note.Hop >= len(p.Hops) {
			d.failf("a path MTU note names hop %d of %d", note.Hop, len(p.Hops))
		}
		p.Notes = append(p.Notes, note)
	}
	return p
}

func (d *Decoder) doubletree() *Doubletree {
	t := new(Doubletree)
	present, outer := d.enterParameters()
	d.fieldAddressID(present, 1, &t.LocalStop)
	d.fieldAddressID(present, 2, &t.GlobalStop)
	d.field8(present, 3, &t.FirstHop)
	d.fieldAddress(present, 4, &t.LocalStop)
	d.fieldAddress(present, 5, &t.GlobalStop)
	d.fieldString(present, 6, &t.LocalStopSet)
	d.field8(present, 7, &t.Flags)
	d.leave(outer)
	return t
}

// fieldAddressID reads a reference to an address record, as old files have them.
func (d *Decoder) fieldAddressID(present fields, n uint, into *netip.Addr) {
	if present.has(n) {
		*into = lookUp(&d.cursor, "address", d.fileAddrs)
	}
}

// fieldAddress reads an inline address, or a reference to an earlier one in the record.
func (d *Decoder) fieldAddress(present fields, n uint, into *netip.Addr) {
	if !present.has(n) {
		return
	}
	if size := d.u8(); size > 0 {
		*into = d.address(int(size))
		d.recordAddrs = append(d.recordAddrs, *into)
	} else if index := d.u32(); index < uint32(len(d.recordAddrs)) {
		*into = d.recordAddrs[index]
	} else {
		d.failf("it refers to address %d of %d", index, len(d.recordAddrs))
	}
}
