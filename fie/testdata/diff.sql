SELECT
    if(name = '', replaceOne(toString(id), '::ffff:', ''), name) AS agent,
    near AS router_address,
    prefix AS destination_prefix,
    multiIf(
        (cityHash64(name, id, prefix), farmFingerprint64(prefix)) IN (
        SELECT a, b FROM (
            SELECT cityHash64(name, id, prefix) AS a, farmFingerprint64(prefix) AS b FROM (
                WITH (
                    SELECT arraySort(groupArray(agent)) FROM (
                        SELECT if(name = '', replaceOne(toString(id), '::ffff:', ''), name) AS agent FROM (
                            SELECT DISTINCT * FROM (
                                SELECT
                                    if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) AS name,
                                    if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                                    platform AS platform_name
                                FROM `old`
                                WHERE true
                            )
                            UNION ALL
                            SELECT DISTINCT * FROM (
                                SELECT
                                    if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) AS name,
                                    if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                                    platform AS platform_name
                                FROM `new`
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
                    if(platform != '' AND has(shared_agents, plain_agent), concat(platform, '/', plain_agent), if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name)) AS name,
                    if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                    tupleElement(IPv6CIDRToRange(toIPv6(destination_address), if(bitShiftRight(toUInt128(toIPv6(destination_address)), 32) = 65535, 120, 64)), 1) AS prefix
                FROM `old`
                WHERE true
            ) GROUP BY a, b
            UNION ALL
            SELECT cityHash64(name, id, prefix) AS a, farmFingerprint64(prefix) AS b FROM (
                WITH (
                    SELECT arraySort(groupArray(agent)) FROM (
                        SELECT if(name = '', replaceOne(toString(id), '::ffff:', ''), name) AS agent FROM (
                            SELECT DISTINCT * FROM (
                                SELECT
                                    if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) AS name,
                                    if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                                    platform AS platform_name
                                FROM `old`
                                WHERE true
                            )
                            UNION ALL
                            SELECT DISTINCT * FROM (
                                SELECT
                                    if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) AS name,
                                    if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                                    platform AS platform_name
                                FROM `new`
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
                    if(platform != '' AND has(shared_agents, plain_agent), concat(platform, '/', plain_agent), if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name)) AS name,
                    if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                    tupleElement(IPv6CIDRToRange(toIPv6(destination_address), if(bitShiftRight(toUInt128(toIPv6(destination_address)), 32) = 65535, 120, 64)), 1) AS prefix
                FROM `new`
                WHERE true
            ) GROUP BY a, b
        )
        GROUP BY a, b
        HAVING count() = 1
    ),
        if(empty(old_hops), 'not_probed_in_old', 'not_probed_in_new'),
        empty(old_hops), 'added', empty(new_hops), 'removed', 'changed') AS status,
    arrayMap(hop -> toIPv6(IPv6NumToString(reverse(reinterpretAsFixedString(hop)))), old_hops) AS old_next_hops,
    arrayMap(hop -> toIPv6(IPv6NumToString(reverse(reinterpretAsFixedString(hop)))), new_hops) AS new_next_hops
FROM (
    SELECT
        name, id, near, prefix,
        arrayCompact(arraySort(groupArrayIf(toUInt128(far), NOT is_new))) AS old_hops,
        arrayCompact(arraySort(groupArrayIf(toUInt128(far), is_new))) AS new_hops
    FROM (
        SELECT *, false AS is_new FROM (
            WITH (
                SELECT arraySort(groupArray(agent)) FROM (
                    SELECT if(name = '', replaceOne(toString(id), '::ffff:', ''), name) AS agent FROM (
                        SELECT DISTINCT * FROM (
                            SELECT
                                if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) AS name,
                                if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                                platform AS platform_name
                            FROM `old`
                            WHERE true
                        )
                        UNION ALL
                        SELECT DISTINCT * FROM (
                            SELECT
                                if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) AS name,
                                if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                                platform AS platform_name
                            FROM `new`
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
                if(platform != '' AND has(shared_agents, plain_agent), concat(platform, '/', plain_agent), if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name)) AS name,
                if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                toIPv6(near_reply_address) AS near,
                tupleElement(IPv6CIDRToRange(toIPv6(destination_address), if(bitShiftRight(toUInt128(toIPv6(destination_address)), 32) = 65535, 120, 64)), 1) AS prefix,
                toIPv6(far_reply_address) AS far
            FROM `old`
            WHERE true
                AND NOT (toIPv6(near_reply_address) = toIPv6('::') OR toIPv6(far_reply_address) = toIPv6('::') OR toIPv6(near_reply_address) = toIPv6(far_reply_address))
        )
        UNION ALL
        SELECT *, true AS is_new FROM (
            WITH (
                SELECT arraySort(groupArray(agent)) FROM (
                    SELECT if(name = '', replaceOne(toString(id), '::ffff:', ''), name) AS agent FROM (
                        SELECT DISTINCT * FROM (
                            SELECT
                                if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) AS name,
                                if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                                platform AS platform_name
                            FROM `old`
                            WHERE true
                        )
                        UNION ALL
                        SELECT DISTINCT * FROM (
                            SELECT
                                if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name) AS name,
                                if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                                platform AS platform_name
                            FROM `new`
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
                if(platform != '' AND has(shared_agents, plain_agent), concat(platform, '/', plain_agent), if(isIPv4String(agent_name) OR isIPv6String(agent_name), '', agent_name)) AS name,
                if(name = '', if(toIPv6(agent_id) = toIPv6('::'), toIPv6(source_address), toIPv6(agent_id)), toIPv6('::')) AS id,
                toIPv6(near_reply_address) AS near,
                tupleElement(IPv6CIDRToRange(toIPv6(destination_address), if(bitShiftRight(toUInt128(toIPv6(destination_address)), 32) = 65535, 120, 64)), 1) AS prefix,
                toIPv6(far_reply_address) AS far
            FROM `new`
            WHERE true
                AND NOT (toIPv6(near_reply_address) = toIPv6('::') OR toIPv6(far_reply_address) = toIPv6('::') OR toIPv6(near_reply_address) = toIPv6(far_reply_address))
        )
    )
    GROUP BY name, id, near, prefix
)
WHERE old_hops != new_hops
