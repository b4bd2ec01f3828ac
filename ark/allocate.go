package ark

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/asn"
	"github.com/mpat-go/mpat/ripe/rib"
)

// AllocateFakeIPs gives each monitor an IPv4 and an IPv6 address. Each address is public,
// belongs to no other monitor, and has a prefix of the monitor's AS as its longest match
// among the routes. The routes are read once and may come in any order. The same input
// always gives the same addresses.
//
// An AS's prefixes are used from the longest to the shortest, leaving out the first and the
// last address of each. A prefix with several origins is used last, and only for its first
// origin. A monitor with several ASes, as in "20130_54728", gets its address from the first
// AS that has one free.
//
// Every monitor gets a row. Those left without an address are counted and announced.
// A garbled AS number, such as "1,103" or "#N/A", is an error.
func AllocateFakeIPs(ctx context.Context, monitors []Monitor, routes mpat.Source[rib.Route]) (FakeIPs, mpat.Stats, error) {
	var fakes FakeIPs
	stats, err := mpat.Measure(ctx, func(ctx context.Context) error {
		var wanted []uint32
		for _, m := range monitors {
			if m.ASNs() == nil && !meansNoASN(m.ASN) {
				return badASN(m.Name, m.ASN)
			}
			wanted = append(wanted, m.ASNs()...)
		}
		space, err := loadAddressSpace(ctx, routes, wanted)
		if err != nil {
			return err
		}
		var unserved []string
		for _, m := range monitors {
			fake := FakeIP{Monitor: m.Name}
			if m.ASNs() != nil {
				fake.ASN = m.ASN
			}
			if fake.IPv4, err = space.take(m.ASNs(), true); err != nil {
				return err
			}
			if fake.IPv6, err = space.take(m.ASNs(), false); err != nil {
				return err
			}
			switch {
			case fake.IPv4.IsValid():
			case m.ASNs() == nil:
				mpat.Count(ctx, MonitorsWithoutASN, 1)
			default:
				mpat.Count(ctx, MonitorsWithoutPrefix, 1)
			}
			if !fake.IPv4.IsValid() && !fake.IPv6.IsValid() {
				unserved = append(unserved, fmt.Sprintf("%s (AS %q)", m.Name, m.ASN))
			}
			fakes = append(fakes, fake)
		}
		if len(unserved) > 0 {
			mpat.Announce(ctx, "found no address for "+strings.Join(unserved, ", "))
		}
		mpat.Advance(ctx, 0, int64(len(fakes)))
		return nil
	})
	if err != nil {
		return nil, stats, err
	}
	return fakes, stats, nil
}

// ASNs returns the numbers in m.ASN, which may be spelled "1103", "AS1103" or
// "20130_54728". It returns nil for any other text.
func (m Monitor) ASNs() []uint32 { return parseASNs(m.ASN) }

const asnAdvice = "write plain digits, and join several numbers with _"

// zeroDecimals is what pandas adds to the numbers of a column with an empty cell.
var zeroDecimals = regexp.MustCompile(`\.00?\s*$`)

func parseASNs(text string) []uint32 {
	var asns []uint32
	for word := range strings.SplitSeq(text, "_") {
		number, ok := asn.Parse(zeroDecimals.ReplaceAllString(word, ""))
		if !ok {
			return nil
		}
		asns = append(asns, number)
	}
	return asns
}

// meansNoASN reports whether a cell is empty or a word such as "unknown". A spreadsheet's
// error, such as "#N/A", does not count, because it means that a number was lost.
func meansNoASN(cell string) bool {
	return !strings.ContainsFunc(cell, unicode.IsDigit) && !strings.HasPrefix(cell, "#")
}

func badASN(monitor, cell string) error {
	return fmt.Errorf("the AS number of %s is %q; %s", monitor, cell, asnAdvice)
}
