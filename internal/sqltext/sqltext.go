// Package sqltext builds and parses the fragments of ClickHouse SQL that several packages need. A
// string argument such as addr is itself an SQL expression.
//
// Expressions are written exactly as the server prints them, so that the definition that the server
// reports for a table equals the one that created it.
package sqltext

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"

	"github.com/mpat-go/mpat/internal/cidr"
)

var (
	nameEscaper   = strings.NewReplacer(`\`, `\\`, "`", "\\`")
	stringEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
)

// Name quotes an identifier.
func Name(name string) string { return "`" + nameEscaper.Replace(name) + "`" }

// Names quotes identifiers and joins them with commas.
func Names(names []string) string { return list(names, Name) }

func list(items []string, quote func(string) string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quote(item)
	}
	return strings.Join(quoted, ", ")
}

// String returns text as an SQL string literal.
func String(text string) string { return "'" + stringEscaper.Replace(text) + "'" }

// Addr returns SQL for an address as an IPv6 value. An IPv4 address is mapped.
func Addr(addr netip.Addr) string {
	return "toIPv6('" + netip.AddrFrom16(addr.As16()).String() + "')"
}

// IsIPv4 is the condition that an IPv6 value is a mapped IPv4 address. It compares numbers,
// which is three times as fast as [InIPv4Range].
func IsIPv4(addr string) string { return "bitShiftRight(toUInt128(" + addr + "), 32) = 65535" }

// InIPv4Range is the same condition as [IsIPv4], in a form that can use a table's index
// and that ClickHouse 22.8 understands.
func InIPv4Range(addr string) string { return Within(addr, netip.MustParsePrefix("0.0.0.0/0")) }

// Prefix returns SQL for the first address of the /24 or /64 that contains an IPv6 value. The result
// equals cutIPv6(addr, 8, 1), but is not converted to text and back.
func Prefix(addr string) string {
	return fmt.Sprintf("tupleElement(IPv6CIDRToRange(%s, if(%s, 120, 64)), 1)", addr, IsIPv4(addr))
}

// Within is the condition that an IPv6 value lies in a prefix of either family.
func Within(addr string, prefix netip.Prefix) string {
	first, last := prefix.Masked().Addr(), cidr.Last(prefix)
	return fmt.Sprintf("(%s >= %s) AND (%[1]s <= %[3]s)", addr, Addr(first), Addr(last))
}

// WithinAny is the condition that an IPv6 value lies in one of the prefixes.
// IPv4 prefixes are compared as 32-bit numbers, which is several times as fast.
func WithinAny(addr string, prefixes []netip.Prefix) string {
	var v4, terms []string
	for _, prefix := range prefixes {
		if !prefix.Addr().Is4() {
			terms = append(terms, "("+Within(addr, prefix)+")")
			continue
		}
		shift := 32 - prefix.Bits()
		v4 = append(v4, fmt.Sprintf("(bitShiftRight(toUInt32(toUInt128(%s)), %d) = %d)",
			addr, shift, binary.BigEndian.Uint32(prefix.Addr().AsSlice())>>shift))
	}
	if len(v4) > 0 {
		terms = append(terms, fmt.Sprintf("((%s) AND (%s))", IsIPv4(addr), strings.Join(v4, " OR ")))
	}
	return strings.Join(terms, " OR ")
}

// In is the condition that a text value is one of the texts.
func In(value string, texts []string) string {
	if len(texts) == 0 {
		return "false"
	}
	return value + " IN (" + list(texts, String) + ")"
}

// Strings returns SQL for an Array(String) of the texts.
func Strings(texts []string) string { return "CAST([" + list(texts, String) + "], 'Array(String)')" }

// And joins two conditions with AND, and drops one that is just "true". It adds no parentheses, so
// neither condition may have an OR at its top level.
func And(a, b string) string {
	switch {
	case a == "true":
		return b
	case b == "true":
		return a
	}
	return a + " AND " + b
}

// Hash returns SQL for a 64-bit hash of a row's values in the columns.
func Hash(columns []string) string { return "cityHash64(tuple(" + Names(columns) + "))" }
