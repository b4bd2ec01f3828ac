package fie

import (
	"fmt"

	"github.com/mpat-go/mpat/schema"
)

// Diff finds each combination of agent, router address and destination prefix whose next hops differ
// between two tables. The layout is [schema.Diff], and the column status is one of:
//
//	added              there are next hops only in the new table
//	removed            there are next hops only in the old table
//	changed            both tables have next hops, but not the same ones
//	not_probed_in_old  the old table has no FIE of that agent for that prefix
//	not_probed_in_new  the new table has no FIE of that agent for that prefix
//
// Any FIE shows that a prefix was probed, even an FIE that the filter leaves out. The server needs up
// to 100 bytes of memory for each pair of agent and prefix that appears in just one of the tables.
//
// The [Selection] applies to both tables. To compare two measurements of one table,
// name that table twice and select just those two, the old one first.
func Diff(oldFIEs, newFIEs string, options AnalysisOptions) Analysis {
	d := Definition{Inputs: []string{oldFIEs, newFIEs}, Layout: schema.Diff(), Method: "differences from the first table to the second", Key: "near"}
	sides := [2]diffSide{{0, "true"}, {1, "true"}}
	if oldFIEs == newFIEs && !options.Selection.isAll() {
		ids := options.Selection.Measurements
		if len(ids) != 2 || ids[0] == ids[1] {
			return Analysis{invalid: fmt.Errorf("to compare %s with itself, select two measurements: the old one, then the new one", schema.Quote(oldFIEs))}
		}
		d.Inputs, d.Method = d.Inputs[:1], "differences from the first measurement to the second"
		sides = [2]diffSide{{0, measurementCondition(ids[0])}, {0, measurementCondition(ids[1])}}
	}
	if options.PoolAgents {
		d.Method += pooledMethod
	}
	d.Query = func(in []Input) string {
		rows := func(side diffSide) string {
			return nest(in[side.input].pooledAsAsked().narrowed(side.condition).FIEs("name", "id", "near", "prefix", "far"), 2)
		}
		return fmt.Sprintf(diffSQL, agentColumn(options.PoolAgents), in[0].set, rows(sides[0]), rows(sides[1]))
	}
	a := builtIn(d, options)
	a.set = func(in []reading) string {
		probes := func(side diffSide) string {
			r := in[side.input].pooledIf(options.PoolAgents)
			return indent(r.selected(side.condition, "name", "id", "prefix"), 2)
		}
		return fmt.Sprintf(probedOnceSQL, probes(sides[0]), probes(sides[1]))
	}
	return a
}

// A diffSide selects the old or the new FIEs of a diff: the FIEs of one input that meet a condition.
type diffSide struct {
	input     int
	condition string
}

// probedOnceSQL finds the pairs of agent and prefix that only one side probed. It represents each pair
// by two 64-bit hashes. Given the long key itself, the server would also hash it to 128 bits, but at a
// third of the speed.
const probedOnceSQL = `SELECT a, b FROM (
    SELECT cityHash64(name, id, prefix) AS a, farmFingerprint64(prefix) AS b FROM (%s
    ) GROUP BY a, b
    UNION ALL
    SELECT cityHash64(name, id, prefix) AS a, farmFingerprint64(prefix) AS b FROM (%s
    ) GROUP BY a, b
)
GROUP BY a, b
HAVING count() = 1`

// diffSQL collects addresses as numbers, which is faster. It converts them back to IPv6 by way of
// text, since ClickHouse before 25.4 cannot convert a number directly.
const diffSQL = `SELECT
    %s AS agent,
    near AS router_address,
    prefix AS destination_prefix,
    multiIf(
        (cityHash64(name, id, prefix), farmFingerprint64(prefix)) IN %s,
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
        SELECT *, false AS is_new FROM %s
        UNION ALL
        SELECT *, true AS is_new FROM %s
    )
    GROUP BY name, id, near, prefix
)
WHERE old_hops != new_hops`
