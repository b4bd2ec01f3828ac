package atlas

import (
	"net/netip"
	"time"
)

// A Result is one traceroute. The comments give each field's JSON key. An absent
// or null key reads as the zero value. Zero values are not written, except for
// fw, prb_id, msm_id, timestamp, from and result, on which other parsers rely.
type Result struct {
	Firmware        int    // fw
	CodeVersion     string // mver
	MeasurementID   int    // msm_id
	MeasurementName string // msm_name
	GroupID         int    // group_id

	ProbeID   int          // prb_id, when it is a number
	ProbeName string       // prb_id, when it is other text, as for Ark monitors; written in place of ProbeID
	Ark       *ArkMetadata // ark_metadata; nil in Atlas's own results, and may be shared between results

	Start  time.Time // timestamp, in whole seconds like the next two
	End    time.Time // endtime
	Stored time.Time // stored_timestamp

	Family          int        // af: 4 or 6
	From            netip.Addr // from: the probe's public address
	Source          netip.Addr // src_addr: its local address
	Destination     netip.Addr // dst_addr; zero if the name did not resolve
	DestinationName string     // dst_name

	Protocol    Protocol      // proto
	Size        int           // size of the probes
	ParisID     int           // paris_id: the flow variant
	LastSync    int           // lts: seconds since the clock was synchronised, or -1
	ResolveTime time.Duration // ttr

	Hops []Hop // result
}

// A Protocol is what a traceroute probes with.
type Protocol string

// The protocols.
const (
	ICMP Protocol = "ICMP"
	UDP  Protocol = "UDP"
	TCP  Protocol = "TCP"
)

// ArkMetadata says where a result that was converted from CAIDA Ark came from.
type ArkMetadata struct {
	Mode     string     // mode: "probe_data" or "prefix_probing"
	Hostname string     // hostname: the monitor's name
	CycleID  int        // cycle_id; written when Date is empty
	Date     string     // date, as YYYYMMDD
	ASN      string     // asn, as the monitor list spells it
	FakeIP   netip.Addr // fake_ip; the zero Addr is "0"
}

// A Hop is the outcome of the probes sent with one TTL.
type Hop struct {
	TTL     int     // hop; 0 in some hops that have an Error. Atlas tries 255 after five silent hops.
	Error   string  // error: why nothing was sent
	Replies []Reply // result: one entry per probe, and any late or duplicate replies
}

// A Reply is the outcome of one probe. The zero Reply is a timeout, {"x": "*"}.
type Reply struct {
	From      netip.Addr    // from; zero after a timeout or a [Details.Error]
	RTT       time.Duration // rtt, unless Untimed
	TTL       int           // ttl of the reply
	Size      int           // size of the reply
	MTU       int           // mtu, from a "packet too big"
	Late      int           // late: the reply answers the probe that was sent this many probes earlier
	Untimed   bool          // the reply arrived but has no rtt, as is usual for late replies
	Duplicate bool          // dup
	Err       Unreachable   // err
	Details   *Details      // the rarer keys; nil if the reply has none of them
}

// Unreachable is the reason in an ICMP "destination unreachable": one of the
// constants, or any other ICMP code in decimal, which JSON holds as a number.
// The "port unreachable" that completes a UDP or TCP trace has none.
type Unreachable string

// The reasons that have a letter.
const (
	NetworkUnreachable  Unreachable = "N" // code 0
	HostUnreachable     Unreachable = "H" // IPv4 code 1, IPv6 code 3
	ProtocolUnreachable Unreachable = "P" // IPv4 code 2
	PortUnreachable     Unreachable = "p" // IPv4 code 3
	Prohibited          Unreachable = "A" // IPv4 code 13, IPv6 code 1
	BeyondScope         Unreachable = "h" // IPv6 code 2
)

// Details holds the keys that few replies have.
type Details struct {
	Error                  string      // error: why this probe was not sent
	QuotedTTL              *int        // ittl; nil stands for the usual 1
	QuotedTOS              int         // itos
	QuotedDestination      netip.Addr  // edst, if the destination was rewritten on the way
	TCPFlags               string      // flags, such as "SA"
	MSS                    int         // mss, in hdropts
	DestinationOptionsSize int         // dstoptsize
	HopByHopOptionsSize    int         // hbhoptsize
	Extensions             *Extensions // icmpext
}

// Extensions is the extension structure of an ICMP reply.
type Extensions struct {
	Version int         // version
	RFC4884 int         // rfc4884: 1 if the structure was placed as that RFC says
	Objects []Extension // obj
}

// An Extension is one object in [Extensions].
type Extension struct {
	Class, Type int         // class, type
	MPLS        []MPLSLabel // mpls, when Class and Type are both 1
}

// An MPLSLabel is one entry of an MPLS stack.
type MPLSLabel struct {
	Label         uint32 // label
	Exp           uint8  // exp
	BottomOfStack bool   // s
	TTL           uint8  // ttl
}

// MPLS returns the labels that the reply quotes, outermost first.
func (r Reply) MPLS() []MPLSLabel {
	if r.Details == nil || r.Details.Extensions == nil {
		return nil
	}
	var labels []MPLSLabel
	for _, object := range r.Details.Extensions.Objects {
		labels = append(labels, object.MPLS...)
	}
	return labels
}
