package schema

// Exchanges is the layout of Internet exchanges. Each snapshot has a row for each prefix of an exchange, with asn 0,
// and a row for each address of a member. The column source is "peeringdb" or "caida", and exchange_id is the
// exchange's number in that source.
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

// Locations is the layout of a geolocation database: one row for each network in a snapshot. The column country is an
// ISO 3166 code. A value that the database lacks is empty or 0.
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

// LinkExchanges returns the columns that [Links] gains when addresses are looked up in a table of exchanges. For each
// side of the link, they give the exchange that the address is at, and the AS of the member that has the address.
func LinkExchanges() []Column {
	return onBothSides(Column{Name: "exchange", Type: "LowCardinality(String)"}, Column{Name: "member_asn", Type: "UInt32"})
}

// LinkLocations returns the columns that [Links] gains when addresses are looked up in a table of locations.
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
