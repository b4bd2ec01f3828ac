package fie

import (
	"strings"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

// asPathSteps are the steps of the AS path query. The first gathers each flow's replies into arrays,
// and the others refine those arrays. Each step selects from the previous step, whose text replaces
// {previous}. The query follows these rules:
//
//   - No lambda captures an array with an element for each reply, since the server would copy the
//     array for every element.
//   - The first step has no look-ups, because it runs on the shards, and the look-ups exist only on
//     the server that the DSN names.
//   - The first step sorts the flows by destination. Nearby destinations share routers, and a
//     router is looked up only once in each block of rows.
//   - Addresses are held as numbers, which the server's array functions handle much faster.
var asPathSteps = []string{`-- each flow's replies
SELECT{identity}
    {trace_id} AS trace, toUInt8(probe_protocol) AS protocol, toIPv6(probe_src_addr) AS source_address, toIPv6(probe_dst_addr) AS destination_address,
    toUInt16(probe_src_port) AS source_port, toUInt16(probe_dst_port) AS destination_port, {agent_address} AS public_address,
    toDateTime(min(toUInt32(capture_timestamp))) AS first_seen, toDateTime(max(toUInt32(capture_timestamp))) AS last_seen,
    groupArray(accurateCast(probe_ttl, 'UInt8')) AS reply_ttls, groupArray(toUInt128(toIPv6(reply_src_addr))) AS reply_addresses
FROM {input}
WHERE {range} AND {protocols}
GROUP BY{identity} {flow}
ORDER BY destination_address`,

	`-- in order of TTL; a rank counts the TTLs that had a reply
SELECT
    {identity_columns}, {measurement_time} AS measured, {own_columns},
    arraySort(reply_ttls) AS all_ttls,
    arraySort((a, t) -> t, reply_addresses, reply_ttls) AS all_addresses,
    arrayMap(r -> toUInt16(r + 1), arrayCumSum(d -> d != 0, arrayDifference(all_ttls))) AS all_ranks
FROM {previous}`,

	`-- the replies that have an AS or are at an exchange
WITH
    arrayMap(a -> ({owners}, {exchange}), arrayMap(n -> CAST(reverse(reinterpretAsFixedString(n)), 'IPv6'), all_addresses)) AS found,
    tupleElement(found, 1) AS all_owners,
    tupleElement(found, 2) AS all_exchanges,
    arrayMap((o, x) -> notEmpty(o) OR x != '', all_owners, all_exchanges) AS is_known
SELECT {flow_columns}, arrayUniq(all_addresses) < length(arrayCompact(all_addresses)) AS may_loop,
    arrayFilter((t, keep) -> keep, all_ttls, is_known) AS ttls,
    arrayFilter((a, keep) -> keep, all_addresses, is_known) AS addresses,
    arrayFilter((r, keep) -> keep, all_ranks, is_known) AS ranks,
    arrayFilter((o, keep) -> keep, all_owners, is_known) AS owners,
    arrayFilter((x, keep) -> keep, all_exchanges, is_known) AS reply_exchanges
FROM {previous}`,

	`-- one reply for each hop before an address loop, unless the hop's replies disagree
WITH
    arraySort((r, a) -> (a, r), ranks, addresses) AS ranks_by_address,
    arraySort(addresses) AS by_address,
    if(NOT may_loop, 0, arrayMin(arrayFilter((r, r_before, a, a_before) -> a = a_before AND r > r_before + 1,
        ranks_by_address, arrayShiftRight(ranks_by_address, 1), by_address, arrayShiftRight(by_address, 1)))) AS loop_rank,
    arrayShiftRight(ranks, 1) AS ranks_before,
    if(length(arrayCompact(ranks)) = length(ranks), emptyArrayUInt16(), arrayCompact(arrayFilter(
        (r, r_before, o, o_before, x, x_before) -> r = r_before AND (o != o_before OR x != x_before),
        ranks, ranks_before, owners, arrayShiftRight(owners, 1), reply_exchanges, arrayShiftRight(reply_exchanges, 1)))) AS disputed,
    arrayMap((r, r_before) -> r != r_before AND (loop_rank = 0 OR r < loop_rank) AND NOT has(disputed, r), ranks, ranks_before) AS is_hop
SELECT {flow_columns}, loop_rank > 0 AS cut,
    arrayFilter((t, keep) -> keep, ttls, is_hop) AS hop_ttls,
    arrayFilter((o, keep) -> keep, owners, is_hop) AS hop_owners,
    arrayFilter((x, keep) -> keep, reply_exchanges, is_hop) AS hop_exchanges
FROM {previous}`,

	`-- each hop's AS, or 0; of several origins, the one that the nearest hop with a single origin has
WITH arrayMap(o -> o[1] * (length(o) = 1), hop_owners) AS single
SELECT {flow_columns}, cut, hop_ttls, hop_exchanges, arrayFlatten(hop_owners) AS every_owner,
    arrayMap((o, before, after) -> toUInt32(multiIf(has(o, before), before, has(o, after), after, 0)),
        hop_owners, arrayFill(n -> n != 0, single), arrayReverseFill(n -> n != 0, single)) AS hop_asns
FROM {previous}`,

	`-- where a new AS begins, and whether a gap precedes it; an exchange without a member takes up no distance
WITH
    arrayMap((t, skipped) -> t - skipped, hop_ttls, arrayCumSum((n, x) -> n = 0 AND x != '', hop_asns, hop_exchanges)) AS distances,
    arrayShiftRight(arrayFill((d, n) -> n != 0, distances, hop_asns), 1) AS distances_before,
    arrayShiftRight(arrayFill(n -> n != 0, hop_asns), 1) AS asns_before
SELECT {flow_columns}, cut, hop_exchanges, every_owner, hop_asns,
    arrayMap((n, n_before, d, d_before) -> multiIf(n = 0 OR n = n_before, 0, n_before != 0 AND d != d_before + 1, 2, 1),
        hop_asns, asns_before, distances, distances_before) AS added
FROM {previous}`,

	`-- the path, and the position in it that each exchange leads to
WITH
    arrayMap((n, total) -> toUInt16(total * (n != 0)), added, arrayCumSum(added)) AS positions,
    arrayShiftLeft(arrayReverseFill((p, n) -> n != 0, positions, hop_asns), 1) AS next_positions,
    arrayMap((x, x_before, n, n_before) -> x != '' AND (x != x_before OR n != n_before),
        hop_exchanges, arrayShiftRight(hop_exchanges, 1), hop_asns, arrayShiftRight(hop_asns, 1)) AS is_crossing
SELECT {flow_columns}, cut, every_owner,
    arrayFilter((n, a) -> a != 0, hop_asns, added) AS entered,
    arrayFlatten(arrayMap((n, a) -> arraySlice([toUInt32(0), n], 3 - a), entered, arrayFilter(a -> a != 0, added))) AS asns,
    arrayCompact(arrayZip(
        arrayFilter((x, keep) -> keep, hop_exchanges, is_crossing),
        arrayFilter((p, keep) -> keep, arrayMap((p, next) -> if(p != 0, p, next), positions, next_positions), is_crossing))) AS crossings
FROM {previous}`,

	`WITH
    arrayMap(a -> {owners}, [if(public_address = toIPv6('::'), source_address, public_address), destination_address]) AS end_owners,
    end_owners[1] AS source_owners,
    end_owners[2] AS destination_owners
SELECT
    platform, measurement_id, agent_name, trace AS trace_id, protocol, source_address, destination_address, source_port, destination_port, first_seen, last_seen,
    if(length(source_owners) = 1, source_owners[1], arrayFirst(n -> has(source_owners, n), entered)) AS source_asn,
    if(length(destination_owners) = 1, destination_owners[1], arrayLast(n -> has(destination_owners, n), entered)) AS destination_asn,
    asns,
    arrayMap(c -> c.1, crossings) AS exchanges,
    arrayMap(c -> c.2, crossings) AS exchange_positions,
    toBool(hasAny(every_owner, destination_owners)) AS reached_destination_as,
    toBool(length(arrayCompact(arraySort(entered))) < length(entered)) AS has_loop,
    toBool(cut) AS cut_at_address_loop
FROM {previous}`,
}

// The first two steps produce these columns, and every later step passes them on.
const (
	ownColumns  = "trace, protocol, source_address, destination_address, source_port, destination_port, public_address, first_seen, last_seen"
	flowColumns = "platform, measurement_id, agent_name, measured,\n    " + ownColumns
)

// asPaths selects the AS path of each flow in a slice.
func (q pairing) asPaths(slice store.Slice, set *lookup.Set) string {
	var query string
	for _, step := range asPathSteps {
		query = strings.Replace(step, "{previous}", "(\n"+query+"\n)", 1)
	}
	traceID, agentAddress := "toUInt64(0)", "toIPv6('::')"
	if q.has("trace_id") {
		traceID = "toUInt64(trace_id)"
	}
	if q.has(schema.AgentAddress) {
		agentAddress = "max(toIPv6(" + schema.AgentAddress + "))"
	}
	identity, identityColumns := q.identity(slice)
	nearest := set.At("measured")
	return strings.NewReplacer(
		"{input}", slice.Inputs[0], "{range}", slice.Where, "{protocols}", q.protocols(), "{flow}", q.flowKey(),
		"{identity}", identity, "{identity_columns}", identityColumns, "{flow_columns}", flowColumns, "{own_columns}", ownColumns,
		"{trace_id}", traceID, "{agent_address}", agentAddress, "{measurement_time}", set.MeasurementTime(schema.Platform, schema.MeasurementID),
		"{exchange}", nearest.Exchange("a"), "{owners}", nearest.ASNs("a"),
	).Replace(query)
}
