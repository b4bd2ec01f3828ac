package store_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/export"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestALayoutWithFractionsDatesFloatsAndPartitions(t *testing.T) {
	testenv.Slow(t)
	type sample struct {
		At, Day, Born time.Time
		Share         float32
		Delays        []float64
		Step          int16
		Tags          []string
	}
	layout := schema.Table{Name: "samples", OrderBy: []string{"at"}, PartitionBy: "toYYYYMM(day)", Columns: []schema.Column{
		{Name: "at", Type: "DateTime64(6, 'UTC')"}, {Name: "day", Type: "Date"}, {Name: "born", Type: "Date32"}, {Name: "share", Type: "Float32"},
		{Name: "delays", Type: "Array(Float64)"}, {Name: "step", Type: "Int16"}, {Name: "tags", Type: "Array(LowCardinality(String))"},
	}}
	codec := store.NewCodec(layout,
		store.Column("at", func(s *sample) *time.Time { return &s.At }),
		store.Column("day", func(s *sample) *time.Time { return &s.Day }),
		store.Column("born", func(s *sample) *time.Time { return &s.Born }),
		store.Column("share", func(s *sample) *float32 { return &s.Share }),
		store.Column("delays", func(s *sample) *[]float64 { return &s.Delays }),
		store.Column("step", func(s *sample) *int16 { return &s.Step }),
		store.Column("tags", func(s *sample) *[]string { return &s.Tags }),
	)
	june, born := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC), time.Date(1969, 10, 29, 0, 0, 0, 0, time.UTC)
	samples := []sample{
		{},
		{june.Add(time.Microsecond), june, born, 0.1, []float64{0.1, math.Inf(1)}, -1, []string{"a"}},
		{At: june.Add(time.Hour), Day: june.AddDate(0, 1, 0)},
	}
	overBothProtocols(t, func(t *testing.T, db *store.Store) {
		ctx := t.Context()
		put := func(policy store.Policy, rows ...sample) error {
			_, err := mpat.From(mpat.Items(rows...)).Run(ctx, codec.Sink(db, store.Destination{Table: "samples", Policy: policy}))
			return err
		}
		derive := func(policy store.Policy, columns string) error {
			_, err := db.Derive(ctx, store.Destination{Table: "derived", Policy: policy}, store.Derivation{
				Layout: layout, Inputs: []string{"samples"}, Key: "at", ChunkKeys: 1,
				Query: func(s store.Slice) string { return "SELECT " + columns + " FROM " + s.Inputs[0] + " WHERE " + s.Where },
			})
			return err
		}
		require.NoError(t, put(store.Replace, samples[:2]...))
		require.NoError(t, derive(store.Replace, "*"))
		require.NoError(t, put(store.Append, samples[2]))
		got, err := mpat.Collect(ctx, codec.Select(db, "samples", store.SelectOptions{OrderBy: []string{"at"}}))
		require.NoError(t, err)
		assert.Equal(t, samples, got)

		require.NoError(t, put(store.Truncate, samples[2]))
		require.NoError(t, derive(store.Append, "*"))
		assertQuery(t, db, "SELECT * FROM derived ORDER BY at", nil, samples...)
		assertQuery(t, db, "SELECT DISTINCT _partition_id FROM derived ORDER BY 1", nil, "197001", "202606", "202607")
		described, err := db.Describe(ctx, "derived")
		require.NoError(t, err)
		require.NoError(t, schema.CheckEquivalent(layout, described))

		var csv strings.Builder
		_, err = export.Write(ctx, db, "SELECT at, day, born, share FROM derived WHERE step < 0", &csv, export.CSV)
		require.NoError(t, err)
		assert.Equal(t, "at,day,born,share\n2026-06-01T00:00:00.000001Z,2026-06-01,1969-10-29,0.1\n", csv.String())

		require.ErrorContains(t, put(store.Append, sample{Day: born}), "outside the range of Date")
		require.ErrorContains(t, derive(store.Replace, "* REPLACE (toDateTime(day) AS day)"), "time of day")
		storetest.Exec(t, db, "ALTER TABLE samples MODIFY COLUMN born Date")
		require.ErrorContains(t, put(store.Append, samples[1]), "column born is Date, not Date32")
	})
}
