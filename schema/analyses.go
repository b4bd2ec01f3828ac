package schema

// Links is the layout of links: one row for each pair of addresses that are adjacent in an FIE. A round-trip time is
// NULL if none of the link's FIEs has one. If none of them names its measurement or platform, measurement_count is 0
// and platforms is empty.
func Links() Table {
	return Table{
		Name: "links",
		Columns: []Column{
			{Name: "near_address", Type: "IPv6"},
			{Name: "far_address", Type: "IPv6"},
			{Name: "fie_count", Type: "UInt64", Codec: numberCodec},
			{Name: "agent_count", Type: "UInt64", Codec: numberCodec},
			{Name: "prefix_count", Type: "UInt64", Codec: numberCodec},
			{Name: "first_seen", Type: "DateTime", Codec: numberCodec},
			{Name: "last_seen", Type: "DateTime", Codec: numberCodec},
			{Name: "near_min_rtt_us", Type: "Nullable(UInt32)"},
			{Name: "far_min_rtt_us", Type: "Nullable(UInt32)"},
			{Name: "measurement_count", Type: "UInt64", Codec: numberCodec, Addable: true},
			{Name: "platforms", Type: "Array(String)", Addable: true},
		},
		Engine:  "MergeTree",
		OrderBy: []string{"near_address", "far_address"},
	}
}

// LinksWithOrigins is [Links] with each side's origin ASes, in ascending order.
func LinksWithOrigins() Table {
	t := Links()
	t.Name = "links with origins"
	t.Columns = append(t.Columns,
		Column{Name: "near_asns", Type: "Array(UInt32)"},
		Column{Name: "far_asns", Type: "Array(UInt32)"},
		Column{Name: "origins_differ", Type: "Bool"})
	return t
}

// RouteScores is the layout of route scores: one row for each router address.
func RouteScores() Table {
	return Table{
		Name: "route scores",
		Columns: []Column{
			{Name: "router_address", Type: "IPv6"},
			{Name: "prefix_count", Type: "UInt64", Codec: numberCodec},
			{Name: "next_hop_count", Type: "UInt64", Codec: numberCodec},
			{Name: "next_hops", Type: "Array(IPv6)"},
		},
		Engine:  "MergeTree",
		OrderBy: []string{"router_address"},
	}
}

// ForwardingTable is the layout of next hops: one row for each router address and destination prefix. A prefix is
// stored as the first address of its /24 or /64.
func ForwardingTable() Table {
	return Table{
		Name: "forwarding table",
		Columns: []Column{
			{Name: "router_address", Type: "IPv6"},
			{Name: "destination_prefix", Type: "IPv6"},
			{Name: "next_hops", Type: "Array(IPv6)"},
		},
		Engine:      "MergeTree",
		OrderBy:     []string{"router_address", "destination_prefix"},
		Destination: "destination_prefix",
	}
}

// Diff is the layout of differences between two FIE tables: one row for each
// agent, router address and destination prefix whose next hops are not the same.
func Diff() Table {
	return Table{
		Name: "diff",
		Columns: []Column{
			{Name: "agent", Type: "LowCardinality(String)"},
			{Name: "router_address", Type: "IPv6"},
			{Name: "destination_prefix", Type: "IPv6"},
			{Name: "status", Type: "LowCardinality(String)"},
			{Name: "old_next_hops", Type: "Array(IPv6)"},
			{Name: "new_next_hops", Type: "Array(IPv6)"},
		},
		Engine:      "MergeTree",
		OrderBy:     []string{"router_address", "destination_prefix"},
		Destination: "destination_prefix",
	}
}

// RouteChanges is the layout of route changes. It has a row wherever two successive observations of the same agent,
// router address and destination prefix have no next hop in common.
func RouteChanges() Table {
	return Table{
		Name: "route changes",
		Columns: []Column{
			{Name: "agent", Type: "LowCardinality(String)"},
			{Name: "router_address", Type: "IPv6"},
			{Name: "destination_prefix", Type: "IPv6"},
			{Name: "old_next_hops", Type: "Array(IPv6)"},
			{Name: "new_next_hops", Type: "Array(IPv6)"},
			{Name: "old_measurement_id", Type: "LowCardinality(String)"},
			{Name: "new_measurement_id", Type: "LowCardinality(String)"},
			{Name: "old_last_seen", Type: "DateTime", Codec: numberCodec},
			{Name: "new_first_seen", Type: "DateTime", Codec: numberCodec},
			{Name: "seen_before", Type: "Bool"},
		},
		Engine:      "MergeTree",
		OrderBy:     []string{"router_address", "destination_prefix", "new_first_seen"},
		Destination: "destination_prefix",
	}
}
