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

// MeasurementTime is SQL for the time of a row's measurement in Unix seconds, given SQL for
// its platform and its measurement_id. Pass it to [Set.At], under an alias if it is needed
// often, as it lists the measurements. Unless the set [Set.Varies], it is a constant.
//
// A measurement that joined the study after [Open] gets the time of the latest one.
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

// At gives the same look-ups, answering from the snapshots that are nearest to a time among
// those that they hold. The time is SQL, for a DateTime or Unix seconds. Without At, a query
// of a look-up that holds several snapshots fails.
func (s *Set) At(time string) *Set {
	at := *s
	at.at = time
	return &at
}

// Origins is SQL for the origins of the longest prefix around an address: a sorted
// Array(UInt32), which is empty if there is none, and for the absent address "::".
//
// Here and in the other methods that write SQL, the address is SQL too, for an IPv6 or IPv4
// value or its text. The query must run in the store's database, on the DSN's server. It fails
// if a look-up has come to hold other rows: another took its name, or the server restarted
// and filled it from a changed table.
func (s *Set) Origins(addr string) string {
	return s.origins.get("origins", "emptyArrayUInt32()", addr, s.at)
}

// Exchange is SQL for the name of the exchange that an address is at, or the empty string.
// If several list the same prefix, it is the one with the lowest exchange_id.
func (s *Set) Exchange(addr string) string { return s.exchanges.get("exchange", "''", addr, s.at) }

// Member is SQL for the AS that has an address at an exchange. It is 0 if that is unknown or private.
func (s *Set) Member(addr string) string { return s.exchanges.get("member", "toUInt32(0)", addr, s.at) }

// ASNs is SQL for the ASes that an address stands for in a path. At an exchange, that is the member,
// or none if the member is unknown, whoever announces the exchange's prefix. Elsewhere it is [Set.Origins].
func (s *Set) ASNs(addr string) string {
	const zero = "toUInt32(0)"
	sole := s.origins.value(soleAttribute, zero, addr, s.at)
	if s.exchanges != nil {
		sole = fmt.Sprintf("if(%s = '', %s, %s)", s.exchanges.value("exchange", "''", addr, s.at), sole, s.exchanges.value("member", zero, addr, s.at))
	}
	// The guards are 0. An "if" around the whole would make the server look each address up twice.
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

// Find gives an answer for each address, in order. It asks the server, so pass many at once.
func (s *Set) Find(ctx context.Context, addrs ...netip.Addr) ([]Answer, error) {
	if len(s.dictionaries()) == 0 {
		return make([]Answer, len(addrs)), nil
	}
	const addr = "address"
	columns := fmt.Sprintf(`%s AS found_origins, %s AS found_asns, %s AS found_exchange, %s AS found_member,
		%s AS found_country, %s AS found_city, %s AS found_latitude, %s AS found_longitude`,
		s.Origins(addr), s.ASNs(addr), s.Exchange(addr), s.Member(addr), s.Country(addr), s.City(addr), s.Latitude(addr), s.Longitude(addr))
	answers := make([]Answer, 0, len(addrs))
	for some := range slices.Chunk(addrs, 4000) { // so many fit into the server's limit on a query's size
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
