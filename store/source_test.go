package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestSelectTakesAConditionAndAnOrder(t *testing.T) {
	layout, err := schema.Parse("CREATE TABLE numbers (n UInt64) ENGINE = MergeTree ORDER BY n")
	require.NoError(t, err)
	codec := store.NewCodec(layout, store.Column("n", func(n *uint64) *uint64 { return n }))
	db := storetest.Open(t)
	storetest.Exec(t, db, "CREATE TABLE t ENGINE = MergeTree ORDER BY n AS SELECT number AS n, n % 2 AS `is odd` FROM numbers(8)")

	options := store.SelectOptions{Where: "n < 2 OR n > 4 -- not the middle", OrderBy: []string{"is odd", "n"}}
	got, err := mpat.Collect(t.Context(), codec.Select(db, "t", options))
	require.NoError(t, err)
	assert.Equal(t, []uint64{0, 6, 1, 5, 7}, got)

	const inRange = "isIPAddressInRange(toIPv6(toIPv4(toUInt32(n))), '0.0.0.4/31')"
	got, err = mpat.Collect(t.Context(), codec.Select(db, "t", store.SelectOptions{Where: inRange, OrderBy: []string{"n"}}))
	require.NoError(t, err)
	assert.Equal(t, []uint64{4, 5}, got)

	stats, err := db.Derive(t.Context(), store.Destination{Table: "derived"}, store.Derivation{
		Layout: layout, Inputs: []string{"t"}, Where: inRange, Key: inRange, Set: "SELECT n FROM t WHERE " + inRange, Counts: map[string]string{"inside": inRange},
		Query: func(s store.Slice) string {
			return "SELECT n FROM " + s.Inputs[0] + " WHERE " + s.Where + " AND " + inRange + " AND n IN " + s.Set
		},
	})
	require.NoError(t, err)
	assert.Equal(t, []int64{2, 2}, []int64{stats.Written, stats.Counts["inside"]}, "a derivation takes the same conditions")

	_, err = mpat.Collect(t.Context(), codec.Select(db, "t", store.SelectOptions{Where: "absent = 1"}))
	require.ErrorContains(t, err, "absent")
}
