package ark

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/yl2chen/cidranger"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/internal/cidr"
	"github.com/mpat-go/mpat/ripe/rib"
)

// An addressSpace hands out the addresses of some ASes. A trie of a whole routing table would
// take seconds to build. So the routes are kept in a sorted list, and a prefix and its more
// specific routes enter the trie only when an address is first taken from that prefix.
type addressSpace struct {
	routes []announcement
	trie   cidranger.Ranger
	pools  map[poolKey][]netip.Prefix  // prefixes not yet used up, the best first
	next   map[netip.Prefix]netip.Addr // the next address to try in each prefix that is in use
}

type poolKey struct {
	asn  uint32
	ipv4 bool
}

type announcement struct {
	prefix netip.Prefix
	origin uint32 // the first origin; 0 if the route has only an AS set
	shared bool   // another AS announces the prefix too
}

// Network implements [cidranger.RangerEntry].
func (a announcement) Network() net.IPNet {
	return net.IPNet{IP: a.prefix.Addr().AsSlice(), Mask: net.CIDRMask(a.prefix.Bits(), a.prefix.Addr().BitLen())}
}

func loadAddressSpace(ctx context.Context, routes mpat.Source[rib.Route], asns []uint32) (*addressSpace, error) {
	s := &addressSpace{trie: cidranger.NewPCTrieRanger(), pools: map[poolKey][]netip.Prefix{}, next: map[netip.Prefix]netip.Addr{}}
	var batches [][]announcement
	for batch, err := range routes.Batches(ctx) {
		if err != nil {
			return nil, err
		}
		mpat.Advance(ctx, int64(len(batch)), 0)
		batches = append(batches, announcements(batch))
	}
	s.routes = slices.Concat(batches...)
	slices.SortFunc(s.routes, func(a, b announcement) int { return comparePrefixes(a.prefix, b.prefix) })

	slices.Sort(asns)
	var owned []announcement
	for rest := s.routes; len(rest) > 0; {
		// A source may give a prefix once for each of its origins.
		n, shared := 0, false
		for ; n < len(rest) && rest[n].prefix == rest[0].prefix; n++ {
			shared = shared || rest[n].shared || rest[n].origin != rest[0].origin
		}
		for _, a := range rest[:n] {
			if _, wanted := slices.BinarySearch(asns, a.origin); wanted && a.origin != 0 {
				owned = append(owned, announcement{a.prefix, a.origin, shared})
			}
		}
		rest = rest[n:]
	}
	slices.SortStableFunc(owned, func(a, b announcement) int { return b.prefix.Bits() - a.prefix.Bits() })
	for _, shared := range []bool{false, true} {
		for _, a := range owned {
			if key := (poolKey{a.origin, a.prefix.Addr().Is4()}); a.shared == shared {
				s.pools[key] = append(s.pools[key], a.prefix)
			}
		}
	}
	return s, nil
}

// announcements leaves out default routes, which say nothing of who holds an address.
func announcements(routes []rib.Route) []announcement {
	list := make([]announcement, 0, len(routes))
	for _, route := range routes {
		prefix := cidr.Canonical(route.Prefix)
		if prefix.Bits() <= 0 {
			continue
		}
		a := announcement{prefix: prefix, shared: len(route.Origins)+len(route.Set) > 1}
		if len(route.Origins) > 0 {
			a.origin = route.Origins[0]
		}
		list = append(list, a)
	}
	return list
}

// comparePrefixes puts a prefix right before those inside it.
func comparePrefixes(a, b netip.Prefix) int {
	return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits())
}

// take returns a new address of the first AS that has one, or the zero Addr.
func (s *addressSpace) take(asns []uint32, ipv4 bool) (netip.Addr, error) {
	for _, asn := range asns {
		for key := (poolKey{asn, ipv4}); len(s.pools[key]) > 0; s.pools[key] = s.pools[key][1:] {
			if addr, err := s.takeFrom(s.pools[key][0]); addr.IsValid() || err != nil {
				return addr, err
			}
		}
	}
	return netip.Addr{}, nil
}

// takeFrom returns the next public address whose longest match is the prefix.
func (s *addressSpace) takeFrom(prefix netip.Prefix) (netip.Addr, error) {
	addr, inUse := s.next[prefix]
	if !inUse {
		if err := s.insertWithin(prefix); err != nil {
			return netip.Addr{}, err
		}
		addr = prefix.Addr().Next()
	}
	for last := cidr.Last(prefix); prefix.Contains(addr) && addr != last; {
		obstacle, unusable := unusableBlock(addr)
		if !unusable {
			matches, err := s.trie.ContainingNetworks(addr.AsSlice())
			if err != nil {
				return netip.Addr{}, err
			}
			if obstacle = matches[len(matches)-1].(announcement).prefix; obstacle == prefix {
				s.next[prefix] = addr.Next()
				return addr, nil
			}
		}
		addr = cidr.Last(obstacle).Next()
	}
	s.next[prefix] = addr
	return netip.Addr{}, nil
}

func (s *addressSpace) insertWithin(prefix netip.Prefix) error {
	i, _ := slices.BinarySearchFunc(s.routes, prefix, func(a announcement, p netip.Prefix) int { return comparePrefixes(a.prefix, p) })
	for ; i < len(s.routes) && prefix.Contains(s.routes[i].prefix.Addr()); i++ {
		if err := s.trie.Insert(s.routes[i]); err != nil {
			return err
		}
	}
	return nil
}

// unusableBlocks adds to the private blocks IPv4 multicast, and all IPv6 outside 2000::/3.
var unusableBlocks = append([]netip.Prefix{
	netip.MustParsePrefix("224.0.0.0/4"),
	netip.MustParsePrefix("::/3"), netip.MustParsePrefix("4000::/2"), netip.MustParsePrefix("8000::/1"),
}, addrs.Private...)

// unusableBlock returns a block around addr in which no monitor can be.
func unusableBlock(addr netip.Addr) (netip.Prefix, bool) {
	for _, block := range unusableBlocks {
		if block.Contains(addr) {
			return block, true
		}
	}
	return netip.Prefix{}, false
}
