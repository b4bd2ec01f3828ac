package traces

import (
	"bytes"
	"cmp"
	"net/netip"
	"time"

	"github.com/mpat-go/mpat/internal/replycsv"
	"github.com/mpat-go/mpat/schema"
)

func init() { formats = append(formats, csvFormat{}) }

// csvFormat has a reply on each line, in any order. Each flow becomes a trace.
type csvFormat struct{}

func (csvFormat) String() string { return "caracal's and Iris's CSV" }

func (csvFormat) matches(f *file) bool {
	isText := bytes.IndexByte(f.head, 0) < 0
	return isText && f.shape.Keys == nil && replycsv.Recognize(f.head)
}

func (csvFormat) read(f *file) error {
	var flows flowSorter
	defer flows.close()
	var earliest time.Time
	var textRounds int64
	err := replycsv.Read(f.content, func(row *replycsv.Row) error {
		if row.Captured.Unix() > 0 && (earliest.IsZero() || row.Captured.Before(earliest)) {
			earliest = row.Captured
		}
		if row.RoundIsText {
			textRounds++
		}
		// Before 0.10.0, caracal wrote no destination for an echo reply. An echo reply comes from the
		// destination, so use its sender.
		if row.Destination.Unmap().IsUnspecified() && isEchoReply(&row.Reply) {
			row.Destination = row.ReplyAddr
		}
		return flows.add(row)
	})
	if err != nil {
		return err
	}
	unnamed := Reply{Platform: schema.Caracal, MeasurementID: dateOf(earliest)}
	if f.clues.irisMeasurement != "" {
		unnamed = Reply{Platform: schema.Iris, MeasurementID: f.clues.irisMeasurement, AgentName: f.clues.irisAgent}
	}
	return f.readInOrder(func(next func() (*batch, error)) error {
		b, _ := next() // the first call emits no batch, so it cannot fail
		b.counts[RepliesWithoutRound] = textRounds
		return flows.drain(f.ctx, func(flow Reply, replies []Reply) error {
			if flow.Platform = cmp.Or(flow.Platform, unnamed.Platform); flow.Platform == unnamed.Platform {
				flow.MeasurementID, flow.AgentName = cmp.Or(flow.MeasurementID, unnamed.MeasurementID), cmp.Or(flow.AgentName, unnamed.AgentName)
			}
			b, err := next()
			b.addFlow(flow, replies)
			return err
		})
	})
}

func isEchoReply(r *Reply) bool {
	return r.ReplyProtocol == icmp && r.ICMPType == ipv4Numbers.echoReply || r.ReplyProtocol == icmpV6 && r.ICMPType == ipv6Numbers.echoReply
}

// addFlow adds one of caracal's flows as a trace. The platform, measurement, agent, protocol and probe
// addresses come from flow, and the other fields from replies.
func (b *batch) addFlow(flow Reply, replies []Reply) {
	flow.Source, flow.Destination = fromCaracal(flow.Source), fromCaracal(flow.Destination)
	flow.AgentAddr = cmp.Or(fromCaracal(flow.AgentAddr), publicOrNone(flow.Source))
	flow.Source = b.source(flow.AgentName, flow.Source, flow.Destination)
	b.addUnordered(&flow, func() {
		for i := range replies {
			from := &replies[i]
			if !fromCaracal(from.ReplyAddr).IsValid() {
				b.counts[RepliesWithoutAddress]++
				continue
			}
			r := b.addReply(&flow)
			r.SourcePort, r.DestinationPort = from.SourcePort, from.DestinationPort
			r.TTL, r.ReplyAddr, r.RTT, r.Round = from.TTL, from.ReplyAddr.Unmap(), from.RTT, max(from.Round, 1)
			r.ReplyProtocol, r.ICMPType, r.ICMPCode = from.ReplyProtocol, from.ICMPType, from.ICMPCode
			r.QuotedTTL, r.ReplyTTL, r.ReplySize, r.MPLSLabels = from.QuotedTTL, from.ReplyTTL, from.ReplySize, from.MPLSLabels
			if from.Captured.Unix() > 0 {
				r.Captured = from.Captured
			} else {
				b.counts[RepliesWithoutTime]++
			}
		}
	})
}

// fromCaracal returns the zero Addr for "::", which caracal writes for no address. It unmaps an IPv4 address.
func fromCaracal(addr netip.Addr) netip.Addr {
	if addr == netip.IPv6Unspecified() {
		return netip.Addr{}
	}
	return addr.Unmap()
}
