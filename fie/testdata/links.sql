WITH (SELECT CAST(arraySort(groupUniqArray(platform_name)), 'Array(String)') FROM (
    SELECT
        platform AS platform_name
    FROM `fies`
    WHERE true
) WHERE platform_name != '') AS all_platforms
SELECT
    near AS near_address,
    far AS far_address,
    sum(fies) AS fie_count,
    uniqExactMerge(agents) AS agent_count,
    sum(prefixes) AS prefix_count,
    min(earliest) AS first_seen,
    max(latest) AS last_seen,
    min(near_least) AS near_min_rtt_us,
    min(far_least) AS far_min_rtt_us,
    uniqExactIfMerge(measurements) AS measurement_count,
    if(throwIf(bitTest(groupBitOr(platform_bits), 0) OR length(all_platforms) > 63, 'the input gained a platform during the run, or has more than 63'),
        emptyArrayString(), arrayMap(bit -> all_platforms[bit], bitPositionsToArray(groupBitOr(platform_bits)))) AS platforms
FROM (
    WITH near_rtt > 0 OR far_rtt > 0 AS timed
    SELECT
        near, far, count() AS fies, uniqExactState(cityHash64(name, id)) AS agents, uniqExact(prefix_in_block) AS prefixes,
        min(least(near_seen, far_seen)) AS earliest, max(greatest(near_seen, far_seen)) AS latest,
        minOrNullIf(near_rtt, timed) AS near_least, minOrNullIf(far_rtt, timed) AS far_least,
        uniqExactIfState(cityHash64(cityHash64(platform_name), cityHash64(measurement)), measurement != '') AS measurements,
        groupBitOr(bitShiftLeft(toUInt64(platform_name != ''), indexOf(all_platforms, platform_name))) AS platform_bits
    FROM (
        WITH (
            SELECT arraySort(groupArray(agent)) FROM (
                SELECT if(name = '', replaceOne(toString(id), '::ffff:', ''), name) AS agent FROM (
                    SELECT DISTINCT * FROM (
                        SELECT
                            if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) AS name,
                            if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                            platform AS platform_name
                        FROM `fies`
                        WHERE true
                    )
                )
                WHERE platform_name != ''
                GROUP BY agent
                HAVING uniqExact(platform_name) > 1
            )
        ) AS shared_agents,
        if(if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) = '', replaceOne(toString(if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id))), '::ffff:', ''), if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name)) AS plain_agent
        SELECT
            toIPv6(near_reply_address) AS near,
            toIPv6(far_reply_address) AS far,
            if(bitShiftRight(toUInt128(toIPv6(destination_address)), 32) = 65535, bitShiftRight(toUInt32(toUInt128(toIPv6(destination_address))), 8), toUInt32(bitShiftRight(toUInt128(toIPv6(destination_address)), 64))) AS prefix_in_block,
            IPv6CIDRToRange(toIPv6(destination_address), if(bitShiftRight(toUInt128(toIPv6(destination_address)), 32) = 65535, 104, 44)).1 AS block,
            if(platform != '' AND has(shared_agents, plain_agent), concat(platform, '/', plain_agent), if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name)) AS name,
            if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
            toDateTime(if(toUInt32(near_received_timestamp) = 0, production_timestamp, near_received_timestamp)) AS near_seen,
            toDateTime(if(toUInt32(far_received_timestamp) = 0, production_timestamp, far_received_timestamp)) AS far_seen,
            toUInt32(near_rtt_us) AS near_rtt,
            toUInt32(far_rtt_us) AS far_rtt,
            platform AS platform_name,
            measurement_id AS measurement
        FROM `fies`
        WHERE true
            AND NOT (toIPv6(near_reply_address) = toIPv6('::') OR toIPv6(far_reply_address) = toIPv6('::') OR toIPv6(near_reply_address) = toIPv6(far_reply_address))
    )
    GROUP BY near, far, block
)
GROUP BY near, far
