package mmdb

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/mpat-go/mpat/internal/asn"
)

// A record has the keys of all supported vendors. The fields are of type any because vendors also differ in a key's type.
type record struct {
	CountryCode any `maxminddb:"country_code"`
	Country     any `maxminddb:"country"`
	City        any `maxminddb:"city"`
	Location    any `maxminddb:"location"`
	Latitude    any `maxminddb:"latitude"`
	Longitude   any `maxminddb:"longitude"`
	ASNumber    any `maxminddb:"autonomous_system_number"`
	ASN         any `maxminddb:"asn"`
}

func (r record) network() (n Network) {
	n.Country = cmp.Or(countryCode(text(r.CountryCode)), countryCode(text(r.Country, "iso_code")), countryCode(text(r.Country)))
	n.City = cmp.Or(text(r.City, "names", "en"), text(r.City))
	n.ASN, _ = asn.Parse(cmp.Or(text(r.ASNumber), text(r.ASN)))
	latitude, latitudeErr := strconv.ParseFloat(cmp.Or(text(r.Location, "latitude"), text(r.Latitude)), 64)
	longitude, longitudeErr := strconv.ParseFloat(cmp.Or(text(r.Location, "longitude"), text(r.Longitude)), 64)
	if latitudeErr == nil && longitudeErr == nil && math.Abs(latitude) <= 90 && math.Abs(longitude) <= 180 {
		n.HasCoordinates, n.Latitude, n.Longitude = true, latitude, longitude
	}
	return n
}

// text follows keys through nested maps, and returns the string or number there as text. It returns "" if there is none.
func text(value any, keys ...string) string {
	for _, key := range keys {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	switch value.(type) {
	case nil, map[string]any, []any, []byte, bool:
		return ""
	}
	return strings.TrimSpace(fmt.Sprint(value))
}

// countryCode returns a two-letter code in upper case. It returns "" for any other text, such as a country's name.
func countryCode(text string) string {
	if len(text) != 2 {
		return ""
	}
	return strings.ToUpper(text)
}
