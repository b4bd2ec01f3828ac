package fie

import (
	"net/netip"
	"slices"
	"time"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// A Reply is the answer to one probe, from any platform. It is one row of a table of replies.
type Reply struct {
	Platform      string     // such as [schema.Iris]; empty if unknown
	MeasurementID string     // the platform's name for the measurement; empty if unknown
	AgentName     string     // the probing machine's name, unique in its measurement; empty if unknown
	AgentAddr     netip.Addr // the probing machine's public address, if known
	TraceID       uint64     // identifies the reply's trace within its table; only in the layout [schema.Traces]

	Protocol        uint8      // of the probe: 1 ICMP, 6 TCP, 17 UDP, 58 ICMPv6, or 0 if unknown
	Source          netip.Addr // of the probe; often private
	Destination     netip.Addr
	SourcePort      uint16 // for ICMP, the flow identifier; for Atlas, the paris_id
	DestinationPort uint16 // 0 for ICMP
	TTL             uint8  // of the probe

	ReplyAddr netip.Addr    // the address that replied
	Captured  time.Time     // when the reply arrived, in whole seconds; for Atlas, when the trace began
	RTT       time.Duration // stored in steps of 0.1 ms; in Iris's data it wraps around after 6.5535 s

	// The remaining fields are zero in the layout [schema.ResultsLite].

	QuotedTTL          uint8 // 0 if the reply does not quote the probe
	ReplyProtocol      uint8
	ICMPType, ICMPCode uint8 // 0 in a TCP or UDP reply
	ReplyTTL           uint8
	ReplySize          uint16
	MPLSLabels         []schema.MPLSLabel
	Round              uint8 // the round of probing, counted from 1
}

// ReplyCodec returns a codec that writes and reads tables of replies. The layout is
// [schema.ResultsLite], [schema.Results] or [schema.Traces]. ReplyCodec panics if the layout has a
// column that [Reply] lacks.
func ReplyCodec(layout schema.Table) store.Codec[Reply] {
	var fields []store.Field[Reply]
	for name, field := range replyFields {
		if slices.Contains(layout.Inserted(), name) {
			fields = append(fields, field(name))
		}
	}
	return store.NewCodec(layout, fields...)
}

var replyFields = map[string]func(column string) store.Field[Reply]{
	"platform":          replyField(func(r *Reply) *string { return &r.Platform }),
	"measurement_id":    replyField(func(r *Reply) *string { return &r.MeasurementID }),
	"agent_name":        replyField(func(r *Reply) *string { return &r.AgentName }),
	"agent_address":     replyField(func(r *Reply) *netip.Addr { return &r.AgentAddr }),
	"trace_id":          replyField(func(r *Reply) *uint64 { return &r.TraceID }),
	"probe_protocol":    replyField(func(r *Reply) *uint8 { return &r.Protocol }),
	"probe_src_addr":    replyField(func(r *Reply) *netip.Addr { return &r.Source }),
	"probe_dst_addr":    replyField(func(r *Reply) *netip.Addr { return &r.Destination }),
	"probe_src_port":    replyField(func(r *Reply) *uint16 { return &r.SourcePort }),
	"probe_dst_port":    replyField(func(r *Reply) *uint16 { return &r.DestinationPort }),
	"probe_ttl":         replyField(func(r *Reply) *uint8 { return &r.TTL }),
	"reply_src_addr":    replyField(func(r *Reply) *netip.Addr { return &r.ReplyAddr }),
	"capture_timestamp": replyField(func(r *Reply) *time.Time { return &r.Captured }),
	"quoted_ttl":        replyField(func(r *Reply) *uint8 { return &r.QuotedTTL }),
	"reply_protocol":    replyField(func(r *Reply) *uint8 { return &r.ReplyProtocol }),
	"reply_icmp_type":   replyField(func(r *Reply) *uint8 { return &r.ICMPType }),
	"reply_icmp_code":   replyField(func(r *Reply) *uint8 { return &r.ICMPCode }),
	"reply_ttl":         replyField(func(r *Reply) *uint8 { return &r.ReplyTTL }),
	"reply_size":        replyField(func(r *Reply) *uint16 { return &r.ReplySize }),
	"reply_mpls_labels": replyField(func(r *Reply) *[]schema.MPLSLabel { return &r.MPLSLabels }),
	"round":             replyField(func(r *Reply) *uint8 { return &r.Round }),
	"rtt": func(column string) store.Field[Reply] {
		return store.Duration(column, DefaultRTTResolution, func(r *Reply) *time.Duration { return &r.RTT })
	},
}

func replyField[V store.Value](at func(*Reply) *V) func(string) store.Field[Reply] {
	return func(column string) store.Field[Reply] { return store.Column(column, at) }
}
