package fie_test

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

const bothFilters = fie.NoPrivate | fie.NoDestination

func storeFIEs(t *testing.T, db *store.Store, table string, fies []fie.FIE) []fie.FIE {
	t.Helper()
	_, err := mpat.From(mpat.Items(slices.Clone(fies)...)).Run(t.Context(), fie.Codec.Sink(db, store.Destination{Table: table}))
	require.NoError(t, err)
	return fies
}

func storeOrigins(t *testing.T, db *store.Store) fie.Origins {
	t.Helper()
	prefixes := slices.Clone(somePrefixes)
	for i := range prefixes {
		prefixes[i].Snapshot = time.Unix(1_700_000_000, 0)
	}
	_, err := mpat.From(mpat.Items(prefixes...)).Run(t.Context(), ripe.Codec.Sink(db, store.Destination{Table: "prefixes", Policy: store.Replace}))
	require.NoError(t, err)
	dictionary, err := ripe.NewDictionary(t.Context(), db, "prefixes", ripe.DictionaryOptions{})
	require.NoError(t, err)
	return dictionary
}

// answerRows gives times in Unix seconds, as the reference implementations do.
func answerRows(t *testing.T, db *store.Store, from string) []string {
	t.Helper()
	var inSeconds []string
	for _, column := range []string{"first_seen", "last_seen", "old_last_seen", "new_first_seen"} {
		inSeconds = append(inSeconds, "toUInt32("+column+") AS "+column)
	}
	rows := storetest.Rows(t, db, "SELECT * REPLACE ("+strings.Join(inSeconds, ", ")+") FROM "+from)
	slices.Sort(rows)
	return rows
}

// requireAnswer checks both the table dest that an analysis writes and the rows of its printed SQL.
func requireAnswer(t *testing.T, db *store.Store, dest string, analysis fie.Analysis, want []string) mpat.Stats {
	t.Helper()
	slices.Sort(want)
	require.NotEmpty(t, want, dest)
	stats, err := analysis.Run(t.Context(), db, store.Destination{Table: dest, Policy: store.Replace})
	require.NoError(t, err, dest)
	require.Equal(t, want, answerRows(t, db, dest), dest)
	assert.EqualValues(t, len(want), stats.Written, dest)

	var inputs []schema.Table
	for _, input := range analysis.Inputs() {
		table, err := db.Describe(t.Context(), input)
		require.NoError(t, err)
		inputs = append(inputs, table)
	}
	query, err := analysis.SQL(inputs...)
	require.NoError(t, err)
	require.Equal(t, want, answerRows(t, db, "("+query+")"), dest)
	return stats
}

// requireAnalyses checks every analysis of the tables old and new.
func requireAnalyses(t *testing.T, db *store.Store, oldTable string, oldFIEs, newFIEs []fie.FIE, origins fie.Origins, options fie.AnalysisOptions) {
	t.Helper()
	const every = 7 * time.Minute
	oldFIEs, newFIEs = selectFIEs(oldFIEs, options.Selection), selectFIEs(newFIEs, options.Selection)
	kept, counts := used(nameAgents(oldFIEs, oldFIEs), options.Filter)
	_, diffCounts := used(slices.Concat(oldFIEs, newFIEs), options.Filter)
	for name, c := range map[string]struct {
		analysis fie.Analysis
		want     []string
		counts   map[string]int64
	}{
		"links":      {fie.Links(oldTable, origins, options), referenceLinks(kept, origins != nil), counts},
		"scores":     {fie.RouteScores(oldTable, options), referenceRouteScores(kept), counts},
		"forwarding": {fie.ForwardingTable(oldTable, options), referenceForwardingTable(kept), counts},
		"diff":       {fie.Diff(oldTable, "new", options), referenceDiff(oldFIEs, newFIEs, options), diffCounts},
		"changes":    {fie.RouteChanges(oldTable, every, options), referenceRouteChanges(oldFIEs, every, options), counts},
	} {
		assert.Equal(t, c.counts, requireAnswer(t, db, name, c.analysis, c.want).Counts, name)
	}
}

// connectAsOfOld gives a store that uses the analyzer of servers before 24.3, which
// many later ones keep, in a time zone that is no whole hour from UTC.
func connectAsOfOld(t *testing.T, dsn string, options store.Options) *store.Store {
	t.Helper()
	address, err := url.Parse(dsn)
	require.NoError(t, err)
	settings := address.Query()
	settings.Set("enable_analyzer", "0")
	settings.Set("session_timezone", "Asia/Kathmandu")
	address.RawQuery = settings.Encode()
	db := storetest.Connect(t, address.String(), options)
	require.Equal(t, []string{"false 05:45:00"}, storetest.Rows(t, db, "SELECT getSetting('enable_analyzer'), formatDateTime(toDateTime(1700006400), '%T')"))
	return db
}

var someSelection = fie.Selection{
	Measurements: []string{"iris-a", "iris/7", "ark-b", "one's own-a", "retina-a"},
	From:         time.Unix(1_700_000_100, 1), To: time.Unix(1_700_000_900, 999_999_999),
}

func TestAnalysesMatchTheirReferences(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server := storetest.Start(t)
	overHTTP, native := storetest.Connect(t, server.URL(), store.Options{}), storetest.Connect(t, server.DSN(), store.Options{})
	const odd = "old `%s` {x}"
	oldFIEs, newFIEs := storeFIEs(t, native, odd, randomFIEs(1, 3000)), storeFIEs(t, native, "new", randomFIEs(2, 3000))
	origins := storeOrigins(t, native)

	requireAnalyses(t, overHTTP, odd, oldFIEs, newFIEs, nil, fie.AnalysisOptions{})
	assert.Equal(t, []string{"5"}, storetest.Rows(t, native, "SELECT uniqExact(status) FROM diff"))
	assert.Subset(t, storetest.Rows(t, native, "SELECT DISTINCT agent FROM changes"), []string{"paris", "ark/paris", "iris/paris", "retina/2a01::7"})
	requireAnalyses(t, native, odd, oldFIEs, newFIEs, origins, fie.AnalysisOptions{Filter: bothFilters, ChunkRows: 1500, PoolAgents: true})
	requireAnalyses(t, overHTTP, odd, oldFIEs, newFIEs, nil, fie.AnalysisOptions{Filter: fie.NoDestination, Selection: someSelection})

	old := connectAsOfOld(t, server.URL(), store.Options{})
	requireAnalyses(t, old, odd, oldFIEs, newFIEs, storeOrigins(t, old), fie.AnalysisOptions{Filter: fie.NoPrivate, Selection: someSelection})
	assert.Empty(t, storetest.Rows(t, native, "SELECT name FROM system.tables WHERE engine = 'Set'"))
}

func TestAnalysesReadTablesOfMp(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	oldFIEs, newFIEs := storeFIEs(t, db, "ours", randomFIEs(3, 1000)), storeFIEs(t, db, "new", randomFIEs(4, 1000))
	storetest.Exec(t, db, `CREATE TABLE of_mp ENGINE = MergeTree ORDER BY (near_reply_address, destination_address, agent_id, production_timestamp)
		AS SELECT * EXCEPT (near_rtt_us, far_rtt_us, agent_name, platform, measurement_id)
			REPLACE (6 AS ip_version, toUInt32(0) AS probing_directive_id, if(agent_name = '', agent_id, toIPv6('::')) AS agent_id) FROM ours`)
	for i := range oldFIEs {
		f := &oldFIEs[i]
		f.Platform, f.MeasurementID = "", ""
		if f.Near.RTT, f.Far.RTT = 0, 0; f.AgentName != "" {
			f.AgentName, f.AgentID = "", netip.Addr{}
		}
	}
	requireAnalyses(t, db, "of_mp", oldFIEs, newFIEs, nil, fie.AnalysisOptions{ChunkRows: 500})
	_, err := fie.Links("of_mp", nil, fie.AnalysisOptions{Selection: someSelection}).Run(t.Context(), db, store.Destination{Table: "out"})
	assert.EqualError(t, err, "`of_mp` has no column measurement_id, so its FIEs can be selected only by time")
	require.NoError(t, db.Widen(t.Context(), "of_mp", schema.FIEs()))
	storetest.Exec(t, db, "CREATE VIEW widened AS SELECT * REPLACE (toDateTime64(far_received_timestamp, 3) AS far_received_timestamp) FROM of_mp")
	requireAnalyses(t, db, "widened", oldFIEs, newFIEs, nil, fie.AnalysisOptions{Selection: fie.Selection{From: someSelection.From}})
}

func TestAnalysesOnACluster(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	servers := storetest.StartCluster(t, 2)
	db := storetest.Connect(t, servers[0].DSN(), store.Options{Cluster: storetest.Cluster})
	oldFIEs, newFIEs := storeFIEs(t, db, "old", randomFIEs(5, 1500)), storeFIEs(t, db, "new", randomFIEs(6, 1500))
	storeFIEs(t, storetest.Connect(t, servers[0].DSN(), store.Options{}), "unsharded", oldFIEs)
	origins := storeOrigins(t, db)
	for _, table := range []string{"old", "unsharded"} {
		requireAnalyses(t, db, table, oldFIEs, newFIEs, origins, fie.AnalysisOptions{Filter: bothFilters, ChunkRows: 1000})
		for _, sharded := range []string{"old", "forwarding", "diff", "changes"} {
			assert.Equal(t, []string{"2"}, storetest.Rows(t, db, "SELECT uniqExact(_shard_num) FROM "+sharded))
		}
	}
	requirePaths(t, db, "old", oldFIEs, netip.MustParsePrefix("8.0.0.0/7"), fie.PathsOptions{Origins: origins})

	old := connectAsOfOld(t, servers[0].DSN(), store.Options{Cluster: storetest.Cluster})
	requireAnalyses(t, old, "old", oldFIEs, newFIEs, origins, fie.AnalysisOptions{Selection: someSelection, PoolAgents: true})
	requirePaths(t, old, "old", oldFIEs, netip.MustParsePrefix("8.0.0.0/7"), fie.PathsOptions{Origins: origins, Selection: fie.Selection{To: someSelection.To}})
	requireQuestionsOverTime(t, db)
}

func TestAnInterruptedDiffResumes(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server := storetest.Start(t)
	db := storetest.Connect(t, server.URL(), store.Options{})
	oldFIEs, newFIEs := storeFIEs(t, db, "old", randomFIEs(7, 1000)), storeFIEs(t, db, "new", randomFIEs(8, 1000))
	diff := fie.Diff("old", "new", fie.AnalysisOptions{ChunkRows: 200, Workers: 1})
	atThirdChunk := func(incident func()) {
		var chunks atomic.Int32
		server.Intercept(func(toServer bool, data []byte) bool {
			if toServer && bytes.Contains(data, []byte("(`agent`, `router_address`")) && chunks.Add(1) == 3 {
				incident()
			}
			return true
		})
	}
	ctx, cancel := context.WithCancel(t.Context())
	atThirdChunk(cancel)
	_, err := diff.Run(ctx, db, store.Destination{Table: "diff"})
	require.ErrorIs(t, err, context.Canceled)

	// The diff's set of probed prefixes is in the server's memory. The run must survive losing it in a restart.
	restarted := make(chan struct{})
	atThirdChunk(func() {
		go func() {
			defer close(restarted)
			server.Kill()
			server.Restart()
		}()
	})
	stats, err := diff.Run(t.Context(), db, store.Destination{Table: "diff"})
	<-restarted
	require.NoError(t, err)
	assert.EqualValues(t, 2, stats.Counts["chunks resumed from an interrupted run"])
	assert.Positive(t, stats.Counts["database retries"])
	assert.ElementsMatch(t, referenceDiff(oldFIEs, newFIEs, fie.AnalysisOptions{}), answerRows(t, db, "diff"))
}

func TestInterruptedRouteChangesResumeOnlyWithTheSameSelection(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server := storetest.Start(t)
	db := storetest.Connect(t, server.URL(), store.Options{})
	fies, dest := storeFIEs(t, db, "fies", randomStudy(7, 2000)), store.Destination{Table: "changes", Policy: store.Replace}
	interrupted := fie.AnalysisOptions{ChunkRows: 500, Workers: 1, Selection: fie.Selection{From: time.Unix(1_700_000_000, 0)}}
	another := interrupted
	another.Selection.From = time.Unix(1_700_000_100, 0)
	for resumed, options := range map[int64]fie.AnalysisOptions{1: interrupted, 0: another} {
		ctx, cancel := context.WithCancel(t.Context())
		var chunks atomic.Int32
		server.Intercept(func(toServer bool, data []byte) bool {
			if toServer && bytes.Contains(data, []byte("(`agent`, `router_address`")) && chunks.Add(1) == 2 {
				cancel()
			}
			return true
		})
		_, err := fie.RouteChanges("fies", 0, interrupted).Run(ctx, db, dest)
		require.ErrorIs(t, err, context.Canceled)

		stats, err := fie.RouteChanges("fies", 0, options).Run(t.Context(), db, dest)
		require.NoError(t, err)
		assert.Equal(t, resumed, stats.Counts["chunks resumed from an interrupted run"])
		assert.ElementsMatch(t, referenceRouteChanges(selectFIEs(fies, options.Selection), 0, options), answerRows(t, db, "changes"))
	}
}

func TestLinksResumeWithAnotherDictionaryOfTheSameRows(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server := storetest.Start(t)
	db := storetest.Connect(t, server.URL(), store.Options{})
	all := storeFIEs(t, db, "fies", randomFIEs(7, 1000))
	fies, _ := used(nameAgents(all, all), 0)
	options, dest := fie.AnalysisOptions{ChunkRows: 200, Workers: 1}, store.Destination{Table: "links"}
	ctx, cancel := context.WithCancel(t.Context())
	var chunks atomic.Int32
	server.Intercept(func(toServer bool, data []byte) bool {
		if toServer && bytes.Contains(data, []byte("(`near_address`, `far_address`, `fie_count`")) && chunks.Add(1) == 3 {
			cancel()
		}
		return true
	})
	_, err := fie.Links("fies", storeOrigins(t, db), options).Run(ctx, db, dest)
	require.ErrorIs(t, err, context.Canceled)

	another, err := ripe.NewDictionary(t.Context(), db, "prefixes", ripe.DictionaryOptions{Name: "another"})
	require.NoError(t, err)
	_, err = fie.Links("fies", another, options).Run(t.Context(), db, store.Destination{Table: "prefixes", Policy: store.Replace})
	require.ErrorContains(t, err, "both an input and the output")
	stats, err := fie.Links("fies", another, options).Run(t.Context(), db, dest)
	require.NoError(t, err)
	assert.EqualValues(t, 2, stats.Counts["chunks resumed from an interrupted run"])
	assert.ElementsMatch(t, referenceLinks(fies, true), answerRows(t, db, "links"))
}

func TestAnalysesRefuseBeforeAnythingChanges(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	storeFIEs(t, db, "fies", randomFIEs(9, 50))
	storetest.Exec(t, db, schema.ResultsLite().DDL("results"), schema.FIEs().DDL("empty"))
	var none fie.AnalysisOptions
	for cause, analysis := range map[string]fie.Analysis{
		"no such table":               fie.Diff("fies", "absent", none),
		"holds replies, not FIEs":     fie.Links("results", nil, none),
		"is not one of none, private": fie.RouteScores("fies", fie.AnalysisOptions{Filter: 4}),
		"negative":                    fie.RouteScores("fies", fie.AnalysisOptions{Workers: -1}),
		"has no query":                {},
	} {
		_, err := analysis.Run(t.Context(), db, store.Destination{Table: "out"})
		assert.ErrorContains(t, err, cause)
	}
	_, err := fie.Links("fies", nil, none).Run(t.Context(), db, store.Destination{Table: "fies", Policy: store.Replace})
	assert.ErrorContains(t, err, "both an input and the output")
	_, err = db.Describe(t.Context(), "out")
	assert.ErrorIs(t, err, store.ErrNoTable)

	for status, analysis := range map[string]fie.Analysis{"old": fie.Diff("empty", "fies", none), "new": fie.Diff("fies", "empty", none)} {
		_, err = analysis.Run(t.Context(), db, store.Destination{Table: status})
		require.NoError(t, err)
		assert.Equal(t, []string{"not_probed_in_" + status}, storetest.Rows(t, db, "SELECT DISTINCT status FROM "+status))
	}
	stats, err := fie.Diff("fies", "fies", none).Run(t.Context(), db, store.Destination{Table: "out"})
	require.NoError(t, err)
	assert.Zero(t, stats.Written)
}

func TestAnalysisSQLMatchesItsGoldenFiles(t *testing.T) {
	for name, analysis := range map[string]fie.Analysis{
		"links":         fie.Links("fies", nil, fie.AnalysisOptions{}),
		"route-scores":  fie.RouteScores("fies", fie.AnalysisOptions{Filter: bothFilters}),
		"diff":          fie.Diff("old", "new", fie.AnalysisOptions{}),
		"route-changes": fie.RouteChanges("fies", 0, fie.AnalysisOptions{Selection: fie.Selection{From: someSelection.From}}),
	} {
		query, err := analysis.SQL(slices.Repeat([]schema.Table{schema.FIEs()}, len(analysis.Inputs()))...)
		require.NoError(t, err)
		path := filepath.Join("testdata", name+".sql")
		if *updateGolden {
			require.NoError(t, os.WriteFile(path, fmt.Appendln(nil, query), 0o644))
		}
		golden, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, strings.TrimSpace(string(golden)), query)
	}
}
