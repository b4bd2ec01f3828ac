package fie_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
	"github.com/mpat-go/mpat/store/storetest"
)

// A peering leads to another AS.
type peering struct {
	to       uint32
	exchange string // empty for a private link
	listed   bool   // the exchange names the member that has the address
	silent   bool   // the far router never replies
}

// knownTopology has AS numbers that are set aside for documentation. All paths end in AS 64505.
var knownTopology = map[uint32][]peering{
	64496: {{to: 64499}, {to: 64499}, {to: 64500, exchange: "North-IX", listed: true}},
	64497: {{to: 64500}, {to: 64501, exchange: "North-IX"}},
	64498: {{to: 64501}, {to: 64501}, {to: 64502, silent: true}},
	64499: {{to: 64503}},
	64500: {{to: 64503}, {to: 64504}},
	64501: {{to: 64504, exchange: "Harbour-IX", listed: true}, {to: 64504, exchange: "Harbour-IX", listed: true}, {to: 64504, exchange: "South-IX"}},
	64502: {{to: 64504}},
	64503: {{to: 64505}},
	64504: {{to: 64505, exchange: "South-IX", listed: true}},
}

// walkTopology makes traces through knownTopology, and gives the tables that describe it
// and each trace's true path. Inside an AS, some routers are silent or have private addresses.
func walkTopology(traces int) (replies []fie.Reply, network internet, paths []string) {
	rng, network := rand.New(rand.NewPCG(1, 2)), internet{"5.0.0.0/8": {asns: []uint32{64511}}}
	lans := map[string]int{"North-IX": 1, "South-IX": 2, "Harbour-IX": 3}
	agents := map[uint32]string{64496: "ams-nl", 64497: "atlas-7", 64498: "nrt-jp"}
	for id := range traces {
		at := uint32(64496 + id%3)
		r := fie.Reply{TraceID: uint64(id), AgentName: agents[at], Protocol: 1, Source: addr("10.0.0.2"), Destination: addr("203.0.113.200"), Captured: firstDay}
		hops, asns, exchanges := "", []uint32{at}, []string{}
		for {
			network[fmt.Sprintf("4.0.%d.0/24", at%100)] = whereabouts{asns: []uint32{at}}
			hops += fmt.Sprintf(" 4.0.%d.1 %s 4.0.%[1]d.2", at%100, []string{"", "*", "10.1.0.1 *", fmt.Sprintf("4.0.%d.3", at%100)}[rng.IntN(4)])
			if len(knownTopology[at]) == 0 {
				break
			}
			next := knownTopology[at][rng.IntN(len(knownTopology[at]))]
			if next.silent {
				hops, asns = hops+" *", append(asns, 0)
			}
			if next.exchange != "" {
				port := fmt.Sprintf("5.0.%d.%d", lans[next.exchange], next.to%100)
				network[fmt.Sprintf("5.0.%d.0/24", lans[next.exchange])] = whereabouts{exchange: next.exchange}
				if next.listed {
					network[port+"/32"] = whereabouts{[]uint32{next.to}, next.exchange}
				}
				hops, exchanges = hops+" "+port, append(exchanges, next.exchange)
			}
			at, asns = next.to, append(asns, next.to)
		}
		replies, paths = append(replies, traceThrough(r, hops+" 203.0.113.200")...), append(paths, serverRow(asns, exchanges, true))
	}
	network["203.0.113.0/24"] = whereabouts{asns: []uint32{64505}}
	return replies, network, paths
}

func TestAKnownTopologyGivesItsPathsAndThePicture(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	ctx, db := t.Context(), storetest.Open(t)
	replies, network, want := walkTopology(120)
	options := network.store(t, db, firstDay)
	// The destination's addresses are set aside for documentation too, and so give no origin by default.
	storetest.Exec(t, db, "DELETE FROM prefixes WHERE asn IN (97, 98)")
	options.Lookup.AllRoutes = true
	storeTraces(t, db, schema.Traces(), "traces", replies)
	_, err := fie.ASPaths(ctx, db, "traces", store.Destination{Table: "paths"}, options)
	require.NoError(t, err)
	require.Equal(t, want, storetest.Rows(t, db, "SELECT asns, exchanges, reached_destination_as FROM paths ORDER BY trace_id"))

	prefix := netip.MustParsePrefix("203.0.113.0/24")
	ofPaths, stats, err := fie.ASLevel(ctx, db, "paths", prefix, fie.PathsOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, []int64{120, 13}, []int64{stats.Read, stats.Written})
	for _, edge := range ofPaths.Edges {
		step := fmt.Sprintf("%d,%s%d", edge.Near, map[bool]string{true: "0,"}[edge.Gap], edge.Far)
		assert.EqualValues(t, strings.Count(strings.Join(want, " "), step), edge.Count, step)
	}
	requirePicture(t, "as-graph", ofPaths)

	cut, _, err := fie.ASLevel(ctx, db, "paths", prefix, fie.PathsOptions{MaxLinks: 1})
	require.NoError(t, err)
	assert.Equal(t, fie.ASGraph{Prefix: prefix, Edges: ofPaths.Edges[:1], Omitted: 12, Entries: []fie.ASEntry{}, Destinations: []uint32{64505}}, cut)
	_, _, err = fie.ASLevel(ctx, db, "paths", netip.MustParsePrefix("::/0"), fie.PathsOptions{})
	assert.EqualError(t, err, "`paths` has no ASes towards ::/0")
	_, _, err = fie.ASLevel(ctx, db, "paths", prefix, fie.PathsOptions{Filter: fie.NoPrivate})
	assert.ErrorContains(t, err, "neither look-ups nor a filter apply")

	// FIEs give the same graph, but for the edge across the gap.
	_, err = fie.Compute(ctx, db, "traces", store.Destination{Table: "fies"}, fie.Options{})
	require.NoError(t, err)
	_, _, err = fie.ASLevel(ctx, db, "fies", prefix, fie.PathsOptions{})
	assert.ErrorContains(t, err, "a table of FIEs and a table of prefixes")
	storetest.Exec(t, db, schema.Locations().DDL("places"),
		"INSERT INTO places (network, prefix_len, country, city, query_time) VALUES ('::ffff:5.0.1.0', 24, 'NO', 'Oslo', 1), ('::ffff:4.0.5.0', 24, 'FR', '', 1)")
	set, err := lookup.Open(ctx, db, lookup.Tables{Prefixes: "prefixes", Exchanges: "exchanges", Locations: "places"}, options.Lookup)
	require.NoError(t, err)
	defer func() { require.NoError(t, set.Close(ctx)) }()
	ofFIEs, _, err := fie.ASLevel(ctx, db, "fies", prefix, fie.PathsOptions{Origins: set})
	require.NoError(t, err)
	direct := func(g fie.ASGraph) (edges []string) {
		for _, edge := range g.Edges {
			if !edge.Gap {
				edges = append(edges, fmt.Sprint(edge))
			}
		}
		return edges
	}
	assert.Equal(t, direct(ofPaths), direct(ofFIEs))
	assert.Equal(t, ofPaths.Destinations, ofFIEs.Destinations)
	assert.Equal(t, ofPaths.Entries, ofFIEs.Entries)

	routers, _, err := fie.Paths(ctx, db, "fies", prefix, fie.PathsOptions{Origins: set})
	require.NoError(t, err)
	assert.Equal(t, []uint32{64500}, routers.Origins[addr("5.0.1.0")])
	assert.NotContains(t, routers.Origins, addr("5.0.1.1"), "the exchange's announcer is no member")
	var dot strings.Builder
	require.NoError(t, routers.WriteDOT(&dot))
	assert.Contains(t, dot.String(), `label="5.0.1.1\nNorth-IX\nOslo, NO"`)
	assert.Contains(t, dot.String(), `label="4.0.5.1\nFR"`)
}
