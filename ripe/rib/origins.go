package rib

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/mpat-go/mpat/internal/asn"
	"github.com/mpat-go/mpat/internal/cidr"
)

// mappedBlock holds all IPv4-mapped addresses. Some IPv6 routers announce it, which
// does not make them the origin of all IPv4.
var mappedBlock = netip.MustParsePrefix("::ffff:0:0/96")

// canonical clears a prefix's host bits and converts an IPv4-mapped prefix to IPv4. It leaves
// mappedBlock as IPv6, so that [table.add] can tell it from 0.0.0.0/0.
func canonical(prefix netip.Prefix) netip.Prefix {
	if prefix.Masked() == mappedBlock {
		return mappedBlock
	}
	return cidr.Canonical(prefix)
}

// parseRoute parses a prefix and its origins, in the notation of any text format: "13335",
// "1_2", "1,2", "1_2,3" or "{1,2}". Underscores separate origins, and commas separate the
// members of an AS set.
func parseRoute(prefix, origins string) (Route, error) {
	parsed, err := netip.ParsePrefix(prefix)
	if err != nil {
		return Route{}, fmt.Errorf("%.60q is not a prefix", prefix)
	}
	route := Route{Prefix: canonical(parsed)}
	if origins == "" {
		return route, nil
	}
	if len(origins) > maxOrigins && strings.Count(origins, "_")+strings.Count(origins, ",") >= maxOrigins {
		return Route{}, tooManyOrigins(parsed)
	}
	for origin := range strings.SplitSeq(origins, "_") {
		list := &route.Origins
		if strings.Contains(origin, ",") {
			list = &route.Set
		}
		for member := range strings.SplitSeq(strings.Trim(origin, "{}"), ",") {
			number, ok := parseASN(member)
			if !ok {
				return Route{}, fmt.Errorf("%.60q is not an AS number", member)
			}
			if !slices.Contains(*list, number) {
				*list = append(*list, number)
			}
		}
	}
	route.Set = slices.DeleteFunc(route.Set, func(number uint32) bool { return slices.Contains(route.Origins, number) })
	return route, nil
}

func tooManyOrigins(prefix netip.Prefix) error {
	return fmt.Errorf("the origins of %v are over the limit of %d ASes", prefix, maxOrigins)
}

// parseASN parses an AS number. It also accepts the dotted notation "3.10", in which files
// from before 2009 write 32-bit numbers.
//
// It refuses numbers that a spreadsheet has reformatted: "13.335", "13335.0", and the "018" of
// "7,018". The first two differ from real dotted numbers, which had at most 6 before the dot.
func parseASN(text string) (uint32, bool) {
	before, after, dotted := strings.Cut(text, ".")
	if !dotted {
		number, ok := asn.Parse(text)
		return number, ok && (len(text) != 3 || text[0] != '0')
	}
	high, errHigh := strconv.ParseUint(before, 10, 16)
	low, errLow := strconv.ParseUint(after, 10, 16)
	formatted := high > 6 && (low == 0 || len(after) == 3)
	return uint32(high<<16 | low), errHigh == nil && errLow == nil && !formatted
}
