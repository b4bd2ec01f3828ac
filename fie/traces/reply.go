package traces

import (
	"net/netip"
	"time"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// A Reply is the answer to one probe of a trace. Its fields have the names of iris.Result's.
type Reply struct {
	TraceID   uint64 // the same for the replies of one trace, and for no others in a table
	AgentName string // an Ark monitor's name, or "atlas-" and a probe's number; may be empty

	Protocol        uint8      // of the probe: 1 ICMP, 6 TCP, 17 UDP, 58 ICMPv6, or 0 if unknown
	Source          netip.Addr // the agent's public or fake address, or else its private one
	Destination     netip.Addr
	SourcePort      uint16 // Atlas's paris_id, which stands for the ports
	DestinationPort uint16 // 0 for ICMP
	TTL             uint8  // of the probe

	ReplyAddr          netip.Addr    // who replied
	Captured           time.Time     // stored in whole seconds; for Atlas, when the trace began
	RTT                time.Duration // stored in tenths of a millisecond, and capped at five days
	ReplyProtocol      uint8
	ICMPType, ICMPCode uint8 // 0 in a TCP or UDP reply
	ReplyTTL           uint8
	QuotedTTL          uint8 // 0 if the reply does not quote the probe
	ReplySize          uint16
	MPLSLabels         []schema.MPLSLabel
}

// Codec writes and reads tables of the layout [schema.Traces].
var Codec = store.NewCodec(schema.Traces(),
	store.Column("trace_id", func(r *Reply) *uint64 { return &r.TraceID }),
	store.Column("agent_name", func(r *Reply) *string { return &r.AgentName }),
	store.Column("probe_protocol", func(r *Reply) *uint8 { return &r.Protocol }),
	store.Column("probe_src_addr", func(r *Reply) *netip.Addr { return &r.Source }),
	store.Column("probe_dst_addr", func(r *Reply) *netip.Addr { return &r.Destination }),
	store.Column("probe_src_port", func(r *Reply) *uint16 { return &r.SourcePort }),
	store.Column("probe_dst_port", func(r *Reply) *uint16 { return &r.DestinationPort }),
	store.Column("probe_ttl", func(r *Reply) *uint8 { return &r.TTL }),
	store.Column("reply_src_addr", func(r *Reply) *netip.Addr { return &r.ReplyAddr }),
	store.Column("capture_timestamp", func(r *Reply) *time.Time { return &r.Captured }),
	store.Duration("rtt", fie.DefaultRTTResolution, func(r *Reply) *time.Duration { return &r.RTT }),
	store.Column("reply_protocol", func(r *Reply) *uint8 { return &r.ReplyProtocol }),
	store.Column("reply_icmp_type", func(r *Reply) *uint8 { return &r.ICMPType }),
	store.Column("reply_icmp_code", func(r *Reply) *uint8 { return &r.ICMPCode }),
	store.Column("reply_ttl", func(r *Reply) *uint8 { return &r.ReplyTTL }),
	store.Column("quoted_ttl", func(r *Reply) *uint8 { return &r.QuotedTTL }),
	store.Column("reply_size", func(r *Reply) *uint16 { return &r.ReplySize }),
	store.Column("reply_mpls_labels", func(r *Reply) *[]schema.MPLSLabel { return &r.MPLSLabels }),
	store.Computed("round", func(*Reply) uint8 { return 1 }),
)

// IP protocol numbers.
const (
	icmp   = 1
	tcp    = 6
	udp    = 17
	icmpV6 = 58
)

// inFamily chooses by an address as it is stored, so a mapped one counts as IPv6.
func inFamily[T any](addr netip.Addr, ipv4, ipv6 T) T {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

func newLabel(label uint32, exp uint8, bottom bool, ttl uint8) schema.MPLSLabel {
	l := schema.MPLSLabel{Label: label, Exp: exp, TTL: ttl}
	if bottom {
		l.BottomOfStack = 1
	}
	return l
}
