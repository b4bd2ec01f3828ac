package lookup

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/internal/sqltext"
)

// The ranges of private AS numbers (RFC 6996), each with the reserved number that follows it (RFC 7300).
const (
	firstPrivateASN16, lastASN16 = 64512, 65535
	firstPrivateASN32            = 4_200_000_000
)

// The reasons that [WhyNoOrigin] returns. They are also the keys of [mpat.Stats.Counts] under which a load counts such rows.
const (
	DefaultRoute  = "rows that give no origin: default routes"
	ReservedSpace = "rows that give no origin: reserved space"
	PrivateASN    = "rows that give no origin: AS 0 or a private AS number"
)

// WhyNoOrigin returns the reason why look-ups ignore a route, or "" if they use it. The addresses of an ignored route
// get the origins of the next shorter prefix, except that reserved addresses get none.
func WhyNoOrigin(prefix netip.Prefix, asn uint32) string {
	switch {
	case prefix.Bits() == 0:
		return DefaultRoute
	case addrs.IsPrivate(prefix.Addr()) && slices.ContainsFunc(addrs.Private, func(block netip.Prefix) bool {
		return block.Bits() <= prefix.Bits() && block.Contains(prefix.Addr())
	}):
		return ReservedSpace
	case asn == 0, asn >= firstPrivateASN16 && asn <= lastASN16, asn >= firstPrivateASN32:
		return PrivateASN
	}
	return ""
}

var publicASNSQL = fmt.Sprintf("(asn > 0 AND asn < %d OR asn > %d AND asn < %d)", firstPrivateASN16, lastASN16, uint32(firstPrivateASN32))

// givesOriginSQL returns the SQL condition for the rows for which [WhyNoOrigin] is empty. The slow search through the
// reserved blocks comes last, so it runs only for the few prefixes that start at a private address.
func givesOriginSQL() string {
	return fmt.Sprintf("%s != if(%s, 96, 0) AND %s AND NOT (%s AND arrayExists(_block -> _block.2 <= %[1]s AND IPv6CIDRToRange(network, _block.2).1 = _block.1, %[5]s))",
		bitsSQL, sqltext.IsIPv4("network"), publicASNSQL, addrs.PrivateSQL("network"), blocksSQL(addrs.Private))
}

// blocksSQL is an array with the first address and the [mappedBits] of each prefix.
func blocksSQL(prefixes []netip.Prefix) string {
	blocks := make([]string, len(prefixes))
	for i, prefix := range prefixes {
		blocks[i] = fmt.Sprintf("(%s, %d)", sqltext.Addr(prefix.Addr()), mappedBits(prefix))
	}
	return "[" + strings.Join(blocks, ", ") + "]"
}

// mappedBits is the length of a prefix in its IPv6 form.
func mappedBits(prefix netip.Prefix) int { return prefix.Bits() + 128 - prefix.Addr().BitLen() }

// bitsSQL is [mappedBits] for a table's row.
var bitsSQL = fmt.Sprintf("toUInt8(prefix_len + if(%s AND prefix_len <= 32, 96, 0))", sqltext.IsIPv4("network"))
