package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestTablesAndMeasurements(t *testing.T) {
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		db, ctx := s.connect(t), t.Context()
		at := func(seconds int64) time.Time { return time.Unix(seconds, 0).UTC() }
		var fies []fie.FIE
		for i, f := range []fie.FIE{
			{Platform: "atlas", MeasurementID: "7", AgentName: "a", Near: fie.Hop{Sent: at(300)}},
			{Platform: "atlas", MeasurementID: "7", AgentName: "b", Near: fie.Hop{Sent: at(200)}},
			{Platform: "atlas", MeasurementID: "7", AgentName: "b"},
			{Platform: "ark", MeasurementID: "7", AgentName: "c", Near: fie.Hop{Sent: at(100)}},
		} {
			f.SequenceNumber, f.Destination = uint64(i), items(0, 4)[i].addr
			fies = append(fies, f)
		}
		_, err := mpat.From(mpat.Items(fies...)).Run(ctx, fie.Codec.Sink(db, store.Destination{Table: "fies"}))
		require.NoError(t, err)
		storetest.Exec(t, s.admin(t), "CREATE VIEW endless AS SELECT number FROM system.numbers", "CREATE TABLE empty (t DateTime) ENGINE = MergeTree ORDER BY t")

		summaries, err := db.Tables(ctx)
		require.NoError(t, err)
		require.Len(t, summaries, 3)
		assert.Equal(t, []store.Summary{{Name: "empty", Engine: "MergeTree"}, {Name: "endless", Engine: "View"}}, summaries[:2])
		assert.Equal(t, "fies", summaries[2].Layout)
		assert.Equal(t, store.Extent{Rows: 4, First: at(100), Last: at(300)}, summaries[2].Extent)
		assert.Positive(t, summaries[2].Bytes)

		atlas := store.Measurement{Platform: "atlas", ID: "7", Extent: store.Extent{Rows: 3, First: at(200), Last: at(300)}, Agents: []store.Agent{
			{Name: "a", Extent: store.Extent{Rows: 1, First: at(300), Last: at(300)}}, {Name: "b", Extent: store.Extent{Rows: 2, First: at(200), Last: at(200)}},
		}}
		measurements, err := db.Measurements(ctx, "fies")
		require.NoError(t, err)
		require.Len(t, measurements, 2)
		assert.Equal(t, atlas, measurements[1])

		_, err = db.DropMeasurement(ctx, "fies", "7")
		require.ErrorContains(t, err, "each have a measurement")
		_, err = db.DropMeasurement(ctx, "fies", "' OR 1 --")
		require.ErrorIs(t, err, store.ErrNoMeasurement)
		rows, err := db.DropMeasurement(ctx, "fies", "ark/7")
		require.NoError(t, err)
		assert.EqualValues(t, 1, rows)
		measurements, err = db.Measurements(ctx, "fies")
		require.NoError(t, err)
		assert.Equal(t, []store.Measurement{atlas}, measurements)

		if s.options.Cluster != "" {
			require.ErrorContains(t, storetest.Connect(t, s.dsn, store.Options{}).Drop(ctx, "fies"), "name its cluster")
		}
		for _, name := range []string{"fies", "endless", "empty"} {
			require.NoError(t, s.admin(t).Drop(ctx, name))
		}
		assert.Empty(t, tables(t, db))
	})
}
