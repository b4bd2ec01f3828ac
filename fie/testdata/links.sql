SELECT
    near AS near_address,
    far AS far_address,
    sum(fies) AS fie_count,
    uniqExactMerge(agents) AS agent_count,
    sum(prefixes) AS prefix_count,
    min(earliest) AS first_seen,
    max(latest) AS last_seen,
    min(near_least) AS near_min_rtt_us,
    min(far_least) AS far_min_rtt_us
FROM (
    WITH near_rtt > 0 OR far_rtt > 0 AS timed
    SELECT
        near, far, count() AS fies, uniqExactState(cityHash64(name, id)) AS agents, uniqExact(prefix) AS prefixes,
        min(least(near_seen, far_seen)) AS earliest, max(greatest(near_seen, far_seen)) AS latest,
        minOrNullIf(near_rtt, timed) AS near_least, minOrNullIf(far_rtt, timed) AS far_least
    FROM (
        SELECT
            toIPv6(near_reply_address) AS near,
            toIPv6(far_reply_address) AS far,
            tupleElement(IPv6CIDRToRange(toIPv6(destination_address), if((toIPv6(destination_address) >= toIPv6('::ffff:0.0.0.0')) AND (toIPv6(destination_address) <= toIPv6('::ffff:255.255.255.255')), 120, 64)), 1) AS prefix,
            IPv6CIDRToRange(toIPv6(destination_address), if((toIPv6(destination_address) >= toIPv6('::ffff:0.0.0.0')) AND (toIPv6(destination_address) <= toIPv6('::ffff:255.255.255.255')), 104, 44)).1 AS block,
            if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) AS name,
            if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
            toDateTime(if(toUInt32(near_received_timestamp) = 0, production_timestamp, near_received_timestamp)) AS near_seen,
            toDateTime(if(toUInt32(far_received_timestamp) = 0, production_timestamp, far_received_timestamp)) AS far_seen,
            toUInt32(near_rtt_us) AS near_rtt,
            toUInt32(far_rtt_us) AS far_rtt
        FROM `fies`
        WHERE true
            AND NOT (toIPv6(near_reply_address) = toIPv6('::') OR toIPv6(far_reply_address) = toIPv6('::') OR toIPv6(near_reply_address) = toIPv6(far_reply_address))
    )
    GROUP BY near, far, block
)
GROUP BY near, far
