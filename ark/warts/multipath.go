package warts

import (
	"net/netip"
	"time"
)

// A Multipath is a trace by scamper's tracelb, which finds the branches of load
// balancers by probing with many flows. Not every flow is probed at every TTL, so
// two replies are neighbours only if they have the same FlowID.
//
// Scamper stores no reply from the first hop.
type Multipath struct {
	List  *List  // may be nil; shared between traces
	Cycle *Cycle // likewise

	Source      netip.Addr // may be zero
	Destination netip.Addr
	Start       time.Time

	Method          MultipathMethod
	SourcePort      uint16 // of the first flow
	DestinationPort uint16 // likewise

	Replies []FlowReply // in file order
}

// A FlowReply is a reply to a probe of one flow. Tracelb does not record sizes,
// names or the next hop's MTU with a reply, so those are zero.
type FlowReply struct {
	Hop

	FlowID uint16 // the port or checksum that the method varies
}

// A MultipathMethod is the kind of probe that a [Multipath] sends, and the field
// that it varies from flow to flow.
type MultipathMethod uint8

// The multipath methods.
const (
	VaryUDPDestinationPort MultipathMethod = iota + 1
	VaryICMPChecksum
	VaryUDPSourcePort
	VaryTCPSourcePort // with SYN
	VaryTCPAckSourcePort
)

// String gives scamper's name for the method, or its number.
func (m MultipathMethod) String() string {
	return nameOf(uint8(m), "0", "udp-dport", "icmp-echo", "udp-sport", "tcp-sport", "tcp-ack-sport")
}

// maxFlowReplies bounds memory. Scamper stops after 3,000 probes by default.
const maxFlowReplies = 1 << 16

// multipathTrace reads a header, the nodes, and then the links between them. A link
// has a set of probes for each TTL that it spans.
func (d *Decoder) multipathTrace(m *Multipath) {
	*m = Multipath{Replies: m.Replies[:0]}
	d.recordAddrs = d.recordAddrs[:0]
	nodes, links := d.multipathParameters(m)
	d.settleFamily(&m.Source, &m.Destination)
	d.repeat(nodes, d.node)
	d.repeat(links, func() {
		d.repeat(d.link(nodes), func() {
			d.repeat(d.probeSet(), func() { d.probe(m) })
		})
	})
	if d.at < len(d.data) {
		d.failf("%d bytes follow its end", len(d.data)-d.at)
	}
}

func (d *Decoder) repeat(count uint16, read func()) {
	for ; count > 0 && d.fault() == nil; count-- {
		read()
	}
}

func (d *Decoder) multipathParameters(m *Multipath) (nodes, links uint16) {
	present, outer := d.enterParameters()
	d.commonParameters(present, &m.List, &m.Cycle, &m.Source, &m.Destination, &m.Start)
	d.field16(present, 6, &m.SourcePort)
	d.field16(present, 7, &m.DestinationPort)
	d.skipFields(present, 8, 2) // probe size
	d.field8(present, 9, (*uint8)(&m.Method))
	d.skipFields(present, 10, 1, 1, 1, 1, 1, 1) // first hop, timeout, wait, attempts, confidence, type of service
	d.field16(present, 16, &nodes)
	d.field16(present, 17, &links)
	d.skipFields(present, 18, 4, 4, 1) // probes sent, their limit, gap limit
	d.fieldAddress(present, 21, &m.Source)
	d.fieldAddress(present, 22, &m.Destination)
	d.leave(outer)
	return nodes, links
}

// node reads a node only to record its address, to which later replies refer.
func (d *Decoder) node() {
	present, outer := d.enterParameters()
	d.skipFields(present, 1, 4, 1, 2, 1) // old address id, flags, links, quoted TTL
	d.fieldAddress(present, 5, new(netip.Addr))
	d.leave(outer)
}

func (d *Decoder) link(nodes uint16) (sets uint16) {
	var from, to uint16
	var count uint8
	present, outer := d.enterParameters()
	d.field16(present, 1, &from)
	d.field16(present, 2, &to)
	d.field8(present, 3, &count)
	d.leave(outer)
	if max(from, to) >= nodes {
		d.failf("a link names node %d of %d", max(from, to), nodes)
	}
	return uint16(count)
}

func (d *Decoder) probeSet() (probes uint16) {
	present, outer := d.enterParameters()
	d.field16(present, 1, &probes)
	d.leave(outer)
	return probes
}

func (d *Decoder) probe(m *Multipath) {
	var probe FlowReply
	var replies uint16
	present, outer := d.enterParameters()
	if present.has(1) {
		probe.Sent = d.timeval()
	}
	d.field16(present, 2, &probe.FlowID)
	d.field8(present, 3, &probe.ProbeTTL)
	d.field8(present, 4, &probe.Attempt)
	probe.Attempt++ // stored from 0
	d.field16(present, 5, &replies)
	d.leave(outer)
	if len(m.Replies)+int(replies) > maxFlowReplies {
		d.failf("it is over the limit of %d replies", maxFlowReplies)
	}
	d.repeat(replies, func() {
		m.Replies = append(m.Replies, probe)
		d.flowReply(&m.Replies[len(m.Replies)-1].Hop)
	})
}

func (d *Decoder) flowReply(h *Hop) {
	const tcpFlag = 2
	var received time.Time
	var flags uint8
	present, outer := d.enterParameters()
	if present.has(1) {
		received = d.timeval()
	}
	d.field16(present, 2, &h.ReplyIPID)
	d.field8(present, 3, &h.ReplyTTL)
	d.field8(present, 4, &flags)
	d.field8(present, 5, &h.ICMPType)
	d.field8(present, 5, &h.ICMPCode)
	d.field8(present, 6, &h.TCPFlags)
	if present.has(7) {
		h.Extensions = d.extensions()
	}
	d.field8(present, 8, &h.QuotedTTL)
	d.field8(present, 9, &h.QuotedTOS)
	d.fieldAddressID(present, 10, &h.Addr)
	d.fieldAddress(present, 11, &h.Addr)
	d.leave(outer)

	d.checkHop(h)
	if received.IsZero() || h.Sent.IsZero() {
		d.failf("a reply has no receive time, or its probe has no send time")
	}
	h.RTT = received.Sub(h.Sent)
	if present.has(3) {
		h.Flags |= HasReplyTTL
	}
	if flags&tcpFlag != 0 {
		h.Flags |= TCPReply
	}
}
