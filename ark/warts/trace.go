package warts

import (
	"encoding/binary"
	"net/netip"
	"time"
)

// A List is a named set of targets.
type List struct {
	ID          uint32 // the operator's number
	Name        string
	Description string
	Monitor     string
}

// A Cycle is one pass over a [List].
type Cycle struct {
	List     *List
	ID       uint32 // the operator's number, as in Ark's file names
	Start    time.Time
	Stop     time.Time // zero unless it was known when the cycle's first record was written
	Hostname string    // need not be the monitor's name
}

// A Trace is one traceroute. A field that the file leaves out is zero, unless its
// comment gives a default. Times are in UTC. If the destination is an IPv4-mapped
// address, the trace is IPv4, and a [Decoder] unmaps its source, destination and hops.
type Trace struct {
	List  *List  // may be nil; shared between traces
	Cycle *Cycle // likewise

	Source      netip.Addr // may be zero
	Destination netip.Addr
	Router      netip.Addr // the first hop's gateway, if one was chosen
	Start       time.Time

	Method          Method
	Flags           TraceFlags
	SourcePort      uint16
	DestinationPort uint16 // the ICMP checksum instead, with [ChecksumInPort]
	ProbeSize       uint16
	FragmentOffset  uint16
	TOS             uint8
	UserID          uint32

	FirstHop     uint8         // first TTL probed; default 1
	HopLimit     uint8         // 0 means 255
	Attempts     uint8         // for each TTL
	ParallelTTLs uint8         // scamper's "squeries"; default 1
	GapLimit     uint8         // silent TTLs in a row that end the trace
	GapAction    uint8         // 1 to stop, 2 to send last-ditch probes
	Loops        uint8         // loops allowed
	LoopAction   uint8         // unused by current scamper
	Confidence   uint8         // in per cent, of having seen every interface at a TTL
	Timeout      time.Duration // for a reply, in whole seconds
	ProbeWait    time.Duration // between probes, in hundredths of a second

	StopReason StopReason
	StopData   uint8  // the ICMP code, ICMP type or errno behind StopReason
	StopHop    uint8  // TTL of the reply that ended the trace, if parallel probes ran past it
	HopCount   uint8  // highest TTL probed, answered or not; default the highest in Hops
	ProbesSent uint16 // in all
	Error      string // scamper's message, with [StopError]

	Hops       []Hop // in file order, including any below FirstHop or past StopHop
	LastDitch  []Hop // replies to probes with TTL 255, sent after a gap
	PathMTU    *PathMTU
	Doubletree *Doubletree
}

// A Hop is one reply. An unanswered probe has none, and a TTL may have several.
type Hop struct {
	// Addr's family says how ICMPType is numbered. So an IPv4-mapped address stays
	// mapped in an IPv6 trace, where some routers answer from one.
	Addr netip.Addr
	Name string // from a PTR look-up
	Sent time.Time
	RTT  time.Duration

	Flags     HopFlags
	ProbeTTL  uint8 // the hop's place in the path, from 1
	Attempt   uint8 // from 1
	ProbeSize uint16

	ReplyTTL  uint8
	ReplyTOS  uint8
	ReplySize uint16 // of the whole IP packet
	ReplyIPID uint16

	ICMPType, ICMPCode uint8 // meaningless unless [Hop.IsICMP]
	TCPFlags           uint8
	NextHopMTU         uint16 // from a "packet too big"

	QuotedLength uint16 // default ProbeSize, if the reply quotes the probe
	QuotedTTL    uint8  // default 1, likewise
	QuotedTOS    uint8

	Extensions []Extension
}

// An Extension is an object from the extension structure of an ICMP reply.
type Extension struct {
	Class, Type uint8
	Data        []byte
}

// An MPLSLabel is one entry of an MPLS stack.
type MPLSLabel struct {
	Label         uint32
	Exp           uint8
	BottomOfStack bool
	TTL           uint8
}

// PathMTU is the outcome of path MTU discovery.
type PathMTU struct {
	Version      uint8 // of scamper's method; default 1
	InterfaceMTU uint16
	PathMTU      uint16
	FirstHopMTU  uint16
	Hops         []Hop
	Notes        []MTUNote
}

// An MTUNote records a place where the MTU falls.
type MTUNote struct {
	Kind       uint8 // 1 packet too big, 2 the same with a bad MTU, 3 silence
	NextHopMTU uint16
	Hop        int // index into [PathMTU.Hops], or -1
}

// Doubletree holds the settings and stopping points of a doubletree trace.
type Doubletree struct {
	FirstHop     uint8
	Flags        uint8 // 1: no backward probing
	LocalStop    netip.Addr
	GlobalStop   netip.Addr
	LocalStopSet string
}

// IsICMP reports whether the reply is neither TCP nor UDP.
func (h *Hop) IsICMP() bool { return h.Flags&(TCPReply|UDPReply) == 0 }

// IsEchoReply reports whether the reply is an echo reply.
func (h *Hop) IsEchoReply() bool { return h.hasType(0, 129) }

// IsTimeExceeded reports whether the reply is a "time exceeded".
func (h *Hop) IsTimeExceeded() bool { return h.hasType(11, 3) }

// IsUnreachable reports whether the reply is a "destination unreachable".
func (h *Hop) IsUnreachable() bool { return h.hasType(3, 1) }

// IsPacketTooBig reports whether the reply is a "packet too big", which in IPv4
// is a kind of "destination unreachable".
func (h *Hop) IsPacketTooBig() bool { return h.hasType(3, 2) && (h.Addr.Is6() || h.ICMPCode == 4) }

// QuotesProbe reports whether the reply is of a kind that quotes the probe's header.
func (h *Hop) QuotesProbe() bool {
	return h.IsTimeExceeded() || h.IsUnreachable() || h.IsPacketTooBig()
}

func (h *Hop) hasType(inIPv4, inIPv6 uint8) bool {
	if h.Addr.Is4() {
		return h.ICMPType == inIPv4 && h.IsICMP()
	}
	return h.ICMPType == inIPv6 && h.IsICMP()
}

// MPLS returns the labels that the reply quotes, outermost first.
func (h *Hop) MPLS() []MPLSLabel {
	var labels []MPLSLabel
	for _, e := range h.Extensions {
		for data := e.Data; e.Class == 1 && e.Type == 1 && len(data) >= 4; data = data[4:] {
			w := binary.BigEndian.Uint32(data)
			labels = append(labels, MPLSLabel{Label: w >> 12, Exp: uint8(w >> 9 & 7), BottomOfStack: w>>8&1 == 1, TTL: uint8(w)})
		}
	}
	return labels
}
