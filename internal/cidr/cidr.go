// Package cidr adds to net/netip what several packages need of a prefix.
package cidr

import "net/netip"

// Canonical clears the bits past a prefix's length, and turns a prefix of
// IPv4-mapped addresses into the IPv4 prefix.
func Canonical(prefix netip.Prefix) netip.Prefix {
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		return netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix
}

// Last returns the last address of a valid prefix.
func Last(prefix netip.Prefix) netip.Addr {
	raw := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(raw); bit++ {
		raw[bit/8] |= 0x80 >> (bit % 8)
	}
	addr, _ := netip.AddrFromSlice(raw)
	return addr
}
