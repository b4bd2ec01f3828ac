package fie

import (
	"fmt"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// RouteScores finds, for each router address, the number of destination prefixes
// that it was seen forwarding, and its next hops. It sums up [ForwardingTable]
// without storing it. The layout is [schema.RouteScores].
func RouteScores(fies string, options AnalysisOptions) Analysis {
	return Analysis{
		layout: schema.RouteScores(), method: "route scores", inputs: []string{fies}, options: options,
		query: func(in []reading, slice store.Slice) string {
			return fmt.Sprintf(routeScoresSQL, indent(in[0].forwarding(slice.Inputs[0], slice.Where, "near", "far", "prefix_in_block", "block"), 2))
		},
	}
}

const routeScoresSQL = `SELECT
    near AS router_address,
    sum(prefixes) AS prefix_count,
    length(next_hops) AS next_hop_count,
    arraySort(groupUniqArrayArray(hops)) AS next_hops
FROM (
    SELECT near, uniqExact(prefix_in_block) AS prefixes, groupUniqArray(far) AS hops
    FROM (%s
    )
    GROUP BY near, block
)
GROUP BY near`

// ForwardingTable finds the next hops of each router address towards each
// destination prefix, whatever the agent. The layout is [schema.ForwardingTable].
func ForwardingTable(fies string, options AnalysisOptions) Analysis {
	return Analysis{
		layout: schema.ForwardingTable(), method: "forwarding table", inputs: []string{fies}, options: options, perShard: true,
		query: func(in []reading, slice store.Slice) string {
			return fmt.Sprintf(forwardingTableSQL, indent(in[0].forwarding(slice.Inputs[0], slice.Where, "near", "far", "prefix"), 1))
		},
	}
}

const forwardingTableSQL = `SELECT near AS router_address, prefix AS destination_prefix, arraySort(groupUniqArray(far)) AS next_hops
FROM (%s
)
GROUP BY near, prefix`
