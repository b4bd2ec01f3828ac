package traces

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/mpat-go/mpat/internal/replycsv"
	"github.com/mpat-go/mpat/schema"
)

// A packedRow is a CSV row encoded as bytes. It takes less than half the memory of a [Reply], and has
// no pointers for the garbage collector to scan. It holds, in order:
//
//   - the row's size and the offset of the key's end, 4 bytes each
//   - the sort key: an 8-byte hash of the flow's fields, and then those fields
//   - the reply's fields
type packedRow []byte

const (
	keyStart  = 8
	flowStart = keyStart + 8
)

var bigEndian = binary.BigEndian

func rowAt(packed []byte, start uint32) packedRow {
	row := packedRow(packed[start:])
	return row[:row.size()]
}

func (p packedRow) size() int    { return int(bigEndian.Uint32(p)) }
func (p packedRow) keyEnd() int  { return int(bigEndian.Uint32(p[4:])) }
func (p packedRow) key() []byte  { return p[keyStart:p.keyEnd()] }
func (p packedRow) hash() uint64 { return bigEndian.Uint64(p[keyStart:]) }

func pack(p packedRow, r *replycsv.Row) packedRow {
	p = append(p, make([]byte, flowStart)...)
	p = append(appendAddr(appendAddr(appendAddr(p, r.Source), r.Destination), r.AgentAddr), r.Protocol)
	for _, text := range []string{r.Platform, r.MeasurementID, r.AgentName} {
		p = append(bigEndian.AppendUint16(p, uint16(len(text))), text...) // a line has at most 64 KiB
	}
	// The trace ID and the flow label are in the key only to keep flows apart. They are never unpacked.
	p = binary.AppendUvarint(binary.AppendUvarint(p, r.TraceID), uint64(r.FlowLabel))
	if !r.HasTraceID { // with a trace ID, leave the ports out, so that a multipath trace stays one trace
		p = appendPorts(p, r)
	}
	bigEndian.PutUint32(p[4:], uint32(len(p)))
	bigEndian.PutUint64(p[keyStart:], xxhash.Sum64(p[flowStart:]))

	p = bigEndian.AppendUint32(appendAddr(appendPorts(p, r), r.ReplyAddr), uint32(max(0, r.Captured.Unix())))
	p = bigEndian.AppendUint16(bigEndian.AppendUint64(p, uint64(r.RTT)), r.ReplySize)
	p = append(p, r.TTL, r.QuotedTTL, r.ReplyProtocol, r.ICMPType, r.ICMPCode, r.ReplyTTL, r.Round)
	for _, l := range r.MPLSLabels {
		p = append(bigEndian.AppendUint32(p, l.Label), l.Exp, l.BottomOfStack, l.TTL)
	}
	bigEndian.PutUint32(p, uint32(len(p)))
	return p
}

func appendPorts(p packedRow, r *replycsv.Row) packedRow {
	return bigEndian.AppendUint16(bigEndian.AppendUint16(p, r.SourcePort), r.DestinationPort)
}

func appendAddr(p packedRow, addr netip.Addr) packedRow {
	bytes := addr.As16()
	return append(p, bytes[:]...)
}

// flow unpacks the fields that a flow's replies share.
func (p packedRow) flow() Reply {
	u := unpacker(p[flowStart:])
	return Reply{
		Source: u.addr(), Destination: u.addr(), AgentAddr: u.addr(), Protocol: u.u8(),
		Platform: u.text(), MeasurementID: u.text(), AgentName: u.text(),
	}
}

// reply unpacks the other fields.
func (p packedRow) reply() Reply {
	u := unpacker(p[p.keyEnd():])
	r := Reply{
		SourcePort: u.u16(), DestinationPort: u.u16(),
		ReplyAddr: u.addr(), Captured: time.Unix(int64(u.u32()), 0).UTC(), RTT: time.Duration(bigEndian.Uint64(u.take(8))), ReplySize: u.u16(),
		TTL: u.u8(), QuotedTTL: u.u8(), ReplyProtocol: u.u8(), ICMPType: u.u8(), ICMPCode: u.u8(), ReplyTTL: u.u8(), Round: u.u8(),
	}
	for len(u) > 0 {
		r.MPLSLabels = append(r.MPLSLabels, schema.MPLSLabel{Label: u.u32(), Exp: u.u8(), BottomOfStack: u.u8(), TTL: u.u8()})
	}
	return r
}

type unpacker []byte

func (u *unpacker) take(n int) (taken []byte) {
	taken, *u = (*u)[:n], (*u)[n:]
	return taken
}

func (u *unpacker) u8() uint8        { return u.take(1)[0] }
func (u *unpacker) u16() uint16      { return bigEndian.Uint16(u.take(2)) }
func (u *unpacker) u32() uint32      { return bigEndian.Uint32(u.take(4)) }
func (u *unpacker) text() string     { return string(u.take(int(u.u16()))) }
func (u *unpacker) addr() netip.Addr { return netip.AddrFrom16([16]byte(u.take(16))) }
