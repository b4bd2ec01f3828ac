package store_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var gatheredNumbers = store.NewCodec(
	schema.Table{Name: "numbers", Columns: []schema.Column{{Name: "n", Type: "UInt64"}}, Engine: "MergeTree", OrderBy: []string{"n"}},
	store.Column("n", func(n *uint64) *uint64 { return n }))

func TestGatherStoresABacklogOfSeveralBlocks(t *testing.T) {
	db := storetest.Open(t)
	writer, err := gatheredNumbers.Gather(db, store.Destination{Table: "numbers"}, 250_000, time.Hour, 250_000).Open(t.Context())
	require.NoError(t, err)
	batch := make([]uint64, 1000)
	for n := range 600_000 {
		if batch[n%len(batch)] = uint64(n); n%len(batch) == len(batch)-1 {
			require.NoError(t, writer.Write(t.Context(), batch))
		}
	}
	require.NoError(t, writer.Commit(t.Context()))
	assert.Equal(t, []string{"600000 600000 599999"}, storetest.Rows(t, db, "SELECT count(), uniqExact(n), max(n) FROM numbers"))
}

func TestGatherGivesUpWhatWaitsAfterACancel(t *testing.T) {
	db := storetest.Open(t)
	ctx, cancel := context.WithCancel(t.Context())
	writer, err := gatheredNumbers.Gather(db, store.Destination{Table: "numbers"}, 10, time.Hour, 10).Open(ctx)
	require.NoError(t, err)
	require.NoError(t, writer.Write(ctx, []uint64{1}))
	cancel()
	require.NoError(t, writer.Abort(t.Context()))
	_, err = db.Describe(t.Context(), "numbers")
	assert.ErrorIs(t, err, store.ErrNoTable)
}
