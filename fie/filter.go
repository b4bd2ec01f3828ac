package fie

import (
	"fmt"
	"strings"

	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/internal/enum"
)

// A Filter leaves FIEs out of an analysis, and the statistics count them. The zero Filter keeps every
// FIE that shows forwarding; see [Analysis].
type Filter uint8

// The filters. Combine them with |.
const (
	// NoPrivate leaves out an FIE whose near, far or destination address is not globally reachable. A
	// private address does not identify a router, since many networks use the same one.
	NoPrivate Filter = 1 << iota
	// NoDestination leaves out an FIE whose near or far address is its destination.
	NoDestination
)

var filterNames = enum.Names[Filter]{"none", "private", "destination", "both"}

// String names what is left out: none, private, destination or both.
func (f Filter) String() string { return filterNames.String(f) }

// MarshalText implements [encoding.TextMarshaler].
func (f Filter) MarshalText() ([]byte, error) { return []byte(f.String()), filterNames.Check(f) }

// UnmarshalText reads a filter's name.
func (f *Filter) UnmarshalText(text []byte) error { return filterNames.Parse(f, text) }

// An exclusion is a reason to leave an FIE out: the key under which it is counted, and an SQL condition.
type exclusion struct{ reason, condition string }

func (f Filter) exclusions() []exclusion {
	const near, far, destination = "toIPv6(near_reply_address)", "toIPv6(far_reply_address)", "toIPv6(destination_address)"
	list := []exclusion{{FIEsWithoutLink, fmt.Sprintf("%s = toIPv6('::') OR %s = toIPv6('::') OR %[1]s = %[2]s", near, far)}}
	if f&NoPrivate != 0 {
		list = append(list, exclusion{FIEsWithPrivateAddress, fmt.Sprintf("arrayExists(a -> %s, [%s, %s, %s])", addrs.PrivateSQL("a"), near, far, destination)})
	}
	if f&NoDestination != 0 {
		list = append(list, exclusion{FIEsReachingDestination, fmt.Sprintf("%s = %s OR %s = %[2]s", near, destination, far)})
	}
	return list
}

// condition returns the SQL condition for the FIEs that are kept.
func (f Filter) condition() string {
	var terms []string
	for _, e := range f.exclusions() {
		terms = append(terms, "NOT ("+e.condition+")")
	}
	return strings.Join(terms, "\n    AND ")
}

// counts returns an SQL condition for each reason. An FIE that is left out matches only the first
// reason that applies.
func (f Filter) counts() map[string]string {
	counts, earlier := map[string]string{}, ""
	for _, e := range f.exclusions() {
		counts[e.reason] = earlier + "(" + e.condition + ")"
		earlier += "NOT (" + e.condition + ") AND "
	}
	return counts
}
