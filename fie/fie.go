package fie

import (
	"net/netip"
	"slices"
	"time"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// An FIE is a forwarding info element: two consecutive hops towards a destination.
type FIE struct {
	SequenceNumber uint64     // unique in its table
	Platform       string     // such as [schema.Iris]; empty if unknown
	MeasurementID  string     // the platform's name for the measurement; empty if unknown
	AgentID        netip.Addr // the probing machine's address, if known
	AgentName      string     // the probing machine's name, if known
	DirectiveID    uint64     // Retina's probing directive; 0 in the FIEs of [Compute]
	Protocol       uint8
	Source         netip.Addr // zero if unknown
	Destination    netip.Addr
	Near, Far      Hop
	Produced       time.Time
}

// A Hop is one side of an [FIE]. The zero Hop is a side that did not reply.
type Hop struct {
	TTL            uint8
	Addr           netip.Addr
	Sent, Received time.Time // whole seconds
	RTT            time.Duration
}

// NewHop returns a hop whose send time is derived as in every source of FIEs: the received time minus
// the round-trip time, which is first rounded to whole seconds.
func NewHop(ttl uint8, addr netip.Addr, received time.Time, rtt time.Duration) Hop {
	hop := Hop{TTL: ttl, Addr: addr, RTT: rtt}
	if !received.IsZero() {
		hop.Received = time.Unix(received.Unix(), 0).UTC()
		hop.Sent = hop.Received.Add(-rtt.Round(time.Second))
	}
	return hop
}

// IPVersion returns the destination's IP version, 4 or 6.
func (f FIE) IPVersion() uint8 {
	if f.Destination.Unmap().Is4() {
		return 4
	}
	return 6
}

// Codec writes and reads tables of the layout [schema.FIEs].
var Codec = store.NewCodec(schema.FIEs(),
	store.Column("sequence_number", func(f *FIE) *uint64 { return &f.SequenceNumber }),
	store.Column("platform", func(f *FIE) *string { return &f.Platform }),
	store.Column("measurement_id", func(f *FIE) *string { return &f.MeasurementID }),
	store.Column("agent_id", func(f *FIE) *netip.Addr { return &f.AgentID }),
	store.Column("agent_name", func(f *FIE) *string { return &f.AgentName }),
	store.Column("probing_directive_id", func(f *FIE) *uint64 { return &f.DirectiveID }),
	store.Computed("ip_version", (*FIE).IPVersion),
	store.Column("protocol", func(f *FIE) *uint8 { return &f.Protocol }),
	store.Column("source_address", func(f *FIE) *netip.Addr { return &f.Source }),
	store.Column("destination_address", func(f *FIE) *netip.Addr { return &f.Destination }),
	hopFields("near", func(f *FIE) *Hop { return &f.Near }),
	hopFields("far", func(f *FIE) *Hop { return &f.Far }),
	store.Column("production_timestamp", func(f *FIE) *time.Time { return &f.Produced }),
)

func hopFields(side string, hop func(*FIE) *Hop) store.Field[FIE] {
	return slices.Concat(
		store.Column(side+"_probe_ttl", func(f *FIE) *uint8 { return &hop(f).TTL }),
		store.Column(side+"_reply_address", func(f *FIE) *netip.Addr { return &hop(f).Addr }),
		store.Column(side+"_sent_timestamp", func(f *FIE) *time.Time { return &hop(f).Sent }),
		store.Column(side+"_received_timestamp", func(f *FIE) *time.Time { return &hop(f).Received }),
		store.Duration(side+"_rtt_us", time.Microsecond, func(f *FIE) *time.Duration { return &hop(f).RTT }),
	)
}
