package fie_test

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

type flowKey struct {
	protocol         uint8
	src, dst         netip.Addr
	srcPort, dstPort uint16
}

type reply struct {
	flowKey
	ttl      uint8
	from     netip.Addr
	captured time.Time
	rtt      uint16
}

var replyCodec = store.NewCodec(schema.ResultsLite(),
	store.Column("capture_timestamp", func(r *reply) *time.Time { return &r.captured }),
	store.Column("probe_protocol", func(r *reply) *uint8 { return &r.protocol }),
	store.Column("probe_src_addr", func(r *reply) *netip.Addr { return &r.src }),
	store.Column("probe_dst_addr", func(r *reply) *netip.Addr { return &r.dst }),
	store.Column("probe_src_port", func(r *reply) *uint16 { return &r.srcPort }),
	store.Column("probe_dst_port", func(r *reply) *uint16 { return &r.dstPort }),
	store.Column("probe_ttl", func(r *reply) *uint8 { return &r.ttl }),
	store.Column("reply_src_addr", func(r *reply) *netip.Addr { return &r.from }),
	store.Column("rtt", func(r *reply) *uint16 { return &r.rtt }),
)

// randomReplies draws from so few values that flows differ in single fields, and
// hops have repeats, several addresses and gaps.
func randomReplies(seed uint64, n int) []reply {
	rng := rand.New(rand.NewPCG(seed, 0))
	pick := func(values ...int) int { return values[rng.IntN(len(values))] }
	replies := make([]reply, n)
	for i := range replies {
		v6 := rng.IntN(3) == 0
		addr := func(network, host int) netip.Addr {
			if v6 {
				return netip.AddrFrom16([16]byte{0: 0x2a, 7: byte(network), 15: byte(host)})
			}
			return netip.AddrFrom4([4]byte{byte(network), 0, 0, byte(host)})
		}
		replies[i] = reply{
			flowKey: flowKey{
				protocol: uint8(pick(1, 1, 1, 17, 58, 6)), src: addr(10, pick(1, 1, 2)), dst: addr(pick(1, 2, 3, 128, 255), pick(0, 255)),
				srcPort: uint16(pick(24000, 24000, 65535)), dstPort: uint16(pick(0, 0, 0, 1)),
			},
			ttl: uint8(pick(0, 1, 2, 3, 4, 6, 127, 128, 254, 255)), from: addr(pick(20, 20, 20, 20, 200), pick(1, 1, 1, 1, 2)),
			captured: time.Unix(int64(pick(1_700_000_000, 4_294_967_290)+rng.IntN(5)), 0).UTC(),
			rtt:      uint16(pick(0, 4999, 5000, 15000, 65535, rng.IntN(65536))),
		}
	}
	return replies
}

// reference is the definition of an FIE, in plain Go.
// It also counts the hops that each policy leaves out.
func reference(replies []reply, options fie.Options) (fies []fie.FIE, byNullity, byCardinality int64) {
	type hopKey struct {
		flowKey
		ttl int
	}
	hops := map[hopKey][]reply{}
	for _, r := range replies {
		if r.protocol == 1 || r.protocol == 17 || r.protocol == 58 {
			key := hopKey{r.flowKey, int(r.ttl)}
			hops[key] = append(hops[key], r)
		}
	}
	sides := func(hop []reply) (sides []fie.Hop) {
		for _, r := range hop {
			earliest := slices.MinFunc(hop, func(a, b reply) int { return a.captured.Compare(b.captured) })
			fastest := slices.MinFunc(hop, func(a, b reply) int { return cmp.Compare(a.rtt, b.rtt) })
			side := fie.NewHop(r.ttl, r.from, earliest.captured, time.Duration(fastest.rtt)*cmp.Or(options.RTTResolution, 100*time.Microsecond))
			if side.RTT = side.RTT.Round(time.Microsecond); !slices.Contains(sides, side) {
				sides = append(sides, side)
			}
		}
		return sides
	}
	for key, hop := range hops {
		near, far := sides(hop), sides(hops[hopKey{key.flowKey, key.ttl + 1}])
		c, n := options.Cardinality, options.Nullity
		if len(far) == 0 && n == fie.BothSome || len(far) > 0 && n == fie.FarNone {
			byNullity++
			continue
		}
		if len(near) > 1 && (c == fie.OneToOne || c == fie.OneToMany) || len(far) > 1 && (c == fie.OneToOne || c == fie.ManyToOne) {
			byCardinality++
			continue
		}
		if len(far) == 0 {
			far = []fie.Hop{{}}
		}
		for _, a := range near {
			for _, b := range far {
				fies = append(fies, fie.FIE{AgentID: key.src, Protocol: key.protocol, Source: key.src, Destination: key.dst, Near: a, Far: b})
			}
		}
	}
	return fies, byNullity, byCardinality
}

func policyPairs() (pairs []fie.Options) {
	for _, c := range []fie.Cardinality{fie.OneToOne, fie.ManyToOne, fie.OneToMany, fie.All} {
		for _, n := range []fie.Nullity{fie.BothSome, fie.FarNone, fie.Any} {
			if options := (fie.Options{Cardinality: c, Nullity: n}); options.Validate() == nil {
				pairs = append(pairs, options)
			}
		}
	}
	return pairs
}
