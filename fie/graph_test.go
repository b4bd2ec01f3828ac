package fie_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
	"github.com/mpat-go/mpat/store/storetest"
)

func requirePaths(t *testing.T, db *store.Store, table string, fies []fie.FIE, prefix netip.Prefix, options fie.PathsOptions) fie.Graph {
	t.Helper()
	options.Filter, fies = fie.NoPrivate, selectFIEs(fies, options.Selection)
	towards := slices.DeleteFunc(slices.Clone(fies), func(f fie.FIE) bool { return !prefix.Contains(f.Destination) })
	towards = nameAgents(towards, towards)
	kept, counts := used(towards, fie.NoPrivate)
	want := fie.Graph{Prefix: prefix.Masked(), Origins: map[netip.Addr][]uint32{}}
	for ends, group := range groupBy(kept, linkOf) {
		want.Links = append(want.Links, fie.Link{Near: ends[0], Far: ends[1], FIEs: uint64(len(group))})
		for _, addr := range ends {
			if asns := originsOf(addr); asns != nil && options.Origins != nil {
				want.Origins[addr] = asns
			}
		}
	}
	slices.SortFunc(want.Links, func(a, b fie.Link) int {
		return cmp.Or(cmp.Compare(b.FIEs, a.FIEs), a.Near.Compare(b.Near), a.Far.Compare(b.Far))
	})
	for agent, group := range groupBy(kept, agentOf) {
		lowest := slices.MinFunc(group, func(a, b fie.FIE) int { return cmp.Compare(a.Near.TTL, b.Near.TTL) }).Near.TTL
		for _, f := range group {
			if f.Near.TTL == lowest {
				want.Entries = append(want.Entries, fie.Entry{Agent: agent, Addr: f.Near.Addr, TTL: lowest})
			}
		}
	}
	slices.SortFunc(want.Entries, func(a, b fie.Entry) int { return cmp.Or(cmp.Compare(a.Agent, b.Agent), a.Addr.Compare(b.Addr)) })
	want.Entries = slices.Compact(want.Entries)

	graph, stats, err := fie.Paths(t.Context(), db, table, prefix, options)
	require.NoError(t, err)
	require.Equal(t, want, graph)
	assert.Equal(t, counts, stats.Counts)
	assert.EqualValues(t, len(towards), stats.Read)
	return graph
}

func TestPathsMatchTheirReference(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	fies, prefix := storeFIEs(t, db, "fies", randomFIEs(10, 2000)), netip.MustParsePrefix("8.8.8.8/23")
	requirePaths(t, db, "fies", fies, netip.MustParsePrefix("2a00::/64"), fie.PathsOptions{})
	requirePaths(t, db, "fies", fies, prefix, fie.PathsOptions{Selection: someSelection})
	whole := requirePaths(t, db, "fies", fies, prefix, fie.PathsOptions{Origins: storeOrigins(t, db)})

	cut, stats, err := fie.Paths(t.Context(), db, "fies", prefix, fie.PathsOptions{Filter: fie.NoPrivate, MaxLinks: 2})
	require.NoError(t, err)
	assert.Equal(t, whole.Links[:2], cut.Links)
	assert.EqualValues(t, len(whole.Links)-2, cut.Omitted)
	assert.Equal(t, cut.Omitted, stats.Counts["links left out as less busy"])
	assert.Less(t, len(cut.Entries), len(whole.Entries))

	_, _, err = fie.Paths(t.Context(), db, "fies", netip.MustParsePrefix("1.0.0.0/8"), fie.PathsOptions{})
	assert.EqualError(t, err, "`fies` has no links towards 1.0.0.0/8")
	_, _, err = fie.Paths(t.Context(), db, "fies", netip.Prefix{}, fie.PathsOptions{})
	assert.ErrorContains(t, err, "needs a valid prefix")
}

func TestANilDictionaryGivesNoOrigins(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	storeFIEs(t, db, "fies", randomFIEs(10, 200))
	prefix := netip.MustParsePrefix("8.8.8.8/23")
	want, err := fie.Links("fies", nil, fie.AnalysisOptions{}).SQL(schema.FIEs())
	require.NoError(t, err)
	for _, origins := range []fie.Origins{(*ripe.Dictionary)(nil), (*lookup.Set)(nil)} {
		query, err := fie.Links("fies", origins, fie.AnalysisOptions{}).SQL(schema.FIEs())
		require.NoError(t, err)
		assert.Equal(t, want, query)
		graph, _, err := fie.Paths(t.Context(), db, "fies", prefix, fie.PathsOptions{Origins: origins})
		require.NoError(t, err)
		assert.Empty(t, graph.Origins)
		_, _, err = fie.ASLevel(t.Context(), db, "fies", prefix, fie.PathsOptions{Origins: origins})
		assert.ErrorContains(t, err, "a graph of ASes needs")
	}
}

func TestAGraphReadsOnlyTheDataPartsOfItsPrefix(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	storetest.Exec(t, db, schema.FIEs().DDL("fies"), "SYSTEM STOP MERGES fies")
	for part := range 3 {
		storetest.Exec(t, db, fmt.Sprintf(`INSERT INTO fies (near_reply_address, far_reply_address, destination_address, measurement_id)
			SELECT toIPv6(toIPv4(toUInt32(cityHash64(number)))), '::ffff:4.0.0.1', '::ffff:8.%d.0.1', '%[1]d' FROM numbers(1500)`, part))
	}
	prefix := netip.MustParsePrefix("8.1.0.0/24")
	query, err := fie.PathsSQL(schema.FIEs(), prefix, fie.PathsOptions{})
	require.NoError(t, err)
	assert.Equal(t, []string{"1500"}, storetest.Rows(t, db, "SELECT sum(rows) FROM (EXPLAIN ESTIMATE "+query+")"))

	// There are too many routers to list, and a selected measurement has nothing towards the prefix.
	options := fie.PathsOptions{MaxLinks: 2000, Selection: fie.Selection{Measurements: []string{"0", "1"}}}
	graph, _, err := fie.Paths(t.Context(), db, "fies", prefix, options)
	require.NoError(t, err)
	assert.Len(t, graph.Links, 1500)
	options.Selection.Measurements[0] = "7"
	_, _, err = fie.Paths(t.Context(), db, "fies", prefix, options)
	assert.ErrorContains(t, err, `no FIE matches the selection (measurements 7); `+"`fies`"+` has FIEs`)
}

func TestGraphvizDrawsWhatTheGraphSays(t *testing.T) {
	a := parseAddrs("4.0.0.1", "4.0.0.2", "2a00::1", "8.8.8.8")
	const name = `"]; x -> y \N &lt; \`
	var dot strings.Builder
	require.NoError(t, fie.Graph{
		Prefix: netip.MustParsePrefix("8.8.8.0/24"), Omitted: 4,
		Links:   []fie.Link{{a[0], a[1], 3_000_000_000}, {a[1], a[2], 7}, {a[1], a[3], 1}},
		Entries: []fie.Entry{{Agent: name, Addr: a[0]}, {Agent: name, Addr: a[1]}, {Agent: "4.0.0.1", Addr: a[0]}},
		Origins: map[netip.Addr][]uint32{a[0]: {1}, a[1]: {1}, a[3]: {2, 3}},
	}.WriteDOT(&dot))
	render := exec.Command(testenv.Tool(t, "dot"), "-Tjson")
	render.Stdin = strings.NewReader(dot.String())
	out, err := render.CombinedOutput()
	require.NoError(t, err, "%s", out)

	type drawn struct {
		Label []struct{ Text string } `json:"_ldraw_"`
		Nodes []int
		Width string `json:"penwidth"`
	}
	var picture struct {
		drawn
		Objects, Edges []drawn
	}
	require.NoError(t, json.Unmarshal(out, &picture), "%s", out)
	describe := func(items ...drawn) (texts []string) {
		for _, item := range items {
			text := ""
			for _, part := range item.Label {
				text += part.Text
			}
			texts = append(texts, strings.TrimSpace(text+" "+item.Width+strings.Repeat("*", len(item.Nodes))))
		}
		return texts
	}
	assert.Equal(t, []string{"Paths towards 8.8.8.0/24 (the busiest 3 of 7 links)"}, describe(picture.drawn))
	assert.ElementsMatch(t, []string{"AS1 **", "AS2, AS3 *", "4.0.0.1", "4.0.0.2", "2a00::1", "8.8.8.8", name, "4.0.0.1"}, describe(picture.Objects...))
	assert.ElementsMatch(t, []string{"3000000000 3.60", "7 0.60", "1 0.60", "", "", ""}, describe(picture.Edges...))
}
