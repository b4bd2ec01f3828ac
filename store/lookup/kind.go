package lookup

import (
	"net/netip"

	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/schema"
)

// A kind is what one sort of table says about addresses.
type kind struct {
	name   string // also ends the look-up's name in the server
	layout schema.Table
	// attributes are what a row says. If several rows have the same prefix, they are
	// sorted by these, and the first one answers.
	attributes []attribute
	listsAll   bool           // all of those rows answer, as an array
	relevant   string         // condition on the rows that make up snapshots
	answering  string         // condition on those of them that may answer
	blank      []netip.Prefix // no shorter prefix answers for these addresses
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
		relevant: "(country != '' OR city != '' OR has_coordinates)", // a database of ASes alone places nothing
		attributes: []attribute{
			{"country", "String", "country"},
			{"city", "String", "city"},
			{"has_coordinates", "UInt8", "has_coordinates"},
			{"latitude", "Float64", "latitude"},
			{"longitude", "Float64", "longitude"},
		},
	}
}
