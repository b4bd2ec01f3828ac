package fie

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// SQL returns the query that [Compute] runs, written for the whole table instead of one chunk. It
// needs no database: the text depends only on the table's name and columns, and on the options.
func SQL(input schema.Table, options Options) (string, error) {
	q, err := newPairing(input, options)
	if err != nil {
		return "", err
	}
	slice := store.WholeSlice(input.Name)
	slice.Interim = "(" + indent(q.flows(slice), 2) + "\n    )"
	return q.fies(slice), nil
}

// A pairing generates the queries that group a table's replies into flows and pair their hops.
type pairing struct {
	Options
	unit  time.Duration
	input schema.Table
}

func newPairing(input schema.Table, options Options) (pairing, error) {
	q := pairing{Options: options, unit: cmp.Or(options.RTTResolution, DefaultRTTResolution), input: input}
	return q, cmp.Or(options.Validate(), schema.CheckReadable(schema.ResultsLite(), input))
}

func (q pairing) has(column string) bool {
	_, ok := q.input.Column(column)
	return ok
}

// FIEs are computed by two queries, neither of which needs a join. The first, flowsSQL, gathers each
// flow's replies into arrays and splits the arrays into hops.
//
// Each time and RTT is packed with its TTL in the high 32 bits. Sorting these plain numbers then
// orders the hops and puts each hop's lowest value first. Addresses are held as numbers too, which the
// server's array functions handle much faster.
const flowsSQL = `WITH
    arraySort(times) AS sorted,
    arrayMap((t, before) -> bitShiftRight(bitXor(t, before), 32) != 0, sorted, arrayShiftRight(sorted, 1, bitNot(toUInt64(0)))) AS opens
SELECT
    protocol, source_address, destination_address,{identity}
    arrayFilter((t, first) -> first, sorted, opens) AS hop_times,
    arrayFilter((r, first) -> first, arraySort(rtts), opens) AS hop_rtts,
    arrayMap(hop -> {distinct}(hop), arraySplit((a, first) -> first, arraySort((a, t) -> t, addresses, times), opens)) AS hop_addresses
FROM (
    -- each flow's replies
    WITH bitShiftLeft(toUInt64(accurateCast(probe_ttl, 'UInt8')), 32) AS ttl_bits
    SELECT
        toUInt8(probe_protocol) AS protocol, toIPv6(probe_src_addr) AS source_address, toIPv6(probe_dst_addr) AS destination_address,{identity}
        groupArray(ttl_bits + toUInt32(capture_timestamp)) AS times,
        groupArray(ttl_bits + accurateCast(rtt, 'UInt32')) AS rtts,
        groupArray(toUInt128(toIPv6(reply_src_addr))) AS addresses
    FROM {input}
    WHERE {range} AND {protocols}
    GROUP BY{identity} {flow}
)`

// The second query, fiesSQL, pairs each hop with the next by joining each array with a copy that is
// shifted by one.
//
// Its ORDER BY is only for speed. An insert sorts its rows unless they are already in order, which
// takes three times as long as sorting them here, as one block and mainly by one 64-bit number.
const fiesSQL = `SELECT
    {sequence} AS sequence_number,
    source_address AS agent_id,
    0 AS probing_directive_id,
    {ip_version} AS ip_version,
    protocol,
    source_address,
    destination_address,
{near_columns}
{far_columns}
    {now} AS production_timestamp,
    {near_rtt_us} AS near_rtt_us,
    {far_rtt_us} AS far_rtt_us,
    {identity_columns}
FROM (
    -- each hop, beside the next one that replied
    WITH bitShiftRight(next_time, 32) = bitShiftRight(near_time, 32) + 1 AS has_far,
        toUInt64(bitShiftRight(near_address, 64)) AS near_high, toUInt128(destination_address) AS destination
    SELECT
        protocol, source_address, destination_address,{identity}
        near_time, near_rtt, {near_address} AS near_address,
        next_time * has_far AS far_time, next_rtt * has_far AS far_rtt, {far_address} AS far_address
    FROM {flows}
    ARRAY JOIN
        hop_times AS near_time, arrayShiftLeft(hop_times, 1) AS next_time,
        hop_rtts AS near_rtt, arrayShiftLeft(hop_rtts, 1) AS next_rtt,
        hop_addresses AS near_addresses, arrayShiftLeft(hop_addresses, 1) AS next_addresses
    WHERE {nullity} AND {cardinality}
    -- the table's order; the first number holds both IPv4 addresses
    ORDER BY if(near_high = 0, bitShiftLeft(toUInt64(near_address), 32) + toUInt32(destination), near_high), near_address, destination, source_address
    SETTINGS max_block_size = 1000000
)`

// identity returns two lists of the identity columns, which are the agent, platform and measurement.
// The list varying has those that are not constant within the slice, each followed by a comma. The
// list columns selects all three, with constants for the others.
func (q pairing) identity(slice store.Slice) (varying, columns string) {
	var list []string
	for _, c := range [][2]string{{schema.AgentName, ""}, {schema.Platform, slice.Platform}, {schema.MeasurementID, slice.MeasurementID}} {
		if name, constant := c[0], c[1]; constant == "" && q.has(name) {
			varying, list = varying+" "+name+",", append(list, name)
		} else {
			list = append(list, cmp.Or(constant, "''")+" AS "+name)
		}
	}
	return varying, strings.Join(list, ",\n    ")
}

// flowKey lists the columns that tell an agent's flows in one measurement apart.
func (q pairing) flowKey() string {
	flow := "probe_protocol, probe_src_addr, probe_dst_addr, probe_src_port, probe_dst_port"
	if q.has("trace_id") {
		flow += ", trace_id"
	}
	return flow
}

// flows returns the query for each flow's hops. It never merges replies of different measurements,
// agents or traces.
func (q pairing) flows(slice store.Slice) string {
	distinct := "arrayDistinct"
	if q.Cardinality == OneToOne { // dropping only consecutive repeats is enough to tell one address from several
		distinct = "arrayCompact"
	}
	identity, _ := q.identity(slice)
	return strings.NewReplacer(
		"{input}", slice.Inputs[0], "{range}", slice.Where, "{protocols}", q.protocols(), "{flow}", q.flowKey(), "{identity}", identity, "{distinct}", distinct,
	).Replace(flowsSQL)
}

// fies returns the query for the FIEs of the flows in slice.Interim.
func (q pairing) fies(slice store.Slice) string {
	near, far := "near_addresses[1]", "if(has_far, next_addresses[1], toUInt128(0))"
	if q.Cardinality.manyNear() {
		near = "arrayJoin(near_addresses)"
	}
	if q.Cardinality.manyFar() {
		far = "arrayJoin(if(has_far, next_addresses, [toUInt128(0)]))"
	}
	identity, identityColumns := q.identity(slice)
	return strings.NewReplacer(
		"{sequence}", slice.Sequence, "{now}", slice.Time, "{flows}", slice.Interim,
		"{ip_version}", "if("+sqltext.IsIPv4("destination_address")+", 4, 6)",
		"{near_columns}", q.side("near"), "{far_columns}", q.side("far"),
		"{near_rtt_us}", q.microseconds("near"), "{far_rtt_us}", q.microseconds("far"),
		"{near_address}", near, "{far_address}", far, "{identity}", identity, "{identity_columns}", identityColumns,
		"{nullity}", q.nullity("has_far"), "{cardinality}", q.cardinality("has_far", "length(near_addresses)", "length(next_addresses)"),
	).Replace(fiesSQL)
}

// leftOut returns SQL that counts the hops that give no FIE, for each policy. A hop that fails both is
// counted only under the nullity.
func (q pairing) leftOut() map[string]string {
	const hasFar = "bitShiftRight(next, 32) = bitShiftRight(t, 32) + 1"
	return map[string]string{
		HopsLeftOutByNullity: fmt.Sprintf("sum(arrayCount((t, next) -> NOT (%s), hop_times, arrayShiftLeft(hop_times, 1)))", q.nullity(hasFar)),
		HopsLeftOutByCardinality: fmt.Sprintf("sum(arrayCount((t, next, near, far) -> %s AND NOT (%s), hop_times, arrayShiftLeft(hop_times, 1), "+
			"arrayMap(a -> length(a), hop_addresses), arrayShiftLeft(arrayMap(a -> length(a), hop_addresses), 1)))",
			q.nullity(hasFar), q.cardinality(hasFar, "near", "far")),
	}
}

func (q pairing) protocols() string {
	if q.has("trace_id") {
		return "probe_protocol IN (1, 6, 17, 58)"
	}
	return "probe_protocol IN (1, 17, 58)"
}

// nullity returns the SQL condition that a pair of hops passes the nullity policy. The argument is the
// condition that the far hop replied.
func (q pairing) nullity(hasFar string) string {
	return []string{BothSome: hasFar, FarNone: "NOT (" + hasFar + ")", Any: "true"}[q.Nullity]
}

// cardinality is like nullity, for the cardinality policy. The arguments near and far are SQL for each
// side's number of addresses.
func (q pairing) cardinality(hasFar, near, far string) string {
	var terms []string
	if !q.Cardinality.manyNear() {
		terms = append(terms, near+" = 1")
	}
	if !q.Cardinality.manyFar() {
		terms = append(terms, fmt.Sprintf("(NOT (%s) OR %s = 1)", hasFar, far))
	}
	return cmp.Or(strings.Join(terms, " AND "), "true")
}

// side returns the TTL, address and time columns of the near or the far side. It converts the
// address from a number to IPv6 by way of its 16 bytes, because toIPv6 accepts no number before
// ClickHouse 25.4.
func (q pairing) side(side string) string {
	return fmt.Sprintf(`    toUInt8(bitShiftRight(%[1]s_time, 32)) AS %[1]s_probe_ttl,
    CAST(reverse(reinterpretAsFixedString(%[1]s_address)), 'IPv6') AS %[1]s_reply_address,
    toDateTime(toUInt32(greatest(toUInt32(%[1]s_time) - %[2]s, 0))) AS %[1]s_sent_timestamp,
    toDateTime(toUInt32(%[1]s_time)) AS %[1]s_received_timestamp,`, side, q.rounded(side, time.Second))
}

func (q pairing) microseconds(side string) string {
	return fmt.Sprintf("toUInt32(least(%s, 4294967295))", q.rounded(side, time.Microsecond))
}

// rounded is a side's round-trip time as a whole number of the given unit.
func (q pairing) rounded(side string, unit time.Duration) string {
	return fmt.Sprintf("intDiv(toUInt64(toUInt32(%s_rtt)) * %d + %d, %d)", side, q.unit, unit/2, unit)
}
