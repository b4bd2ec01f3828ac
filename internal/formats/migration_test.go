package formats

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func appendTo(table string) store.Destination {
	return store.Destination{Table: table, Policy: store.Append}
}

// requireOldRows checks that a table that took an append still has its stored rows, without an identity.
func requireOldRows(t *testing.T, db *store.Store, table string, stored storedTable) {
	t.Helper()
	require.Equal(t, stored.Checksum, checksum(t, db, table+" WHERE platform = '' AND measurement_id = ''", stored.Columns), table)
}

func TestOldTablesTakeAppendsAndNeverDouble(t *testing.T) {
	testenv.Slow(t)
	fake, err := iristest.Start(t.Context(), storetest.Start(t).URL(), iristest.Options{})
	require.NoError(t, err)
	defer fake.Close()
	client, err := iris.NewClient(fake.Account(iristest.Ordinary))
	require.NoError(t, err)
	measurement := func(day int) iris.Selection {
		id, err := fake.Add(t.Context(), iristest.Measurement{Agents: []iristest.Agent{{Data: iristest.Generated{Seed: 1, Prefixes: 6, Day: day}}}})
		require.NoError(t, err)
		return iris.ByMeasurement(id)
	}
	stored, later, latest := measurement(0), measurement(1), measurement(2)
	for name, c := range map[string]struct {
		open   func(*testing.T) *store.Store
		tables map[string]storedTable
	}{"embedded": {openEmbedded, manifest.Embedded}, "sharded": {openSharded, manifest.Sharded}} {
		t.Run(name, func(t *testing.T) {
			db, ctx := c.open(t), t.Context()
			_, err := client.Fetch(ctx, db, stored, appendTo("resultslite"), iris.FetchOptions{})
			require.ErrorIs(t, err, store.ErrAmbiguous, "the table has these rows, with no identity")
			_, err = fie.Compute(ctx, db, "resultslite", appendTo("fies"), fie.Options{})
			require.ErrorIs(t, err, store.ErrAmbiguous)
			requireWhole(t, db, map[string]storedTable{"resultslite": c.tables["resultslite"], "fies": c.tables["fies"]})

			// A new day goes into the old tables, by way of a table of its own.
			day, err := client.Fetch(ctx, db, later, store.Destination{Table: "day"}, iris.FetchOptions{})
			require.NoError(t, err)
			computed, err := fie.Compute(ctx, db, "day", appendTo("fies"), fie.Options{})
			require.NoError(t, err)
			requireOldRows(t, db, "fies", c.tables["fies"])
			assert.Equal(t, []string{fmt.Sprint(computed.Written, " 0")},
				storetest.Rows(t, db, "SELECT countIf(platform = 'iris'), count() - uniqExact(sequence_number) FROM fies"))

			// Once the FIEs have been rebuilt, the daily job adds to both old tables.
			_, err = fie.Compute(ctx, db, "resultslite", store.Destination{Table: "fies", Policy: store.Replace}, fie.Options{})
			require.NoError(t, err)
			for i, selection := range []iris.Selection{later, later, latest} {
				fetched, err := client.Fetch(ctx, db, selection, appendTo("resultslite"), iris.FetchOptions{})
				require.NoError(t, err)
				added, err := fie.Compute(ctx, db, "resultslite", appendTo("fies"), fie.Options{})
				require.NoError(t, err)
				fresh := int64(1 - i%2)
				assert.Equal(t, []int64{fresh * day.Written, fresh * computed.Written}, []int64{fetched.Written, added.Written})
			}
			requireOldRows(t, db, "resultslite", c.tables["resultslite"])
		})
	}
}

func TestOldTracesPrefixesAndLinksTakeAppends(t *testing.T) {
	testenv.Slow(t)
	db, ctx := openEmbedded(t), t.Context()
	replies, err := mpat.Collect(ctx, traces.Codec.Select(db, "traces", store.SelectOptions{OrderBy: []string{"trace_id"}}))
	require.NoError(t, err)
	load := func(shift time.Duration) (mpat.Stats, error) {
		for i := range replies {
			replies[i].Platform, replies[i].MeasurementID, replies[i].Captured = "ark", "1", replies[i].Captured.Add(shift)
			replies[i].SourcePort = 0 // as the reader now has it for ICMP
		}
		return traces.Codec.Load(ctx, db, appendTo("traces"), store.Input[traces.Reply]{Rows: mpat.Items(replies...)})
	}
	_, err = load(0)
	require.ErrorIs(t, err, store.ErrAmbiguous)
	stats, err := load(24 * time.Hour)
	require.NoError(t, err)
	assert.EqualValues(t, len(replies), stats.Written)
	requireOldRows(t, db, "traces", manifest.Embedded["traces"])

	prefixes, err := mpat.Collect(ctx, ripe.Codec.Source(db, "ripeprefixes"))
	require.NoError(t, err)
	stats, err = ripe.Codec.Load(ctx, db, appendTo("ripeprefixes"), store.Input[ripe.Prefix]{Rows: mpat.Items(prefixes...)})
	require.NoError(t, err)
	assert.Equal(t, []int64{0, int64(len(prefixes))}, []int64{stats.Written, stats.Counts[store.SkippedRows]})

	_, err = fie.Links("fies", nil, fie.AnalysisOptions{}).Run(ctx, db, appendTo("links"))
	require.ErrorIs(t, err, store.ErrAmbiguous, "it holds just these links")
	stats, err = fie.Links("fies_day2", nil, fie.AnalysisOptions{}).Run(ctx, db, appendTo("links"))
	require.NoError(t, err)
	assert.Equal(t, []string{fmt.Sprint(185 + stats.Written)}, storetest.Rows(t, db, "SELECT count() FROM links"))
}

func TestOldTablesOfSeveralMeasurementsAreNotMergedSilently(t *testing.T) {
	testenv.Slow(t)
	db := openEmbedded(t)
	for _, table := range []string{"two_measurements", "two_appends"} {
		_, err := fie.Compute(t.Context(), db, table, appendTo(table+"_fies"), fie.Options{})
		require.ErrorIs(t, err, fie.ErrSeveralMeasurements)
		stats, err := fie.Compute(t.Context(), db, table, appendTo(table+"_fies"), fie.Options{MergeMeasurements: true})
		require.NoError(t, err)
		assert.Positive(t, stats.Written)
	}
}
