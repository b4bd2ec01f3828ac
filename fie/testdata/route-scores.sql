SELECT
    near AS router_address,
    sum(prefixes) AS prefix_count,
    length(next_hops) AS next_hop_count,
    arraySort(groupUniqArrayArray(hops)) AS next_hops
FROM (
    SELECT near, uniqExact(prefix_in_block) AS prefixes, groupUniqArray(far) AS hops
    FROM (
        SELECT
            toIPv6(near_reply_address) AS near,
            toIPv6(far_reply_address) AS far,
            if(bitShiftRight(toUInt128(toIPv6(destination_address)), 32) = 65535, bitShiftRight(toUInt32(toUInt128(toIPv6(destination_address))), 8), toUInt32(bitShiftRight(toUInt128(toIPv6(destination_address)), 64))) AS prefix_in_block,
            IPv6CIDRToRange(toIPv6(destination_address), if(bitShiftRight(toUInt128(toIPv6(destination_address)), 32) = 65535, 104, 44)).1 AS block
        FROM `fies`
        WHERE true
            AND NOT (toIPv6(near_reply_address) = toIPv6('::') OR toIPv6(far_reply_address) = toIPv6('::') OR toIPv6(near_reply_address) = toIPv6(far_reply_address))
            AND NOT (arrayExists(a -> if(bitShiftRight(toUInt128(a), 32) = 65535, roundDown(toUInt32(toUInt128(a)), [0, 16777216, 167772160, 184549376, 1681915904, 1686110208, 2130706432, 2147483648, 2851995648, 2852061184, 2886729728, 2887778304, 3221225472, 3221225481, 3221225482, 3221225483, 3221225728, 3221225984, 3221226240, 3232235520, 3232301056, 3323068416, 3323199488, 3325256704, 3325256960, 3405803776, 3405804032, 4026531840]) IN (0, 167772160, 1681915904, 2130706432, 2851995648, 2886729728, 3221225472, 3221225483, 3221225984, 3232235520, 3323068416, 3325256704, 3405803776, 4026531840), xor(roundDown(toUInt64(bitShiftRight(toUInt128(a), 64)), [0, 28428538856144896, 28428538856210432, 72057594037927936, 72057594037927937, 2306124484190404608, 2306124497075306496, 2306124501370273792, 2306124501388230656, 2306124501388296192, 2306124621629358080, 2306124690348834816, 2306124759068311552, 2306126683213660160, 2306139568115548160, 2306139572410515456, 2306405959167115264, 2306687434143825920, 4611404543450677248, 4611422135636721664, 18158513697557839872, 18302628885633695744, 18338657682652659712, 18356672081162141696]) IN (28428538856144896, 72057594037927936, 2306124484190404608, 2306124501370273792, 2306124501388296192, 2306124759068311552, 2306139568115548160, 2306405959167115264, 4611404543450677248, 18158513697557839872, 18338657682652659712), a IN (toIPv6('::'), toIPv6('::1'), toIPv6('2001:1::1'), toIPv6('2001:1::2')))), [toIPv6(near_reply_address), toIPv6(far_reply_address), toIPv6(destination_address)]))
            AND NOT (toIPv6(near_reply_address) = toIPv6(destination_address) OR toIPv6(far_reply_address) = toIPv6(destination_address))
    )
    GROUP BY near, block
)
GROUP BY near
