package schema

import (
	"net/netip"
	"slices"

	"github.com/mpat-go/mpat/internal/sqltext"
)

const (
	irisCodec   = "T64, ZSTD(1)"
	numberCodec = "T64, LZ4"
)

// Results is the layout of Iris results: one row for each reply, with Iris's 17
// stored and 8 materialized columns and the reply's identity, sorted by destination prefix.
func Results() Table {
	computed := func(name, kind, expression string) Column {
		return Column{Name: name, Type: kind, Materialized: expression, Optional: true}
	}
	return Table{
		Name: "results",
		Columns: []Column{
			{Name: "capture_timestamp", Type: "DateTime", Codec: irisCodec},
			{Name: "probe_protocol", Type: "UInt8"},
			{Name: "probe_src_addr", Type: "IPv6"},
			{Name: "probe_dst_addr", Type: "IPv6"},
			{Name: "probe_src_port", Type: "UInt16"},
			{Name: "probe_dst_port", Type: "UInt16"},
			{Name: "probe_ttl", Type: "UInt8"},
			{Name: "quoted_ttl", Type: "UInt8"},
			{Name: "reply_src_addr", Type: "IPv6"},
			{Name: "reply_protocol", Type: "UInt8"},
			{Name: "reply_icmp_type", Type: "UInt8"},
			{Name: "reply_icmp_code", Type: "UInt8"},
			{Name: "reply_ttl", Type: "UInt8"},
			{Name: "reply_size", Type: "UInt16"},
			{Name: "reply_mpls_labels", Type: "Array(Tuple(UInt32, UInt8, UInt8, UInt8))"},
			{Name: "rtt", Type: "UInt16", Codec: irisCodec},
			{Name: "round", Type: "UInt8"},
			identityColumn(AgentName),
			identityColumn(Platform),
			identityColumn(MeasurementID),
			{Name: AgentAddress, Type: "IPv6", Optional: true, Addable: true},
			computed("probe_dst_prefix", "IPv6", sqltext.Prefix("probe_dst_addr")),
			computed("reply_src_prefix", "IPv6", sqltext.Prefix("reply_src_addr")),
			computed("private_probe_dst_prefix", "UInt8", privateToIris("probe_dst_prefix")),
			computed("private_reply_src_addr", "UInt8", privateToIris("reply_src_addr")),
			computed("destination_host_reply", "UInt8", "probe_dst_addr = reply_src_addr"),
			computed("destination_prefix_reply", "UInt8", "probe_dst_prefix = reply_src_prefix"),
			computed("valid_probe_protocol", "UInt8", "probe_protocol IN (1, 17, 58)"),
			computed("time_exceeded_reply", "UInt8",
				"((reply_protocol = 1) AND (reply_icmp_type = 11)) OR ((reply_protocol = 58) AND (reply_icmp_type = 3))"),
		},
		Engine:      "MergeTree",
		OrderBy:     []string{"probe_dst_prefix", "probe_src_addr", "probe_protocol", "probe_dst_addr", "probe_src_port", "probe_dst_port", "probe_ttl"},
		PartitionBy: byIrisMeasurement,
		Destination: "probe_dst_addr",
		Observation: []string{
			"capture_timestamp", "probe_protocol", "probe_src_addr", "probe_dst_addr", "probe_src_port", "probe_dst_port",
			"probe_ttl", "reply_src_addr", "rtt",
		},
		Time: "capture_timestamp",
	}
}

// privateToIris returns the SQL condition that an address is private. It uses Iris's list of prefixes, not mpat's, so
// that the columns mean the same as in Iris's own tables.
func privateToIris(column string) string {
	var prefixes []netip.Prefix
	for _, text := range []string{
		"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24",
		"192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/4", "240.0.0.0/4", "fd00::/8",
	} {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return sqltext.WithinAny(column, prefixes)
}

// ResultsLite is [Results] with only the columns that are needed to compute FIEs.
func ResultsLite() Table {
	t := Results()
	t.Name = "resultslite"
	t.Columns = slices.DeleteFunc(t.Columns, func(c Column) bool {
		return !slices.Contains(t.Observation, c.Name) && !c.Addable && c.Name != "probe_dst_prefix"
	})
	return t
}

// Traces is [Results] for traceroutes of any platform. trace_id tells apart
// traces with the same addresses and ports, and rtt is wide enough for any reply.
func Traces() Table {
	t := Results()
	t.Name = "traces"
	t.Columns[slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == "rtt" })].Type = "UInt32"
	agent := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == AgentName })
	t.Columns[agent].Optional, t.Columns[agent].Addable = false, false // no release wrote traces without it
	t.Columns = slices.Insert(t.Columns, agent, Column{Name: "trace_id", Type: "UInt64", Codec: numberCodec})
	t.PartitionBy = byTraceID
	t.OrderBy = slices.Insert(t.OrderBy, len(t.OrderBy)-1, "trace_id")
	t.Sequence, t.SequenceRepeats = "trace_id", true
	return t
}

// FIEs is the layout of forwarding info elements, computed or streamed.
func FIEs() Table {
	side := func(name string) []Column {
		return []Column{
			{Name: name + "_probe_ttl", Type: "UInt8"},
			{Name: name + "_reply_address", Type: "IPv6"},
			{Name: name + "_sent_timestamp", Type: "DateTime", Codec: numberCodec},
			{Name: name + "_received_timestamp", Type: "DateTime", Codec: numberCodec},
		}
	}
	return Table{
		Name: "fies",
		Columns: slices.Concat([]Column{
			{Name: "sequence_number", Type: "UInt64", Codec: numberCodec},
			{Name: "agent_id", Type: "IPv6"},
			{Name: "probing_directive_id", Type: "UInt64"},
			{Name: "ip_version", Type: "UInt8"},
			{Name: "protocol", Type: "UInt8"},
			{Name: "source_address", Type: "IPv6"},
			{Name: "destination_address", Type: "IPv6"},
		}, side("near"), side("far"), []Column{
			{Name: "production_timestamp", Type: "DateTime"},
			{Name: "near_rtt_us", Type: "UInt32", Codec: numberCodec, Optional: true},
			{Name: "far_rtt_us", Type: "UInt32", Codec: numberCodec, Optional: true},
			{Name: "agent_name", Type: "LowCardinality(String)", Optional: true},
			identityColumn(Platform),
			identityColumn(MeasurementID),
		}),
		Engine:      "MergeTree",
		OrderBy:     []string{"near_reply_address", "destination_address", "agent_id", "production_timestamp"},
		RangeIndex:  "destination_address", // each computed data part holds only a narrow range of destinations
		Destination: "destination_address",
		Sequence:    "sequence_number",
		PartitionBy: byIrisMeasurement,
		Observation: []string{
			"near_sent_timestamp", "protocol", "source_address", "destination_address", "near_probe_ttl", "near_reply_address", "far_reply_address",
		},
		Time: "near_sent_timestamp",
	}
}

// RIPEPrefixes is the layout of BGP prefixes: one row for each origin of a
// prefix in a snapshot. prefix_len is 24 for an IPv4 /24.
func RIPEPrefixes() Table {
	return Table{
		Name: "ripeprefixes",
		Columns: []Column{
			{Name: "asn", Type: "UInt32"},
			{Name: "network", Type: "IPv6"},
			{Name: "prefix_len", Type: "UInt8"},
			{Name: "ip_version", Type: "UInt8", Materialized: "if(" + sqltext.InIPv4Range("network") + ", 4, 6)"},
			{Name: "query_time", Type: "DateTime"},
			{Name: "fetched_at", Type: "DateTime"},
			{Name: "peers", Type: "UInt32", Addable: true},
		},
		Engine:      "MergeTree",
		OrderBy:     []string{"asn", "network", "prefix_len"},
		Observation: []string{"query_time", "asn", "network", "prefix_len"},
		Time:        "query_time",
	}
}
