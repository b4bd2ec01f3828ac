package traces

import (
	"net/netip"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/schema"
)

// A Reply is the answer to one probe of a trace.
type Reply = fie.Reply

// Codec writes and reads tables of the layout [schema.Traces].
var Codec = fie.ReplyCodec(schema.Traces())

// IP protocol numbers.
const (
	icmp   = 1
	tcp    = 6
	udp    = 17
	icmpV6 = 58
)

func publicOrNone(addr netip.Addr) netip.Addr {
	if addrs.IsPrivate(addr) {
		return netip.Addr{}
	}
	return addr
}

// inFamily returns ipv4 or ipv6, according to the family of addr. A mapped address counts as IPv6,
// since some routers answer IPv6 probes from such an address.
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
