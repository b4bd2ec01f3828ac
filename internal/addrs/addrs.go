// Package addrs holds the one list of addresses that mpat treats as private.
package addrs

import (
	"net/netip"
	"slices"
)

// Private lists the blocks that are not globally reachable: those of Python
// 3.12's ipaddress module, and the carrier-grade NAT block 100.64.0.0/10.
var Private = prefixes(
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24",
	"192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
	"::/128", "::1/128", "64:ff9b:1::/48", "100::/64", "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
	"fc00::/7", "fe80::/10",
)

// Exceptions lists the public blocks inside [Private].
var Exceptions = prefixes(
	"192.0.0.9/32", "192.0.0.10/32",
	"2001:1::1/128", "2001:1::2/128", "2001:3::/32", "2001:4:112::/48", "2001:20::/28", "2001:30::/28",
)

// IsPrivate reports whether an address is in [Private] and not in [Exceptions].
// A mapped address is judged as IPv4, and the zero Addr is private.
func IsPrivate(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	if addr.Is4() && !startsPrivate[addr.As4()[0]] {
		return false
	}
	contains := func(block netip.Prefix) bool { return block.Contains(addr) }
	return !addr.IsValid() || slices.ContainsFunc(Private, contains) && !slices.ContainsFunc(Exceptions, contains)
}

// startsPrivate marks each first byte that a private IPv4 address can have. Most public
// addresses start with another byte, and need no search of the list.
var startsPrivate = func() (marks [256]bool) {
	for first := range marks {
		marks[first] = slices.ContainsFunc(Private, netip.PrefixFrom(netip.AddrFrom4([4]byte{byte(first)}), 8).Overlaps)
	}
	return marks
}()

func prefixes(blocks ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(blocks))
	for i, block := range blocks {
		parsed[i] = netip.MustParsePrefix(block)
	}
	return parsed
}
