package addrs

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// PrivateSQL is [IsPrivate] as a condition on an IPv6 value. It searches a sorted
// list of numbers, which is many times as fast as comparing with each block.
func PrivateSQL(addr string) string {
	var (
		v4, v6 []uint64 // where a block starts or ends: IPv4 addresses, and IPv6 /64s
		hosts  []string // IPv6 addresses that are unlike the rest of their /64
	)
	for _, block := range slices.Concat(Private, Exceptions) {
		switch first := block.Addr(); {
		case first.Is4():
			start := uint64(binary.BigEndian.Uint32(first.AsSlice()))
			v4 = append(v4, start, uint64(uint32(start+1<<(32-block.Bits()))))
		case block.IsSingleIP():
			hosts = append(hosts, sqltext.Addr(first))
		default:
			start := binary.BigEndian.Uint64(first.AsSlice())
			v6 = append(v6, start, start+1<<(64-block.Bits()))
		}
	}
	inV4 := search("toUInt32(toUInt128("+addr+"))", v4, func(n uint64) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) })
	inV6 := search("toUInt64(bitShiftRight(toUInt128("+addr+"), 64))", v6,
		func(n uint64) []byte { return append(binary.BigEndian.AppendUint64(nil, n), 1, 0, 0, 0, 0, 0, 0, 0) })
	return fmt.Sprintf("if(%s, %s, xor(%s, %s IN (%s)))", sqltext.IsIPv4(addr), inV4, inV6, addr, strings.Join(hosts, ", "))
}

// search returns the SQL condition that a number lies in a private range. The borders divide the
// numbers into ranges that are wholly private or wholly public. The SQL rounds the number down to
// a border and checks whether that border is private; address turns a border into an address.
func search(number string, borders []uint64, address func(uint64) []byte) string {
	borders = append(borders, 0)
	slices.Sort(borders)
	var all, private []string
	for _, border := range slices.Compact(borders) {
		all = append(all, fmt.Sprint(border))
		if addr, _ := netip.AddrFromSlice(address(border)); IsPrivate(addr) {
			private = append(private, fmt.Sprint(border))
		}
	}
	return fmt.Sprintf("roundDown(%s, [%s]) IN (%s)", number, strings.Join(all, ", "), strings.Join(private, ", "))
}
