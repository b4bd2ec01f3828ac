package traces

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/schema"
)

// FromAtlas returns a source of the replies in Atlas results, in order, with the traces numbered from
// 0. It gives the same rows and counts as [Files] would for a file of those results. Unlike in Files,
// an input without any result is not an error.
func FromAtlas(results mpat.Source[atlas.Result], options Options) mpat.Source[Reply] {
	batches := mpat.Transform(mpat.From(results), func(_ context.Context, results []atlas.Result) ([]*batch, error) {
		b := newBatch(options, 0)
		b.fill = func() error {
			for i := range results {
				b.addAtlas(&results[i])
			}
			return nil
		}
		return []*batch{b}, nil
	})
	return mpat.SourceFunc[Reply](func(ctx context.Context, emit func([]Reply) error) error {
		_, err := deliver(ctx, batches, emit)
		return err
	})
}

func init() { formats = append(formats, atlasFormat{}) }

type atlasFormat struct{}

func (atlasFormat) String() string { return "RIPE Atlas results" }

// matches also accepts an empty file, which is what a download without results leaves.
func (atlasFormat) matches(f *file) bool {
	return f.shape.Has("prb_id", "msm_id", "fw", "dst_addr") || f.shape.Keys["result"] == jx.Array ||
		strings.HasPrefix(f.shape.Message, "atlas_") || f.shape.Empty
}

func (atlasFormat) read(f *file) error {
	return readRecords(f, "result", func(record []byte) func(*atlas.Decoder, *batch) error {
		return func(decoder *atlas.Decoder, b *batch) error {
			var result atlas.Result
			err := decoder.Decode(record, &result)
			if other, ok := errors.AsType[*atlas.NotTraceError](err); ok {
				b.counts[other.Key]++
				return nil
			}
			if err == nil {
				b.addAtlas(&result)
			}
			return err
		}
	})
}

func (b *batch) addAtlas(t *atlas.Result) {
	shared := Reply{Destination: t.Destination.Unmap(), SourcePort: capped[uint16](t.ParisID), Captured: t.Start}
	identifyAtlas(&shared, t)
	source := cmp.Or(t.From, t.Source).Unmap()
	if source.Is4() != shared.Destination.Is4() { // From is the address from which the probe reached Atlas, and may be of the other family
		source = cmp.Or(t.Source.Unmap(), source)
	}
	shared.Source = b.source(shared.AgentName, source, shared.Destination)
	switch t.Protocol {
	case atlas.ICMP:
		shared.Protocol = inFamily[uint8](shared.Destination, icmp, icmpV6)
	case atlas.UDP:
		shared.Protocol = udp
	case atlas.TCP:
		shared.Protocol = tcp
	}
	last := len(t.Hops) - 1
	for last > 0 && !isAnswered(t.Hops[last]) {
		last--
	}
	b.addTrace(&shared, func() {
		for i, hop := range t.Hops {
			for _, reply := range hop.Replies {
				switch {
				case !reply.From.IsValid():
				case reply.Late != 0:
					b.counts[LateReplies]++
				case reply.Untimed || hop.TTL < 1 || hop.TTL > math.MaxUint8:
					b.counts[RepliesWithoutRTT]++
				default:
					r := b.addReply(&shared)
					r.TTL = uint8(hop.TTL)
					fillFromAtlas(r, reply)
					inferType(r, reply, r.ReplyAddr == r.Destination && i == last, t.Ark != nil)
				}
			}
		}
	})
}

// identifyAtlas sets a reply's platform, measurement and agent. A result that was converted from Ark
// gets Ark's monitor, and its cycle or date.
func identifyAtlas(r *Reply, t *atlas.Result) {
	r.Platform, r.AgentName, r.AgentAddr = schema.Atlas, t.ProbeName, t.From.Unmap()
	if t.ProbeName == "" && t.ProbeID != 0 {
		r.AgentName = "atlas-" + strconv.Itoa(t.ProbeID)
	}
	if t.MeasurementID != 0 {
		r.MeasurementID = strconv.Itoa(t.MeasurementID)
	}
	if t.Ark == nil {
		return
	}
	r.Platform, r.MeasurementID = schema.Ark, cmp.Or(t.Ark.Date, dateOf(t.Start))
	if t.Ark.Date == "" && t.Ark.CycleID != 0 {
		r.MeasurementID = strconv.Itoa(t.Ark.CycleID)
	}
	if t.From == t.Ark.FakeIP {
		r.AgentAddr = publicOrNone(t.Source)
	}
}

func isAnswered(hop atlas.Hop) bool {
	return slices.ContainsFunc(hop.Replies, func(r atlas.Reply) bool { return r.From.IsValid() && r.Late == 0 })
}

func fillFromAtlas(r *Reply, reply atlas.Reply) {
	r.ReplyAddr, r.RTT, r.ReplyTTL, r.ReplySize = reply.From.Unmap(), reply.RTT, capped[uint8](reply.TTL), capped[uint16](reply.Size)
	if r.QuotedTTL = 1; reply.Details != nil && reply.Details.QuotedTTL != nil {
		r.QuotedTTL = capped[uint8](*reply.Details.QuotedTTL)
	}
	for _, label := range reply.MPLS() {
		r.MPLSLabels = append(r.MPLSLabels, newLabel(label.Label, label.Exp, label.BottomOfStack, label.TTL))
	}
}

// An icmpNumbers holds the protocol number and the ICMP types and codes of one address family.
type icmpNumbers struct {
	protocol, echoReply, timeExceeded, unreachable uint8
	tooBig                                         [2]uint8 // type and code
	codes                                          map[atlas.Unreachable]uint8
}

var (
	ipv4Numbers = icmpNumbers{icmp, 0, 11, 3, [2]uint8{3, 4}, map[atlas.Unreachable]uint8{
		atlas.NetworkUnreachable: 0, atlas.HostUnreachable: 1, atlas.ProtocolUnreachable: 2, atlas.PortUnreachable: 3, atlas.Prohibited: 13,
	}}
	ipv6Numbers = icmpNumbers{icmpV6, 129, 3, 1, [2]uint8{2, 0}, map[atlas.Unreachable]uint8{
		atlas.NetworkUnreachable: 0, atlas.Prohibited: 1, atlas.BeyondScope: 2, atlas.HostUnreachable: 3, atlas.PortUnreachable: 4,
	}}
)

// code returns the ICMP code for Atlas's reason, which is a letter or a number. It returns 255 for an
// unknown reason.
func (n *icmpNumbers) code(reason atlas.Unreachable) uint8 {
	if code, known := n.codes[reason]; known {
		return code
	}
	if code, err := strconv.ParseUint(string(reason), 10, 8); err == nil {
		return uint8(code)
	}
	return math.MaxUint8
}

// inferType sets a reply's protocol and its ICMP type and code, which Atlas does not record. The
// argument arrived says that the reply is from the destination and in the last hop that answered.
// Results that were converted from Ark have no TCP flags, so for them an arrived reply to a TCP probe
// is assumed to be TCP.
func inferType(r *Reply, reply atlas.Reply, arrived, fromArk bool) {
	n := inFamily(r.Destination, &ipv4Numbers, &ipv6Numbers)
	r.ReplyProtocol = n.protocol
	switch {
	case reply.MTU != 0:
		r.ICMPType, r.ICMPCode = n.tooBig[0], n.tooBig[1]
	case reply.Err != "":
		r.ICMPType, r.ICMPCode = n.unreachable, n.code(reply.Err)
	case reply.Details != nil && reply.Details.TCPFlags != "", arrived && fromArk && r.Protocol == tcp:
		r.ReplyProtocol, r.QuotedTTL = tcp, 0
	case !arrived:
		r.ICMPType = n.timeExceeded
	case r.Protocol == udp || r.Protocol == tcp:
		r.ICMPType, r.ICMPCode = n.unreachable, n.code(atlas.PortUnreachable)
	default:
		r.ICMPType, r.QuotedTTL = n.echoReply, 0
	}
}

func capped[T uint8 | uint16](n int) T { return T(max(0, min(n, int(^T(0))))) }
