package fie

import (
	"fmt"

	"github.com/mpat-go/mpat/schema"
)

// RouteScores finds, for each router address, its next hops and the number of destination prefixes
// towards which it was seen forwarding. The result is a summary of [ForwardingTable], computed without
// storing that table. The layout is [schema.RouteScores].
func RouteScores(fies string, options AnalysisOptions) Analysis {
	return builtIn(Definition{
		Inputs: []string{fies}, Layout: schema.RouteScores(), Key: "near",
		Query: func(in []Input) string {
			return fmt.Sprintf(routeScoresSQL, nest(in[0].FIEs("near", "far", "prefix_in_block", "block"), 1))
		},
	}, options)
}

const routeScoresSQL = `SELECT
    near AS router_address,
    sum(prefixes) AS prefix_count,
    length(next_hops) AS next_hop_count,
    arraySort(groupUniqArrayArray(hops)) AS next_hops
FROM (
    SELECT near, uniqExact(prefix_in_block) AS prefixes, groupUniqArray(far) AS hops
    FROM %s
    GROUP BY near, block
)
GROUP BY near`

// ForwardingTable finds the next hops of each router address towards each destination prefix, over all
// agents. The layout is [schema.ForwardingTable].
func ForwardingTable(fies string, options AnalysisOptions) Analysis {
	return builtIn(Definition{
		Inputs: []string{fies}, Layout: schema.ForwardingTable(), Key: "near", PerShard: true,
		Query: func(in []Input) string { return fmt.Sprintf(forwardingTableSQL, in[0].FIEs("near", "far", "prefix")) },
	}, options)
}

const forwardingTableSQL = `SELECT near AS router_address, prefix AS destination_prefix, arraySort(groupUniqArray(far)) AS next_hops
FROM %s
GROUP BY near, prefix`
