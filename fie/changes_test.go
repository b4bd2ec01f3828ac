package fie_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// randomStudy is FIEs of measurements that overlap in time. They have so few times
// that observations often begin or end in the same second.
func randomStudy(seed uint64, n int) []fie.FIE {
	rng, fies := rand.New(rand.NewPCG(seed, 2)), randomFIEs(seed, n)
	for i := range fies {
		f, day := &fies[i], rng.Int64N(6)
		if f.Platform == "" {
			f.Platform = schema.Atlas
		}
		f.MeasurementID = fmt.Sprintf("%s-%d", f.Platform, day)
		if !f.Far.Received.IsZero() {
			f.Far.Received = time.Unix(1_700_000_000+100*(day+rng.Int64N(3)), 0)
		}
	}
	return fies
}

func requireQuestionsOverTime(t *testing.T, db *store.Store) {
	t.Helper()
	fies := storeFIEs(t, db, "study", randomStudy(11, 4000))
	var seenBefore []string
	for _, options := range []fie.AnalysisOptions{
		{ChunkRows: 2000},
		{PoolAgents: true, Filter: bothFilters, Selection: fie.Selection{From: time.Unix(1_700_000_100, 0), To: time.Unix(1_700_000_600, 0)}},
	} {
		for _, every := range []time.Duration{0, 5 * time.Minute} {
			want := referenceRouteChanges(selectFIEs(fies, options.Selection), every, options)
			requireAnswer(t, db, "changes", fie.RouteChanges("study", every, options), want)
			seenBefore = append(seenBefore, storetest.Rows(t, db, "SELECT DISTINCT seen_before FROM changes")...)
		}
	}
	assert.Subset(t, seenBefore, []string{"true", "false"})

	of := func(ids ...string) []fie.FIE { return selectFIEs(fies, fie.Selection{Measurements: ids}) }
	options := fie.AnalysisOptions{Selection: fie.Selection{Measurements: []string{"iris-4", "iris/iris-1"}}}
	stats := requireAnswer(t, db, "diff", fie.Diff("study", "study", options), referenceDiff(of("iris-4"), of("iris-1"), options))
	_, counts := used(of("iris-4", "iris-1"), 0)
	assert.Equal(t, counts, stats.Counts)
	assert.EqualValues(t, len(of("iris-4", "iris-1")), stats.Read)
}

func TestQuestionsOverTimeMatchTheirReferences(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	requireQuestionsOverTime(t, connectAsOfOld(t, storetest.Start(t).DSN(), store.Options{}))
}

// sighting is an FIE of one router and prefix, on a day of 2024.
func sighting(platform, measurement, agent string, day int, far string) fie.FIE {
	a := parseAddrs("4.0.0.1", far, "8.8.8.8")
	seen := time.Date(2024, 1, day, 12, 0, 0, 0, time.UTC)
	f := fie.FIE{Platform: platform, MeasurementID: measurement, AgentName: agent, Destination: a[2], Near: fie.NewHop(3, a[0], seen, 0)}
	if far != "" {
		f.Far = fie.NewHop(4, a[1], seen, 0)
	}
	return f
}

func storeSightings(t *testing.T, db *store.Store, fies []fie.FIE) {
	t.Helper()
	for i := range fies {
		fies[i].SequenceNumber = uint64(i)
	}
	storeFIEs(t, db, "fies", fies)
}

func TestWhatIsARouteChange(t *testing.T) {
	t.Parallel()
	db := storetest.Open(t)
	var fies []fie.FIE
	// A silent hop, then a load balancer's overlapping branches, a change, and a return.
	for day, hops := range [][]string{{"5.0.0.1"}, {""}, {"5.0.0.1", "5.0.0.2"}, {"5.0.0.2"}, {"6.0.0.1"}, {"5.0.0.1", "7.0.0.1"}} {
		for _, far := range hops {
			fies = append(fies, sighting(schema.Iris, fmt.Sprint("m", 9-day), "paris", day+1, far))
		}
	}
	storeSightings(t, db, append(fies, sighting(schema.Iris, "m0", "tokyo", 7, "6.0.0.1")))
	changes := func(options fie.AnalysisOptions) []string {
		_, err := fie.RouteChanges("fies", 0, options).Run(t.Context(), db, store.Destination{Table: "changes", Policy: store.Replace})
		require.NoError(t, err)
		return storetest.Rows(t, db, `SELECT agent, old_next_hops, new_next_hops, old_measurement_id, new_measurement_id,
			toDayOfMonth(toTimeZone(old_last_seen, 'UTC')), toDayOfMonth(toTimeZone(new_first_seen, 'UTC')), seen_before FROM changes ORDER BY new_first_seen`)
	}
	assert.Equal(t, []string{
		"paris ['::ffff:5.0.0.2'] ['::ffff:6.0.0.1'] m6 m5 4 5 false",
		"paris ['::ffff:6.0.0.1'] ['::ffff:5.0.0.1','::ffff:7.0.0.1'] m5 m4 5 6 true",
	}, changes(fie.AnalysisOptions{}))

	selection := fie.Selection{Measurements: []string{"m4", "m0"}, From: time.Date(2024, 1, 6, 13, 0, 0, 0, time.FixedZone("", 3600))}
	assert.Equal(t, []string{" ['::ffff:5.0.0.1','::ffff:7.0.0.1'] ['::ffff:6.0.0.1'] m4 m0 6 7 false"},
		changes(fie.AnalysisOptions{PoolAgents: true, Selection: selection}))
	history, err := db.History(t.Context(), "changes")
	require.NoError(t, err)
	assert.Equal(t, "measurements m4, m0 from 2024-01-06T12:00:00Z, filter none", history[0].Selection)
	assert.Equal(t, "route changes between measurements, with the agents pooled", history[0].Method)
}

// A query that compared each observation with all the earlier ones would need gigabytes here.
func TestALongHistoryNeedsLittleMemory(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	storetest.Exec(t, db, schema.FIEs().DDL("fies"), `INSERT INTO fies (near_reply_address, far_reply_address, far_received_timestamp)
		SELECT '4.0.0.1', toIPv6(toIPv4(toUInt32(100000000 + number % 20000))), 1700000000 + number FROM numbers(50000)`)
	query, err := fie.RouteChanges("fies", time.Second, fie.AnalysisOptions{}).SQL(schema.FIEs())
	require.NoError(t, err)
	for _, analyzer := range []string{"0", "1"} {
		var changes, returns uint64
		require.NoError(t, db.Conn().QueryRow(t.Context(), "SELECT count(), countIf(seen_before) FROM ("+query+
			") SETTINGS max_memory_usage = 200000000, enable_analyzer = "+analyzer).Scan(&changes, &returns))
		assert.Equal(t, []uint64{49999, 30000}, []uint64{changes, returns})
	}
}

func TestQuestionsThatTheFIEsCannotAnswer(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	storeSightings(t, db, []fie.FIE{
		sighting("", "", "paris", 1, "5.0.0.1"), sighting(schema.Iris, "a", "paris", 2, "5.0.0.2"),
		sighting(schema.Atlas, "7", "lima", 3, "5.0.0.3"), sighting(schema.Ark, "7", "oslo", 4, "5.0.0.4"),
	})
	storeFIEs(t, db, "unknown", []fie.FIE{sighting("", "", "paris", 1, "5.0.0.1")})
	day := func(n int) time.Time { return time.Date(2024, 1, n, 0, 0, 0, 0, time.UTC) }
	of := func(ids ...string) fie.AnalysisOptions {
		return fie.AnalysisOptions{Selection: fie.Selection{Measurements: ids}}
	}
	between := func(from, to int) fie.AnalysisOptions {
		return fie.AnalysisOptions{Selection: fie.Selection{From: day(from), To: day(to)}}
	}
	const held = "`fies` has FIEs from 2024-01-01T12:00:00Z to 2024-01-04T12:00:00Z, of the measurements [\"7\" \"a\"]"
	for cause, analysis := range map[string]fie.Analysis{
		"no FIE matches the selection (measurements typo); " + held:        fie.Links("fies", nil, of("a", "typo")),
		"to 2024-01-09T00:00:00Z); " + held:                                fie.RouteScores("fies", between(8, 9)),
		"(measurements ') OR 1 OR ('/'); ":                                 fie.RouteScores("fies", of("') OR 1 OR ('/'")),
		"all without a measurement_id":                                     fie.Diff("unknown", "fies", of("a")),
		"ark and atlas each have a measurement 7; choose one, as in ark/7": fie.Links("fies", nil, of("7")),
		"ends before it starts":                                            fie.Links("fies", nil, between(3, 2)),
		"ID cannot be empty":                                               fie.Links("fies", nil, of("")),
		"with itself, select two measurements":                             fie.Diff("fies", "fies", of("a")),
		"1 FIEs in `fies` have no measurement_id":                          fie.RouteChanges("fies", 0, of()),
		"1.5s is not a positive number of whole seconds":                   fie.RouteChanges("fies", 1500*time.Millisecond, of()),
	} {
		_, err := analysis.Run(t.Context(), db, store.Destination{Table: "out"})
		assert.ErrorContains(t, err, cause)
	}
	_, err := db.Describe(t.Context(), "out")
	assert.ErrorIs(t, err, store.ErrNoTable)

	for note, analysis := range map[string]fie.Analysis{
		"the FIEs all come from one measurement":      fie.RouteChanges("fies", 0, of("a")),
		"a whole Atlas measurement or Retina capture": fie.RouteChanges("fies", 0, between(2, 9)),
		"1 FIEs have no measurement_id":               fie.Links("fies", nil, of()),
	} {
		var notes string
		ctx := mpat.WithProgress(t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) { notes += p.Note }})
		_, err := analysis.Run(ctx, db, store.Destination{Table: "out", Policy: store.Replace})
		require.NoError(t, err)
		assert.Contains(t, notes, note)
	}

	// An agent's rows without a platform still belong to it.
	stats, err := fie.RouteChanges("fies", 24*time.Hour, of()).Run(t.Context(), db, store.Destination{Table: "changes"})
	require.NoError(t, err)
	assert.EqualValues(t, 1, stats.Written)
}

func TestLinksAppendToAnOlderTableOnlyOnce(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	storeSightings(t, db, []fie.FIE{sighting(schema.Iris, "a", "paris", 1, "5.0.0.1")})
	storetest.Exec(t, db, schema.Links().DDL("links"), "ALTER TABLE links DROP COLUMN measurement_count, DROP COLUMN platforms")
	links, dest := fie.Links("fies", nil, fie.AnalysisOptions{}), store.Destination{Table: "links", Policy: store.Append}
	for range 2 {
		_, err := links.Run(t.Context(), db, dest)
		require.NoError(t, err)
	}
	// A new platform changes the query's text, but it is the same analysis of a changed input.
	storetest.Exec(t, db, "INSERT INTO fies SELECT * REPLACE ('ark' AS platform) FROM fies")
	_, err := links.Run(t.Context(), db, dest)
	assert.Error(t, err)
	assert.Equal(t, []string{"1 ['iris']"}, storetest.Rows(t, db, "SELECT measurement_count, platforms FROM links"))
}

func TestTheDocumentedQueriesOnLinks(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	storeSightings(t, db, []fie.FIE{
		sighting(schema.Iris, "a", "paris", 1, "5.0.0.1"), sighting(schema.Iris, "7", "paris", 2, "5.0.0.1"), sighting(schema.Ark, "7", "oslo", 2, "5.0.0.1"),
		sighting(schema.Iris, "a", "paris", 1, "5.0.0.2"), sighting(schema.Iris, "7", "paris", 2, "5.0.0.2"),
		sighting(schema.Iris, "a", "paris", 1, "5.0.0.3"), sighting(schema.Ark, "7", "oslo", 2, "5.0.0.3"), sighting("", "", "", 1, "5.0.0.4"),
	})
	_, err := fie.Links("fies", nil, fie.AnalysisOptions{}).Run(t.Context(), db, store.Destination{Table: "links"})
	require.NoError(t, err)
	page, err := os.ReadFile("../docs/analyses.md")
	require.NoError(t, err)
	for title, want := range map[string][]string{
		"stable in all measurements": {"::ffff:4.0.0.1 ::ffff:5.0.0.1"},
		"seen by one platform only":  {"::ffff:4.0.0.1 ::ffff:5.0.0.2 iris"},
	} {
		query := regexp.MustCompile(`-- ` + title + `\n([^;]+);`).FindSubmatch(page)
		require.NotNil(t, query, title)
		assert.Equal(t, want, storetest.Rows(t, db, string(query[1])), title)
	}
}
