SELECT
    if(name = '', replaceOne(toString(id), '::ffff:', ''), name) AS agent,
    near AS router_address,
    prefix AS destination_prefix,
    old.5 AS old_next_hops,
    new.5 AS new_next_hops,
    old.4 AS old_measurement_id,
    new.3 AS new_measurement_id,
    toDateTime(old.2) AS old_last_seen,
    toDateTime(new.1) AS new_first_seen,
    toBool(arrayMax(occurrences) > 1) AS seen_before
FROM (
    -- each observation but the last, beside the next one
    SELECT
        name, id, near, prefix, arrayPopBack(history) AS olds, arrayPopFront(history) AS news,
        arrayPopFront(arrayEnumerateUniqRanked(1, history.5, 2)) AS new_occurrences
    FROM (
        -- the observations in order, unless they all have the same lowest address
        SELECT name, id, near, prefix, arraySort(groupArray((earliest, latest, first_measurement, last_measurement, hops))) AS history
        FROM (
            -- each observation
            SELECT
                name, id, near, prefix, min(seen) AS earliest, max(seen) AS latest, arraySort(groupUniqArray(far)) AS hops,
                measurement AS first_measurement, measurement AS last_measurement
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
                                WHERE multiIf(toUInt32(far_received_timestamp) > 0, toUInt32(far_received_timestamp), toUInt32(near_received_timestamp) > 0, toUInt32(near_received_timestamp), toUInt32(production_timestamp)) >= 1700000101
                            )
                        )
                        WHERE platform_name != ''
                        GROUP BY agent
                        HAVING uniqExact(platform_name) > 1
                    )
                ) AS shared_agents,
                if(if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) = '', replaceOne(toString(if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id))), '::ffff:', ''), if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name)) AS plain_agent
                SELECT
                    if(platform != '' AND has(shared_agents, plain_agent), concat(platform, '/', plain_agent), if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name)) AS name,
                    if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                    toIPv6(near_reply_address) AS near,
                    tupleElement(IPv6CIDRToRange(toIPv6(destination_address), if(bitShiftRight(toUInt128(toIPv6(destination_address)), 32) = 65535, 120, 64)), 1) AS prefix,
                    toIPv6(far_reply_address) AS far,
                    multiIf(toUInt32(far_received_timestamp) > 0, toUInt32(far_received_timestamp), toUInt32(near_received_timestamp) > 0, toUInt32(near_received_timestamp), toUInt32(production_timestamp)) AS seen,
                    platform AS platform_name,
                    measurement_id AS measurement
                FROM `fies`
                WHERE multiIf(toUInt32(far_received_timestamp) > 0, toUInt32(far_received_timestamp), toUInt32(near_received_timestamp) > 0, toUInt32(near_received_timestamp), toUInt32(production_timestamp)) >= 1700000101
                    AND NOT (toIPv6(near_reply_address) = toIPv6('::') OR toIPv6(far_reply_address) = toIPv6('::') OR toIPv6(near_reply_address) = toIPv6(far_reply_address))
            )
            GROUP BY name, id, near, prefix, platform_name, measurement
        )
        GROUP BY name, id, near, prefix
        HAVING min(toUInt128(hops[1])) != max(toUInt128(hops[1]))
    )
)
ARRAY JOIN olds AS old, news AS new, new_occurrences AS occurrences
WHERE NOT hasAny(old.5, new.5)
