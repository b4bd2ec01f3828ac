package fie

import (
	"fmt"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// Diff finds each agent, router address and destination prefix whose next hops
// are not the same in two tables. The layout is [schema.Diff], and the status is:
//
//	added              it has next hops only in the new table
//	removed            only in the old one
//	changed            in both
//	not_probed_in_old  the old table has no FIE of that agent for that prefix
//	not_probed_in_new  the new table has none
//
// Any FIE shows that a prefix was probed, even one that is left out. The server
// holds the pairs of agent and prefix that are in one table only in memory, at up
// to 100 bytes each.
func Diff(oldFIEs, newFIEs string, options AnalysisOptions) Analysis {
	return Analysis{
		layout: schema.Diff(), method: "differences from the first table to the second", inputs: []string{oldFIEs, newFIEs}, options: options,
		set: func(in []reading) string {
			probes := func(r reading) string { return indent(r.all(r.table, "name", "id", "prefix"), 2) }
			return fmt.Sprintf(probedOnceSQL, probes(in[0]), probes(in[1]))
		},
		query: func(in []reading, slice store.Slice) string {
			rows := func(i int) string {
				return indent(in[i].forwarding(slice.Inputs[i], slice.Where, "name", "id", "near", "prefix", "far"), 3)
			}
			return fmt.Sprintf(diffSQL, slice.Set, agentText, rows(0), rows(1))
		},
	}
}

// The set knows an agent and a prefix by two hashes. The server would itself hash so
// long a key to 128 bits, but at a third of the speed.
const probedOnceSQL = `SELECT a, b FROM (
    SELECT cityHash64(name, id, prefix) AS a, farmFingerprint64(prefix) AS b FROM (%s
    ) GROUP BY a, b
    UNION ALL
    SELECT cityHash64(name, id, prefix) AS a, farmFingerprint64(prefix) AS b FROM (%s
    ) GROUP BY a, b
)
GROUP BY a, b
HAVING count() = 1`

// Addresses are gathered as numbers, which the server sorts faster.
const diffSQL = `WITH
    (cityHash64(name, id, prefix), farmFingerprint64(prefix)) IN %s AS probed_once
SELECT
    %s AS agent,
    near AS router_address,
    prefix AS destination_prefix,
    multiIf(
        probed_once, if(empty(old_hops), 'not_probed_in_old', 'not_probed_in_new'),
        empty(old_hops), 'added', empty(new_hops), 'removed', 'changed') AS status,
    CAST(old_hops, 'Array(IPv6)') AS old_next_hops,
    CAST(new_hops, 'Array(IPv6)') AS new_next_hops
FROM (
    SELECT
        name, id, near, prefix,
        arrayCompact(arraySort(groupArrayIf(toUInt128(far), NOT is_new))) AS old_hops,
        arrayCompact(arraySort(groupArrayIf(toUInt128(far), is_new))) AS new_hops
    FROM (
        SELECT *, false AS is_new FROM (%s
        )
        UNION ALL
        SELECT *, true AS is_new FROM (%s
        )
    )
    GROUP BY name, id, near, prefix
)
WHERE old_hops != new_hops`
