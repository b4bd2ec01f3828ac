package ark

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/text"
)

// A FakeIP holds the addresses that stand in for a monitor's private one, so
// that its traces map to its AS. The zero Addr means that it has none.
type FakeIP struct {
	Monitor, ASN string
	IPv4, IPv6   netip.Addr
}

// FakeIPs is the content of a fake_ips.csv, in file order.
type FakeIPs []FakeIP

// Lookup returns the row of a monitor, whatever the letter case of its name.
func (f FakeIPs) Lookup(monitor string) (FakeIP, bool) {
	for _, fake := range f {
		if strings.EqualFold(fake.Monitor, monitor) {
			return fake, true
		}
	}
	return FakeIP{}, false
}

// ReadFakeIPs reads a CSV file with the columns name, asn, ip and, optionally, ipv6.
// An address that is "0" or empty means that the monitor has none.
//
// The AS number is kept as text, and may be empty. For a monitor without an address it
// may also be a word such as "unknown", which is read as empty. Any other text that is
// not an AS number, such as "#N/A", is an error. So is a monitor that is listed twice,
// and a file over 1 MiB.
func ReadFakeIPs(path string) (FakeIPs, error) {
	content, err := text.ReadFile(path, maxTable)
	if err != nil {
		return nil, err
	}
	fakes, err := parseFakeIPs(content)
	return fakes, files.Named(path, err)
}

var (
	nameColumn = column{"name", "monitor"}
	asnColumn  = column{"asn", "asnumber", "as"}
)

func parseFakeIPs(content []byte) (FakeIPs, error) {
	rows, err := parseTable(content, []column{nameColumn, asnColumn, {"ip", "ipv4"}}, []column{{"ipv6"}})
	if err != nil {
		return nil, err
	}
	fakes := make(FakeIPs, len(rows))
	for i, r := range rows {
		fakes[i] = FakeIP{Monitor: r.cells[0], ASN: r.cells[1]}
		for _, cell := range r.cells[2:] {
			if err := fakes[i].set(cell); err != nil {
				return nil, fmt.Errorf("%s: %w", r.place, err)
			}
		}
		// This text is copied into every result, so it must be a valid AS number.
		if fake := &fakes[i]; fake.ASN != "" && parseASNs(fake.ASN) == nil {
			if !meansNoASN(fake.ASN) || fake.IPv4.IsValid() || fake.IPv6.IsValid() {
				return nil, fmt.Errorf("%s: %w", r.place, badASN(fake.Monitor, fake.ASN))
			}
			fake.ASN = ""
		}
	}
	return fakes, nil
}

// set stores an address under its family.
func (f *FakeIP) set(cell string) error {
	if cell == "" || cell == "0" {
		return nil
	}
	addr, err := netip.ParseAddr(cell)
	if err != nil || addr.Zone() != "" {
		return fmt.Errorf("%q is not an IP address; write 0 for none", cell)
	}
	field := &f.IPv6
	if addr = addr.Unmap(); addr.Is4() {
		field = &f.IPv4
	}
	if field.IsValid() {
		return fmt.Errorf("%v and %v are of the same family; a monitor may have one IPv4 and one IPv6 address", *field, addr)
	}
	*field = addr
	return nil
}

// WriteFakeIPs replaces a file with the columns name, asn and ip. A fourth
// column, ipv6, is there only if some monitor has such an address.
func WriteFakeIPs(path string, fakes FakeIPs) error {
	spell := func(addr netip.Addr) string {
		if !addr.IsValid() {
			return "0"
		}
		return addr.String()
	}
	width := 3
	if slices.ContainsFunc(fakes, func(f FakeIP) bool { return f.IPv6.IsValid() }) {
		width = 4
	}
	records := [][]string{[]string{"name", "asn", "ip", "ipv6"}[:width]}
	for _, f := range fakes {
		records = append(records, []string{f.Monitor, f.ASN, spell(f.IPv4), spell(f.IPv6)}[:width])
	}
	return writeTable(path, records)
}
