package fie_test

import (
	"context"
	"fmt"
	"maps"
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
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// countBy counts the FIEs that have each value of a column.
func countBy(table, column string) fie.Definition {
	return fie.Definition{
		Inputs: []string{table}, Key: column,
		Layout: schema.Table{Name: "counts", Columns: []schema.Column{{Name: "value", Type: "String"}, {Name: "fies", Type: "UInt64"}}},
		Query: func(in []fie.Input) string {
			return fmt.Sprintf("SELECT toString(%s) AS value, count() AS fies FROM %s GROUP BY %[1]s", column, in[0].FIEs(column))
		},
	}
}

func referenceCounts(fies []fie.FIE, value func(fie.FIE) string) (rows []string) {
	for text, group := range groupBy(fies, value) {
		rows = append(rows, fmt.Sprint(text, " ", len(group)))
	}
	return rows
}

func TestAnAnalysisOfYourOwnTakesAnyKey(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server := storetest.Start(t)
	stores := []*store.Store{storetest.Connect(t, server.DSN(), store.Options{}), connectAsOfOld(t, server.URL(), store.Options{})}
	fies := storeFIEs(t, stores[0], "fies", randomFIEs(21, 1500))
	values := map[string]func(fie.FIE) string{
		"far":            func(f fie.FIE) string { return stored(f.Far.Addr) },
		"prefix":         func(f fie.FIE) string { return stored(prefixOf(f)) },
		"agent":          agentOf,
		"time":           func(f fie.FIE) string { return timeOf(f).UTC().Format(time.DateTime) },
		"date":           func(f fie.FIE) string { return timeOf(f).UTC().Format(time.DateOnly) },
		"near_probe_ttl": func(f fie.FIE) string { return fmt.Sprint(f.Near.TTL) },
		"measurement_id": func(f fie.FIE) string { return f.MeasurementID },
	}
	for i, column := range slices.Sorted(maps.Keys(values)) {
		options := fie.AnalysisOptions{Filter: fie.Filter(i % 4), ChunkRows: 500}
		if i%3 == 1 {
			options.Selection, options.ChunkRows = someSelection, 100
		}
		selected := selectFIEs(fies, options.Selection)
		kept, counts := used(nameAgents(selected, selected), options.Filter)
		stats := requireAnswer(t, stores[i%2], column, fie.NewAnalysis(countBy("fies", column), options), referenceCounts(kept, values[column]))
		assert.Equal(t, counts, stats.Counts, column)
	}

	kept, _ := used(fies, 0)
	all := []string{fmt.Sprint(" ", len(kept))}
	requireAnswer(t, stores[1], "pooled", fie.NewAnalysis(countBy("fies", "agent"), fie.AnalysisOptions{PoolAgents: true, ChunkRows: 100}), all)
	var inRange []fie.FIE
	for _, f := range kept {
		if f.Far.Addr.Is4() {
			inRange = append(inRange, f)
		}
	}
	d := countBy("fies", "far")
	d.Query = func(in []fie.Input) string {
		return "SELECT toString(far) AS value, count() AS fies FROM " + in[0].FIEs("far") + " WHERE isIPAddressInRange(far, '0.0.0.0/0') GROUP BY far"
	}
	requireAnswer(t, stores[0], "ipv4", fie.NewAnalysis(d, fie.AnalysisOptions{ChunkRows: 500}), referenceCounts(inRange, values["far"]))
	for _, db := range stores {
		for key, column := range map[string]string{"far": "near", "": "f.near"} {
			d.Key, d.Query = key, func(in []fie.Input) string {
				return "SELECT toString(" + column + ") AS value, 1 AS fies FROM " + in[0].FIEs("far", "date") + " AS f"
			}
			_, err := fie.NewAnalysis(d, fie.AnalysisOptions{}).Run(t.Context(), db, store.Destination{Table: "out"})
			assert.ErrorContains(t, err, "unknown column "+column+"; FIEs(...) gives only the columns that are passed to it (date, far)")
		}
	}
	storetest.Exec(t, stores[0], "CREATE VIEW older AS SELECT * EXCEPT (platform) FROM fies")
	requireAnswer(t, stores[0], "lacking", fie.NewAnalysis(countBy("older", "platform"), fie.AnalysisOptions{ChunkRows: 100}), all)
}

func TestAnAnalysisOfYourOwnResumesUnlessItWasEdited(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	servers := storetest.StartCluster(t, 2)
	db := storetest.Connect(t, servers[0].DSN(), store.Options{Cluster: storetest.Cluster})
	kept, _ := used(storeFIEs(t, db, "fies", randomFIEs(22, 1000)), 0)
	run := func(factor int, chunks int32, policy store.Policy) (mpat.Stats, error) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var calls atomic.Int32
		return fie.NewAnalysis(fie.Definition{
			Inputs: []string{"fies"}, Key: "near", PerShard: true,
			Layout: schema.Table{Destination: "prefix", Columns: []schema.Column{{Name: "prefix", Type: "IPv6"}, {Name: "n", Type: "UInt64"}}},
			Query: func(in []fie.Input) string {
				fies := in[0].FIEs("near", "prefix")
				if strings.Contains(fies, "CAST('") && calls.Add(1) > 2*chunks { // only a chunk's query has the CAST, and it is built once for each shard
					cancel()
				}
				return fmt.Sprintf("SELECT prefix, %d * count() AS n FROM %s GROUP BY near, prefix", factor, fies)
			},
		}, fie.AnalysisOptions{ChunkRows: 300, Workers: 1}).Run(ctx, db, store.Destination{Table: "out", Policy: policy})
	}
	for factor, resumed := range map[int]int64{1: 2, 3: 0} {
		_, err := run(1, 2, store.Replace)
		require.ErrorIs(t, err, context.Canceled)
		stats, err := run(factor, 100, store.Replace)
		require.NoError(t, err)
		assert.Equal(t, resumed, stats.Counts[resumedChunks])
		stats, err = run(factor, 100, store.Append)
		require.NoError(t, err)
		assert.Zero(t, stats.Written, "the table holds that answer already")
		assert.Equal(t, []string{fmt.Sprint(factor*len(kept), " 2")}, storetest.Rows(t, db, "SELECT sum(n), uniqExact(_shard_num) FROM out"))
	}
}

func TestAFaultyDefinitionIsRefused(t *testing.T) {
	for cause, spoil := range map[string]func(*fie.Definition){
		"needs inputs":                            func(d *fie.Definition) { d.Query = nil },
		"columns passed to FIEs(...): far;":       func(d *fie.Definition) { d.Key = "near" },
		"reads no column of `fies`":               func(d *fie.Definition) { d.Query = func([]fie.Input) string { return "SELECT * FROM fies" } },
		"have no column farr; besides the table'": func(d *fie.Definition) { *d = countBy("fies", "farr") },
	} {
		d := countBy("fies", "far")
		spoil(&d)
		_, err := fie.NewAnalysis(d, fie.AnalysisOptions{}).SQL(schema.FIEs())
		assert.ErrorContains(t, err, cause)
	}
}

func TestAQueryThatChunksWouldSpoilIsRefused(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	storeFIEs(t, db, "fies", randomFIEs(23, 500))
	for query, cause := range map[string]string{
		"SELECT toString(far) AS value, uniqExact(near) AS fies FROM %s GROUP BY far": "combines FIEs that differ in near",
		"SELECT '' AS value, count() AS fies FROM %s":                                 "combines FIEs that differ in near",
		"SELECT toString(near) AS value, 1 AS fies FROM %s ORDER BY near LIMIT 3":     "combines FIEs that differ in near",
		"SELECT toString(near) AS value, count() AS fies FROM %s GROUP BY near":       "cannot be PerShard",
	} {
		d := countBy("fies", "near")
		d.PerShard, d.Query = true, func(in []fie.Input) string { return fmt.Sprintf(query, in[0].FIEs("near", "far")) }
		_, err := fie.NewAnalysis(d, fie.AnalysisOptions{}).Run(t.Context(), db, store.Destination{Table: "out"})
		assert.ErrorContains(t, err, cause, query)
	}
	// A key with two values is always cut between them. In one of these pairs, both hashes are odd or both are even.
	for _, values := range []string{"[1, 2]", "[1, 3]", "[2, 3]"} {
		storetest.Exec(t, db, "CREATE OR REPLACE VIEW two AS SELECT *, "+values+"[sequence_number % 2 + 1] AS k FROM fies")
		d := countBy("two", "k")
		d.Query = func(in []fie.Input) string {
			return "SELECT toString(near) AS value, count() AS fies FROM " + in[0].FIEs("k", "near") + " GROUP BY near"
		}
		_, err := fie.NewAnalysis(d, fie.AnalysisOptions{}).Run(t.Context(), db, store.Destination{Table: "out", Policy: store.Replace})
		assert.ErrorContains(t, err, "combines FIEs that differ in k", values)
	}
}
