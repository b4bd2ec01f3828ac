package iris

import (
	"net/netip"
	"slices"
	"time"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// A Result is one reply to a probe: a row of a results table.
type Result struct {
	Captured        time.Time // when the reply arrived, cut to the second; the probe left RTT earlier
	Protocol        uint8     // of the probe: 1, 17 or 58
	Source          netip.Addr
	Destination     netip.Addr
	SourcePort      uint16 // for ICMP, the flow identifier
	DestinationPort uint16
	TTL             uint8         // of the probe
	ReplyAddr       netip.Addr    // who replied
	RTT             time.Duration // in steps of 0.1 ms; Iris wraps it at 6.5535 s

	// The rest is zero in the lite layout.

	QuotedTTL     uint8
	ReplyProtocol uint8
	ICMPType      uint8
	ICMPCode      uint8
	ReplyTTL      uint8
	ReplySize     uint16
	MPLSLabels    []schema.MPLSLabel
	Round         uint8
}

var liteFields = slices.Concat(
	store.Column("capture_timestamp", func(r *Result) *time.Time { return &r.Captured }),
	store.Column("probe_protocol", func(r *Result) *uint8 { return &r.Protocol }),
	store.Column("probe_src_addr", func(r *Result) *netip.Addr { return &r.Source }),
	store.Column("probe_dst_addr", func(r *Result) *netip.Addr { return &r.Destination }),
	store.Column("probe_src_port", func(r *Result) *uint16 { return &r.SourcePort }),
	store.Column("probe_dst_port", func(r *Result) *uint16 { return &r.DestinationPort }),
	store.Column("probe_ttl", func(r *Result) *uint8 { return &r.TTL }),
	store.Column("reply_src_addr", func(r *Result) *netip.Addr { return &r.ReplyAddr }),
	store.Duration("rtt", 100*time.Microsecond, func(r *Result) *time.Duration { return &r.RTT }),
)

// LiteCodec writes tables of the layout [schema.ResultsLite], and reads those of either layout.
var LiteCodec = store.NewCodec(schema.ResultsLite(), liteFields)

// Codec writes and reads tables of the layout [schema.Results].
var Codec = store.NewCodec(schema.Results(), liteFields,
	store.Column("quoted_ttl", func(r *Result) *uint8 { return &r.QuotedTTL }),
	store.Column("reply_protocol", func(r *Result) *uint8 { return &r.ReplyProtocol }),
	store.Column("reply_icmp_type", func(r *Result) *uint8 { return &r.ICMPType }),
	store.Column("reply_icmp_code", func(r *Result) *uint8 { return &r.ICMPCode }),
	store.Column("reply_ttl", func(r *Result) *uint8 { return &r.ReplyTTL }),
	store.Column("reply_size", func(r *Result) *uint16 { return &r.ReplySize }),
	store.Column("reply_mpls_labels", func(r *Result) *[]schema.MPLSLabel { return &r.MPLSLabels }),
	store.Column("round", func(r *Result) *uint8 { return &r.Round }),
)
