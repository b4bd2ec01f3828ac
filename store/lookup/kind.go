package lookup

import (
	"net/netip"

	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/schema"
)

// A kind describes how to make a look-up from one sort of table: prefixes, exchanges or locations.
type kind struct {
	name   string // also the suffix of the look-up's name in the server
	layout schema.Table
	// attributes are the values that a row gives for its prefix. If several rows have the same prefix, they are sorted
	// by their attributes, and the first row is the answer.
	attributes []attribute
	listsAll   bool           // the answer is instead an array of all rows with that prefix
	relevant   string         // SQL condition for the rows that count as belonging to a snapshot
	ifNone     string         // the error's text if no row is relevant; "" gives a general one
	answering  string         // SQL condition for the relevant rows that may be an answer
	blank      []netip.Prefix // addresses in these blocks get no answer from a shorter prefix
}

// An attribute has a name and a type in the look-up, and is computed from a table's row.
type attribute struct{ name, sqlType, value string }

func originsKind(allRoutes bool) kind {
	k := kind{
		name: "origins", layout: schema.RIPEPrefixes(), listsAll: true, relevant: "true", answering: "true",
		attributes: []attribute{{"origins", "UInt32", "asn"}},
	}
	if !allRoutes {
		k.answering, k.blank = givesOriginSQL(), addrs.Private
	}
	return k
}

func exchangesKind() kind {
	return kind{
		name: "exchanges", layout: schema.Exchanges(), relevant: "true", answering: "true",
		attributes: []attribute{
			{"id", "UInt32", "exchange_id"},
			{"exchange", "String", "name"},
			{"member", "UInt32", "if(" + publicASNSQL + ", asn, 0)"},
		},
	}
}

func locationsKind() kind {
	return kind{
		name: "locations", layout: schema.Locations(), answering: "true",
		relevant: "(country != '' OR city != '' OR has_coordinates)", // a row with only an AS gives no location
		ifNone:   "the table has no country, city or coordinates; load a database of places, such as GeoLite2-City, and not one of ASes",
		attributes: []attribute{
			{"country", "String", "country"},
			{"city", "String", "city"},
			{"has_coordinates", "UInt8", "has_coordinates"},
			{"latitude", "Float64", "latitude"},
			{"longitude", "Float64", "longitude"},
		},
	}
}
