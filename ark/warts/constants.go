package warts

import (
	"fmt"
	"strconv"
)

// A Method is the kind of probe that a trace sends.
type Method uint8

// The methods.
const (
	ICMPEcho Method = iota + 1
	UDP
	TCP // SYN
	ICMPEchoParis
	UDPParis
	TCPAck
)

// String gives scamper's name for the method, or its number.
func (m Method) String() string {
	return nameOf(uint8(m), "0", "icmp-echo", "udp", "tcp", "icmp-echo-paris", "udp-paris", "tcp-ack")
}

// A StopReason says why a trace ended.
type StopReason uint8

// The stop reasons.
const (
	StopNone        StopReason = iota
	StopCompleted              // the destination answered, or someone sent "port unreachable"
	StopUnreachable            // any other "destination unreachable"
	StopICMP                   // other ICMP, such as IPv6's "packet too big"
	StopLoop                   // an address repeated
	StopGapLimit               // too many silent TTLs in a row
	StopError                  // a local failure
	StopHopLimit               // the highest TTL allowed was probed
	StopGlobalSet              // doubletree met its global stop set
	StopHalted                 // by the operator
	StopInProgress             // the trace was written before it ended
)

// String gives scamper's name for the reason, or its number.
func (r StopReason) String() string {
	return nameOf(uint8(r), "NONE", "COMPLETED", "UNREACH", "ICMP", "LOOP", "GAPLIMIT", "ERROR", "HOPLIMIT", "GSS", "HALTED", "INPROGRESS")
}

func nameOf(value uint8, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return strconv.Itoa(int(value))
}

// TraceFlags is a set of a trace's options.
type TraceFlags uint32

// The trace flags.
const (
	AllAttempts        TraceFlags = 1 << iota // every attempt was sent, even after a reply
	DiscoverMTU                               // path MTU discovery
	DatalinkTimes                             // timestamps from the datalink
	IgnoreExceededFrom                        // "time exceeded" from the destination does not end the trace
	UseDoubletree                             // doubletree
	ChecksumInPort                            // DestinationPort holds the ICMP checksum
	ConstantPayload                           // the payload is the same in every probe
	ErrorQueue                                // replies came from the socket's error queue, without size, IP id or quote
	LookUpNames                               // PTR look-ups
	RawSocket                                 // probes went through a raw socket
	Backwards                                 // probed backwards from the hop limit
)

// HopFlags is a set of facts about a reply.
type HopFlags uint8

// The hop flags.
const (
	SocketReceiveTime   HopFlags = 1 << iota // the socket timed the reply
	DatalinkSendTime                         // the datalink timed the probe
	DatalinkReceiveTime                      // the datalink timed the reply
	CycleCounterTime                         // the CPU's cycle counter timed both
	HasReplyTTL                              // ReplyTTL is known
	TCPReply                                 // the reply is TCP
	UDPReply                                 // the reply is UDP
	ReplyPending                             // scamper was still waiting
)

const (
	magic      = 0x1205
	headerSize = 8

	// maxRecordSize is several times the size of a trace with all 65,535 replies.
	maxRecordSize = 16 << 20
)

// The types of record that are decoded.
const (
	listRecord = iota + 1
	cycleStartRecord
	cycleDefinitionRecord
	cycleStopRecord
	addressRecord
	traceRecord
	multipathRecord = 8
)

// The kinds of block that may follow a trace's hops.
const (
	pathMTUBlock = iota + 1
	lastDitchBlock
	doubletreeBlock
)

// The types of address that are kept. The others are link-layer addresses.
const (
	ipv4Address = 1
	ipv6Address = 2
)

var recordNames = [...]string{
	1: "list", "cycle start", "cycle definition", "cycle stop", "address", "trace", "ping", "tracelb", "dealias",
	"neighbourdisc", "tbit", "sting", "sniff", "host", "http", "udpprobe", "owamp",
}

func recordName(kind uint16) string {
	if int(kind) < len(recordNames) {
		return recordNames[kind]
	}
	return fmt.Sprintf("type %d", kind)
}
