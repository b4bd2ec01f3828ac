package schema

// ASPaths is the layout of inferred AS paths: one row for each trace or flow.
//
// In the column asns, a 0 marks a gap between two ASes. The column exchanges names the exchanges that the path crossed,
// in order. For each of them, exchange_positions has the 1-based index in asns of the AS that followed the exchange, or
// 0 if no new AS followed.
func ASPaths() Table {
	return Table{
		Name: "AS paths",
		Columns: []Column{
			identityColumn(Platform),
			identityColumn(MeasurementID),
			identityColumn(AgentName),
			{Name: "trace_id", Type: "UInt64", Codec: numberCodec},
			{Name: "protocol", Type: "UInt8"},
			{Name: "source_address", Type: "IPv6"},
			{Name: "destination_address", Type: "IPv6"},
			{Name: "source_port", Type: "UInt16"},
			{Name: "destination_port", Type: "UInt16"},
			{Name: "first_seen", Type: "DateTime", Codec: numberCodec},
			{Name: "last_seen", Type: "DateTime", Codec: numberCodec},
			{Name: "source_asn", Type: "UInt32"},
			{Name: "destination_asn", Type: "UInt32"},
			{Name: "asns", Type: "Array(UInt32)"},
			{Name: "exchanges", Type: "Array(String)"},
			{Name: "exchange_positions", Type: "Array(UInt16)"},
			{Name: "reached_destination_as", Type: "Bool"},
			{Name: "has_loop", Type: "Bool"},
			{Name: "cut_at_address_loop", Type: "Bool"},
		},
		Engine:      "MergeTree",
		OrderBy:     []string{"destination_address", "first_seen"},
		PartitionBy: byIrisMeasurement,
		Destination: "destination_address",
		Observation: []string{"first_seen", "protocol", "source_address", "destination_address", "source_port", "destination_port"},
		Time:        "first_seen",
	}
}

// ASLinks is the layout of AS links: one row for each pair of ASes that are adjacent in a path.
func ASLinks() Table {
	return Table{
		Name: "AS links",
		Columns: []Column{
			{Name: "near_asn", Type: "UInt32"},
			{Name: "far_asn", Type: "UInt32"},
			{Name: "exchanges", Type: "Array(String)"},
			{Name: "trace_count", Type: "UInt64", Codec: numberCodec},
			{Name: "agent_count", Type: "UInt64", Codec: numberCodec},
			{Name: "measurement_count", Type: "UInt64", Codec: numberCodec},
			{Name: "platforms", Type: "Array(String)"},
			{Name: "first_seen", Type: "DateTime", Codec: numberCodec},
			{Name: "last_seen", Type: "DateTime", Codec: numberCodec},
		},
		Engine:  "MergeTree",
		OrderBy: []string{"near_asn", "far_asn"},
	}
}
