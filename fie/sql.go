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

// SQL is the query that [Compute] runs, over the whole of a table and not chunk
// by chunk. It is a pure function of the table's name and columns and the options.
func SQL(input schema.Table, options Options) (string, error) {
	q, err := newPairing(input, options)
	if err != nil {
		return "", err
	}
	return q.sql(store.WholeSlice(input.Name)), nil
}

// A pairing writes the query that pairs hops.
type pairing struct {
	Options
	unit          time.Duration
	traced, named bool // the input has trace_id; agent_name
	identified    bool // it has platform and measurement_id
}

func newPairing(input schema.Table, options Options) (pairing, error) {
	q := pairing{Options: options, unit: cmp.Or(options.RTTResolution, DefaultRTTResolution)}
	_, q.traced = input.Column("trace_id")
	_, q.named = input.Column("agent_name")
	_, q.identified = input.Column("measurement_id")
	return q, cmp.Or(options.Validate(), schema.CheckReadable(schema.ResultsLite(), input))
}

// The query needs no join. It gathers each flow's replies into arrays, cuts them
// into hops, and lays each array beside a copy that is shifted by one. A time or
// an RTT carries its TTL in the high 32 bits, so that one sort of plain numbers
// orders the hops and puts each one's least value first.
const pairingSQL = `SELECT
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
    agent AS agent_name,
    origin.1 AS platform,
    origin.2 AS measurement_id
FROM (
    -- each hop, beside the next one that replied
    WITH bitShiftRight(next_time, 32) = bitShiftRight(near_time, 32) + 1 AS has_far
    SELECT
        protocol, source_address, destination_address, agent, origin,
        near_time, near_rtt, {near_address} AS near_address,
        next_time * has_far AS far_time, next_rtt * has_far AS far_rtt, {far_address} AS far_address
    FROM (
        -- each flow's hops
        WITH
            arraySort(times) AS sorted,
            arrayMap((t, before) -> bitShiftRight(bitXor(t, before), 32) != 0, sorted, arrayShiftRight(sorted, 1, bitNot(toUInt64(0)))) AS opens
        SELECT
            protocol, source_address, destination_address, agent, origin,
            arrayFilter((t, first) -> first, sorted, opens) AS hop_times,
            arrayFilter((r, first) -> first, arraySort(rtts), opens) AS hop_rtts,
            arrayMap(hop -> {distinct}(hop), arraySplit((a, first) -> first, arraySort((a, t) -> t, addresses, times), opens)) AS hop_addresses
        FROM (
            -- each flow's replies
            WITH bitShiftLeft(toUInt64(accurateCast(probe_ttl, 'UInt8')), 32) AS ttl_bits
            SELECT
                toUInt8(probe_protocol) AS protocol, toIPv6(probe_src_addr) AS source_address, toIPv6(probe_dst_addr) AS destination_address,
                {agent} AS agent, {origin} AS origin,
                groupArray(ttl_bits + toUInt32(capture_timestamp)) AS times,
                groupArray(ttl_bits + accurateCast(rtt, 'UInt32')) AS rtts,
                groupArray(toUInt128(toIPv6(reply_src_addr))) AS addresses
            FROM {input}
            WHERE {range} AND {protocols}
            GROUP BY {flow}
        )
    )
    ARRAY JOIN
        hop_times AS near_time, arrayShiftLeft(hop_times, 1) AS next_time,
        hop_rtts AS near_rtt, arrayShiftLeft(hop_rtts, 1) AS next_rtt,
        hop_addresses AS near_addresses, arrayShiftLeft(hop_addresses, 1) AS next_addresses
    WHERE {policies}
)`

func (q pairing) sql(slice store.Slice) string {
	flow, agent := "probe_protocol, probe_src_addr, probe_dst_addr, probe_src_port, probe_dst_port", "''"
	if q.traced {
		flow += ", trace_id"
	}
	if q.named {
		flow, agent = flow+", agent_name", "agent_name"
	}
	origin := "('', '')"
	if q.identified {
		flow, origin = flow+", platform, measurement_id", "(platform, measurement_id)"
	}
	// To tell one address from several, it is enough to drop repeats in a row.
	distinct, near, far := "arrayCompact", "near_addresses[1]", "if(has_far, next_addresses[1], toUInt128(0))"
	if q.Cardinality.manyNear() {
		distinct, near = "arrayDistinct", "arrayJoin(near_addresses)"
	}
	if q.Cardinality.manyFar() {
		distinct, far = "arrayDistinct", "arrayJoin(if(has_far, next_addresses, [toUInt128(0)]))"
	}
	return strings.NewReplacer(
		"{sequence}", slice.Sequence, "{now}", slice.Time, "{input}", slice.Inputs[0], "{range}", slice.Where,
		"{ip_version}", sqltext.IPVersion("destination_address"),
		"{near_columns}", q.side("near"), "{far_columns}", q.side("far"),
		"{near_rtt_us}", q.microseconds("near"), "{far_rtt_us}", q.microseconds("far"),
		"{near_address}", near, "{far_address}", far, "{distinct}", distinct,
		"{flow}", flow, "{origin}", origin, "{agent}", agent, "{protocols}", q.protocols(), "{policies}", q.policies(),
	).Replace(pairingSQL)
}

func (q pairing) protocols() string {
	if q.traced {
		return "probe_protocol IN (1, 6, 17, 58)"
	}
	return "probe_protocol IN (1, 17, 58)"
}

func (q pairing) policies() string {
	terms := []string{[]string{BothSome: "has_far", FarNone: "NOT has_far", Any: "true"}[q.Nullity]}
	if !q.Cardinality.manyNear() {
		terms = append(terms, "length(near_addresses) = 1")
	}
	if !q.Cardinality.manyFar() {
		terms = append(terms, "(NOT has_far OR length(next_addresses) = 1)")
	}
	return strings.Join(terms, " AND ")
}

func (q pairing) side(side string) string {
	return fmt.Sprintf(`    toUInt8(bitShiftRight(%[1]s_time, 32)) AS %[1]s_probe_ttl,
    toIPv6(%[1]s_address) AS %[1]s_reply_address,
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
