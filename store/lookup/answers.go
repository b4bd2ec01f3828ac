package lookup

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// Varies reports whether the answers depend on the time, so that they need [Set.At].
func (s *Set) Varies() bool {
	return slices.ContainsFunc(s.dictionaries(), func(d *dictionary) bool { return d.held.several() })
}

// MeasurementTime is SQL for the time of a row's measurement in Unix seconds, to be passed to [Set.At]. Its arguments
// are SQL for the row's platform and measurement_id. The expression lists all of the study's measurements, so give it
// an alias if a query needs it often. If [Set.Varies] is false, it is a constant.
//
// A measurement that was added to the study's table after [Open] gets the time of the latest known measurement.
func (s *Set) MeasurementTime(platform, id string) string {
	if !s.Varies() {
		return "toUInt32(0)"
	}
	var (
		names []string
		times []int64
	)
	for _, m := range s.measurements {
		names, times = append(names, sqltext.String(m.Name)), append(times, m.Seconds)
	}
	return fmt.Sprintf("transform(%s, [%s], %s, toUInt32(%d))", fullNameSQL(platform, id), strings.Join(names, ", "), array(times, "UInt32"), slices.Max(times))
}

// At returns a view of the set in which each look-up answers from its snapshot nearest to a time. Only the snapshots
// that [Open] loaded are considered. The time is SQL for a DateTime or for Unix seconds. Without At, a query fails if
// it uses a look-up that holds several snapshots.
func (s *Set) At(time string) *Set {
	at := *s
	at.at = time
	return &at
}

// Origins is SQL for the origin ASes of the longest prefix around an address, as a sorted Array(UInt32). The array is
// empty if no prefix covers the address, and for the absent address "::".
//
// In this and the other methods that return SQL, addr is SQL too: an IPv6 or IPv4 value, or its text. The query must run in the
// store's database, on the DSN's server. It fails if the look-up no longer holds the rows that it was made from. That happens
// if another look-up has taken its name, or if the server has restarted and refilled it from a table that had changed.
func (s *Set) Origins(addr string) string {
	return s.origins.get("origins", "emptyArrayUInt32()", addr, s.at)
}

// Exchange is SQL for the name of the exchange that an address is at, or the empty string. If several exchanges list
// the same prefix, the one with the lowest exchange_id is chosen.
func (s *Set) Exchange(addr string) string { return s.exchanges.get("exchange", "''", addr, s.at) }

// Member is SQL for the AS of the member that has an address at an exchange. It is 0 if the AS is unknown or private.
func (s *Set) Member(addr string) string { return s.exchanges.get("member", "toUInt32(0)", addr, s.at) }

// ASNs is SQL for the ASes that an address stands for in an AS path. For an address at an exchange, that is the
// member's AS, or none if the member is unknown; the AS that announces the exchange's prefix is ignored. For any other
// address, it is [Set.Origins].
func (s *Set) ASNs(addr string) string {
	const zero = "toUInt32(0)"
	sole := s.origins.value(soleAttribute, zero, addr, s.at)
	if s.exchanges != nil {
		sole = fmt.Sprintf("if(%s = '', %s, %s)", s.exchanges.value("exchange", "''", addr, s.at), sole, s.exchanges.value("member", zero, addr, s.at))
	}
	// The guards evaluate to 0, so they can be added to a constant. Wrapping the whole expression in an "if", as get
	// does, would make the server look each address up twice.
	return fmt.Sprintf("if(%s = %d + %s + %s, %s, arrayFilter(_asn -> _asn != 0, [%[1]s]))",
		sole, uint32(notSole), s.origins.guard(s.at), s.exchanges.guard(s.at), s.origins.value("origins", "emptyArrayUInt32()", addr, s.at))
}

// Country is SQL for the ISO 3166 code of an address's country, or the empty string.
func (s *Set) Country(addr string) string { return s.locations.get("country", "''", addr, s.at) }

// City is SQL for the name of an address's city, or the empty string.
func (s *Set) City(addr string) string { return s.locations.get("city", "''", addr, s.at) }

// Latitude is SQL for an address's latitude in degrees, or NULL.
func (s *Set) Latitude(addr string) string { return s.coordinate("latitude", addr) }

// Longitude is SQL for an address's longitude in degrees, or NULL.
func (s *Set) Longitude(addr string) string { return s.coordinate("longitude", addr) }

func (s *Set) coordinate(name, addr string) string {
	return fmt.Sprintf("if(%s, %s, NULL)", s.locations.get("has_coordinates", "toUInt8(0)", addr, s.at), s.locations.get(name, "toFloat64(0)", addr, s.at))
}

// An Answer is what a [Set] knows of an address. The set's methods of the same names describe the fields.
type Answer struct {
	Origins   []uint32 `ch:"found_origins"`
	ASNs      []uint32 `ch:"found_asns"`
	Exchange  string   `ch:"found_exchange"`
	Member    uint32   `ch:"found_member"`
	Country   string   `ch:"found_country"`
	City      string   `ch:"found_city"`
	Latitude  *float64 `ch:"found_latitude"`
	Longitude *float64 `ch:"found_longitude"`
}

// Find returns an answer for each address, in order. Each call queries the server, so pass many addresses at once.
func (s *Set) Find(ctx context.Context, addrs ...netip.Addr) ([]Answer, error) {
	if len(s.dictionaries()) == 0 {
		return make([]Answer, len(addrs)), nil
	}
	const addr = "address"
	columns := fmt.Sprintf(`%s AS found_origins, %s AS found_asns, %s AS found_exchange, %s AS found_member,
		%s AS found_country, %s AS found_city, %s AS found_latitude, %s AS found_longitude`,
		s.Origins(addr), s.ASNs(addr), s.Exchange(addr), s.Member(addr), s.Country(addr), s.City(addr), s.Latitude(addr), s.Longitude(addr))
	answers := make([]Answer, 0, len(addrs))
	for some := range slices.Chunk(addrs, 4000) { // 4,000 addresses stay within the server's limit on a query's size
		texts := make([]string, len(some))
		for i, a := range some {
			texts[i] = netip.AddrFrom16(a.As16()).String()
		}
		var found []Answer
		err := s.db.Conn().Select(ctx, &found, fmt.Sprintf("SELECT %s FROM (SELECT toIPv6(arrayJoin(splitByChar(' ', '%s'))) AS address)", columns, strings.Join(texts, " ")))
		if err != nil {
			return nil, fmt.Errorf("looking addresses up: %w", err)
		}
		answers = append(answers, found...)
	}
	return answers, nil
}

// FindAt is [Set.Find] with the snapshots that [Set.At] chooses for a time.
func (s *Set) FindAt(ctx context.Context, at time.Time, addrs ...netip.Addr) ([]Answer, error) {
	return s.At(fmt.Sprint(max(at.Unix(), 0))).Find(ctx, addrs...)
}
