package ark

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/ripe/atlas"
)

// selectHops sets c.hops to the replies that Atlas's format can express and that
// lie between the first hop and the stop hop, in order of TTL.
func (c *conversion) selectHops(t *warts.Trace) (hasPublic bool) {
	c.hops = c.hops[:0]
	c.offPath += int64(len(t.LastDitch))
	sorted := true
	for i := range t.Hops {
		switch h := &t.Hops[i]; {
		case h.ProbeTTL < max(t.FirstHop, 1) || t.StopHop != 0 && h.ProbeTTL > t.StopHop:
			c.offPath++
		case h.IsTimeExceeded() || h.IsEchoReply() || h.IsUnreachable() || h.IsPacketTooBig() || !h.IsICMP():
			sorted = sorted && (len(c.hops) == 0 || c.hops[len(c.hops)-1].ProbeTTL <= h.ProbeTTL)
			c.hops = append(c.hops, h)
		default:
			c.otherICMP++
		}
	}
	if !sorted {
		slices.SortStableFunc(c.hops, func(a, b *warts.Hop) int { return cmp.Compare(a.ProbeTTL, b.ProbeTTL) })
	}
	for _, h := range slices.Backward(c.hops) { // the first hops are often private, and the last rarely
		if !addrs.IsPrivate(h.Addr) {
			return true
		}
	}
	return false
}

// path gives every TTL its replies from c.hops, or one star if it has none. c.hops must not be empty.
func (c *conversion) path(t *warts.Trace) []atlas.Hop {
	first, last := int(max(t.FirstHop, 1)), lastTTL(t, int(c.hops[len(c.hops)-1].ProbeTTL))
	path := slices.Grow(c.result.Hops[:0], last-first+1)
	c.replies = slices.Grow(c.replies[:0], max(len(c.hops), last-first+1))
	rest := c.hops
	for ttl := first; ttl <= last; ttl++ {
		start := len(c.replies)
		for ; len(rest) > 0 && int(rest[0].ProbeTTL) == ttl; rest = rest[1:] {
			c.replies = append(c.replies, atlas.Reply{From: rest[0].Addr, RTT: rest[0].RTT})
			explain(&c.replies[len(c.replies)-1], rest[0], t.Method)
		}
		if len(c.replies) == start {
			c.replies = append(c.replies, atlas.Reply{})
		}
		path = append(path, atlas.Hop{TTL: ttl, Replies: slices.Clip(c.replies[start:])})
	}
	return path
}

// lastTTL extends a path past its last reply, over the TTLs that were probed and did not answer.
func lastTTL(t *warts.Trace, lastReply int) int {
	switch t.StopReason {
	case warts.StopGapLimit, warts.StopHopLimit, warts.StopError, warts.StopHalted:
		return max(lastReply, int(cmp.Or(t.StopHop, t.HopCount)))
	case warts.StopLoop:
		return lastReply + 1 // never probed, but it shows that the path did not end there
	}
	return lastReply
}

// These map the "unreachable" codes to the letter in Atlas's err field; "" means no err.
// Atlas writes any other code as a number. That includes IPv4's 9 and 10, but they are
// "A" here, as in the original scripts.
var (
	ipv4Reasons = map[uint8]atlas.Unreachable{
		0: atlas.NetworkUnreachable, 1: atlas.HostUnreachable, 2: atlas.ProtocolUnreachable, 3: atlas.PortUnreachable,
		9: atlas.Prohibited, 10: atlas.Prohibited, 13: atlas.Prohibited,
	}
	ipv6Reasons = map[uint8]atlas.Unreachable{
		0: atlas.NetworkUnreachable, 1: atlas.Prohibited, 2: atlas.BeyondScope, 3: atlas.HostUnreachable, 4: "",
	}
)

// explain adds the err and the mtu of a reply that has them.
func explain(reply *atlas.Reply, h *warts.Hop, method warts.Method) {
	if h.IsPacketTooBig() {
		reply.MTU = int(h.NextHopMTU)
	}
	if !h.IsUnreachable() {
		return
	}
	reasons := ipv4Reasons
	if h.Addr.Is6() {
		reasons = ipv6Reasons
	}
	reason, known := reasons[h.ICMPCode]
	switch protocol := protocolOf(method); {
	case !known:
		reply.Err = atlas.Unreachable(strconv.Itoa(int(h.ICMPCode)))
	case reason != atlas.PortUnreachable || protocol != atlas.UDP && protocol != atlas.TCP:
		reply.Err = reason
	}
}
