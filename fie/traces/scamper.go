package traces

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat/ark/warts"
)

// This file turns scamper's traces into replies, whether they were read from warts or from JSON.

// sharedByScamper returns the fields that all replies of a trace have in common, except the
// protocol and ports.
func (b *batch) sharedByScamper(m monitor, source, destination netip.Addr, start time.Time) Reply {
	source, destination = source.Unmap(), destination.Unmap()
	if m.measurement == "" {
		m.measurement = dateOf(start)
	}
	return Reply{
		Platform: m.platform, MeasurementID: m.measurement, AgentName: m.name, AgentAddr: publicOrNone(source),
		Source: b.source(m.name, source, destination), Destination: destination,
	}
}

func (b *batch) addScamper(t *warts.Trace, m monitor) {
	shared := b.sharedByScamper(m, t.Source, t.Destination, t.Start)
	shared.SourcePort, shared.DestinationPort = t.SourcePort, t.DestinationPort
	switch t.Method {
	case warts.ICMPEcho, warts.ICMPEchoParis:
		// ICMP has no ports. The checksum identifies the flow, and is the only identifier that
		// scamper's JSON keeps, so it is stored as the source port.
		shared.Protocol, shared.SourcePort, shared.DestinationPort = inFamily[uint8](shared.Destination, icmp, icmpV6), 0, 0
		if t.Flags&warts.ChecksumInPort != 0 {
			shared.SourcePort = t.DestinationPort
		}
	case warts.UDP, warts.UDPParis:
		shared.Protocol = udp
	case warts.TCP, warts.TCPAck:
		shared.Protocol = tcp
	}
	if t.PathMTU != nil {
		b.counts[PathMTUReplies] += int64(len(t.PathMTU.Hops))
	}
	b.addTrace(&shared, func() {
		for _, hops := range [][]warts.Hop{t.Hops, t.LastDitch} {
			for i := range hops {
				fillFromScamper(b.addReply(&shared), &hops[i], t.Start)
			}
		}
	})
}

// addMultipath adds a multipath trace. It stores each reply's flow ID in a port, which keeps the flows apart.
func (b *batch) addMultipath(t *warts.Multipath, m monitor) {
	shared := b.sharedByScamper(m, t.Source, t.Destination, t.Start)
	shared.SourcePort, shared.DestinationPort = t.SourcePort, t.DestinationPort
	switch t.Method {
	case warts.VaryICMPChecksum:
		shared.Protocol, shared.DestinationPort = inFamily[uint8](shared.Destination, icmp, icmpV6), 0
	case warts.VaryUDPDestinationPort, warts.VaryUDPSourcePort:
		shared.Protocol = udp
	case warts.VaryTCPSourcePort, warts.VaryTCPAckSourcePort:
		shared.Protocol = tcp
	}
	b.addUnordered(&shared, func() {
		for i := range t.Replies {
			r, reply := b.addReply(&shared), &t.Replies[i]
			if t.Method == warts.VaryUDPDestinationPort {
				r.DestinationPort = reply.FlowID
			} else {
				r.SourcePort = reply.FlowID
			}
			fillFromScamper(r, &reply.Hop, t.Start)
		}
	})
}

func fillFromScamper(r *Reply, h *warts.Hop, start time.Time) {
	r.TTL, r.ReplyAddr, r.RTT = h.ProbeTTL, h.Addr.Unmap(), h.RTT
	r.ReplyTTL, r.QuotedTTL, r.ReplySize = h.ReplyTTL, h.QuotedTTL, h.ReplySize
	if sent := cmp.Or(h.Sent, start); !sent.IsZero() { // old files have no send times
		r.Captured = sent.Add(h.RTT)
	}
	switch {
	case h.IsICMP():
		r.ReplyProtocol, r.ICMPType, r.ICMPCode = inFamily[uint8](h.Addr, icmp, icmpV6), h.ICMPType, h.ICMPCode
	case h.Flags&warts.TCPReply != 0:
		r.ReplyProtocol = tcp
	default:
		r.ReplyProtocol = udp
	}
	for _, label := range h.MPLS() {
		r.MPLSLabels = append(r.MPLSLabels, newLabel(label.Label, label.Exp, label.BottomOfStack, label.TTL))
	}
}
