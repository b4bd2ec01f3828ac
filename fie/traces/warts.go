package traces

import (
	"cmp"
	"context"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/warts"
)

func wartsTasks(path string) mpat.Source[task] {
	name, _ := ark.ParseFileName(path) // scamper's own files may have any name
	return mpat.Transform(mpat.From(warts.Files(path)), func(_ context.Context, traces []warts.Trace) ([]task, error) {
		return []task{func(b *batch) error {
			for i := range traces {
				t := &traces[i]
				b.addScamper(t, identifyMonitor(name, *cmp.Or(t.List, new(warts.List)), *cmp.Or(t.Cycle, new(warts.Cycle))))
			}
			return nil
		}}, nil
	})
}

func (b *batch) addScamper(t *warts.Trace, m monitor) {
	shared := Reply{
		Platform: m.platform, MeasurementID: cmp.Or(m.measurement, dateOf(t.Start)), AgentName: m.name, AgentAddr: publicOrNone(t.Source),
		Source: b.source(m.name, t.Source, t.Destination), Destination: t.Destination,
		SourcePort: t.SourcePort, DestinationPort: t.DestinationPort,
	}
	switch t.Method {
	case warts.ICMPEcho, warts.ICMPEchoParis:
		shared.Protocol, shared.DestinationPort = inFamily[uint8](t.Destination, icmp, icmpV6), 0
	case warts.UDP, warts.UDPParis:
		shared.Protocol = udp
	case warts.TCP, warts.TCPAck:
		shared.Protocol = tcp
	}
	if t.PathMTU != nil {
		b.counts["replies left out as path MTU discovery"] += int64(len(t.PathMTU.Hops))
	}
	b.addTrace(&shared, func() {
		for _, hops := range [][]warts.Hop{t.Hops, t.LastDitch} {
			for i := range hops {
				fillFromWarts(b.addReply(&shared), t, &hops[i])
			}
		}
	})
}

func fillFromWarts(r *Reply, t *warts.Trace, h *warts.Hop) {
	r.TTL, r.ReplyAddr, r.RTT = h.ProbeTTL, h.Addr.Unmap(), h.RTT
	r.ReplyTTL, r.QuotedTTL, r.ReplySize = h.ReplyTTL, h.QuotedTTL, h.ReplySize
	if sent := cmp.Or(h.Sent, t.Start); !sent.IsZero() { // old files have no send times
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
