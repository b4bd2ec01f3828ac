SELECT
    rowNumberInAllBlocks() AS sequence_number,
    source_address AS agent_id,
    0 AS probing_directive_id,
    if(bitShiftRight(toUInt128(destination_address), 32) = 65535, 4, 6) AS ip_version,
    protocol,
    source_address,
    destination_address,
    toUInt8(bitShiftRight(near_time, 32)) AS near_probe_ttl,
    CAST(reverse(reinterpretAsFixedString(near_address)), 'IPv6') AS near_reply_address,
    toDateTime(toUInt32(greatest(toUInt32(near_time) - intDiv(toUInt64(toUInt32(near_rtt)) * 100000 + 500000000, 1000000000), 0))) AS near_sent_timestamp,
    toDateTime(toUInt32(near_time)) AS near_received_timestamp,
    toUInt8(bitShiftRight(far_time, 32)) AS far_probe_ttl,
    CAST(reverse(reinterpretAsFixedString(far_address)), 'IPv6') AS far_reply_address,
    toDateTime(toUInt32(greatest(toUInt32(far_time) - intDiv(toUInt64(toUInt32(far_rtt)) * 100000 + 500000000, 1000000000), 0))) AS far_sent_timestamp,
    toDateTime(toUInt32(far_time)) AS far_received_timestamp,
    now() AS production_timestamp,
    toUInt32(least(intDiv(toUInt64(toUInt32(near_rtt)) * 100000 + 500, 1000), 4294967295)) AS near_rtt_us,
    toUInt32(least(intDiv(toUInt64(toUInt32(far_rtt)) * 100000 + 500, 1000), 4294967295)) AS far_rtt_us,
    agent_name,
    platform,
    measurement_id
FROM (
    -- each hop, beside the next one that replied
    WITH bitShiftRight(next_time, 32) = bitShiftRight(near_time, 32) + 1 AS has_far,
        toUInt64(bitShiftRight(near_address, 64)) AS near_high, toUInt128(destination_address) AS destination
    SELECT
        protocol, source_address, destination_address, agent_name, platform, measurement_id,
        near_time, near_rtt, arrayJoin(near_addresses) AS near_address,
        next_time * has_far AS far_time, next_rtt * has_far AS far_rtt, arrayJoin(if(has_far, next_addresses, [toUInt128(0)])) AS far_address
    FROM (
        WITH
            arraySort(times) AS sorted,
            arrayMap((t, before) -> bitShiftRight(bitXor(t, before), 32) != 0, sorted, arrayShiftRight(sorted, 1, bitNot(toUInt64(0)))) AS opens
        SELECT
            protocol, source_address, destination_address, agent_name, platform, measurement_id,
            arrayFilter((t, first) -> first, sorted, opens) AS hop_times,
            arrayFilter((r, first) -> first, arraySort(rtts), opens) AS hop_rtts,
            arrayMap(hop -> arrayDistinct(hop), arraySplit((a, first) -> first, arraySort((a, t) -> t, addresses, times), opens)) AS hop_addresses
        FROM (
            -- each flow's replies
            WITH bitShiftLeft(toUInt64(accurateCast(probe_ttl, 'UInt8')), 32) AS ttl_bits
            SELECT
                toUInt8(probe_protocol) AS protocol, toIPv6(probe_src_addr) AS source_address, toIPv6(probe_dst_addr) AS destination_address, agent_name, platform, measurement_id,
                groupArray(ttl_bits + toUInt32(capture_timestamp)) AS times,
                groupArray(ttl_bits + accurateCast(rtt, 'UInt32')) AS rtts,
                groupArray(toUInt128(toIPv6(reply_src_addr))) AS addresses
            FROM `resultslite`
            WHERE true AND probe_protocol IN (1, 17, 58)
            GROUP BY agent_name, platform, measurement_id, probe_protocol, probe_src_addr, probe_dst_addr, probe_src_port, probe_dst_port
        )
    )
    ARRAY JOIN
        hop_times AS near_time, arrayShiftLeft(hop_times, 1) AS next_time,
        hop_rtts AS near_rtt, arrayShiftLeft(hop_rtts, 1) AS next_rtt,
        hop_addresses AS near_addresses, arrayShiftLeft(hop_addresses, 1) AS next_addresses
    WHERE true AND true
    -- the table's order; the first number holds both IPv4 addresses
    ORDER BY if(near_high = 0, bitShiftLeft(toUInt64(near_address), 32) + toUInt32(destination), near_high), near_address, destination, source_address
    SETTINGS max_block_size = 1000000
)
