package schema

// Exchanges is the layout of Internet exchanges: in each snapshot, one row for each
// prefix of an exchange, whose asn is 0, and one for each address of a member.
// exchange_id is the number that the source, "peeringdb" or "caida", gives the exchange.
func Exchanges() Table {
	return Table{
		Name: "exchanges",
		Columns: []Column{
			{Name: "network", Type: "IPv6"},
			{Name: "prefix_len", Type: "UInt8"},
			{Name: "asn", Type: "UInt32"},
			{Name: "exchange_id", Type: "UInt32"},
			{Name: "name", Type: "LowCardinality(String)"},
			{Name: "city", Type: "LowCardinality(String)"},
			{Name: "country", Type: "LowCardinality(String)"},
			{Name: "source", Type: "LowCardinality(String)"},
			{Name: "query_time", Type: "DateTime"},
		},
		Engine:      "MergeTree",
		OrderBy:     []string{"query_time", "network", "prefix_len"},
		Observation: []string{"query_time", "network", "prefix_len", "asn", "exchange_id", "name", "city", "country", "source"},
		Time:        "query_time",
	}
}

// Locations is the layout of a geolocation database: one row for each network in a
// snapshot. country is an ISO 3166 code. What the database does not say is empty or 0.
func Locations() Table {
	return Table{
		Name: "locations",
		Columns: []Column{
			{Name: "network", Type: "IPv6"},
			{Name: "prefix_len", Type: "UInt8"},
			{Name: "country", Type: "LowCardinality(String)"},
			{Name: "city", Type: "LowCardinality(String)"},
			{Name: "has_coordinates", Type: "Bool"},
			{Name: "latitude", Type: "Float64"},
			{Name: "longitude", Type: "Float64"},
			{Name: "asn", Type: "UInt32"},
			{Name: "query_time", Type: "DateTime"},
		},
		Engine:      "MergeTree",
		OrderBy:     []string{"query_time", "network", "prefix_len"},
		Observation: []string{"query_time", "network", "prefix_len", "country", "city", "has_coordinates", "latitude", "longitude", "asn"},
		Time:        "query_time",
	}
}

// LinkExchanges is the columns that a table of exchanges adds to [Links]: the name of the
// exchange that each side's address is at, and the AS of the member that has the address.
func LinkExchanges() []Column {
	return onBothSides(Column{Name: "exchange", Type: "LowCardinality(String)"}, Column{Name: "member_asn", Type: "UInt32"})
}

// LinkLocations is the columns that a table of locations adds to [Links].
func LinkLocations() []Column {
	return onBothSides(
		Column{Name: "country", Type: "LowCardinality(String)"}, Column{Name: "city", Type: "LowCardinality(String)"},
		Column{Name: "latitude", Type: "Nullable(Float64)"}, Column{Name: "longitude", Type: "Nullable(Float64)"})
}

func onBothSides(columns ...Column) (both []Column) {
	for _, c := range columns {
		both = append(both, Column{Name: "near_" + c.Name, Type: c.Type}, Column{Name: "far_" + c.Name, Type: c.Type})
	}
	return both
}
