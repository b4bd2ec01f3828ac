package formats

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// A router is a row of a user's own table.
type router struct {
	Addr netip.Addr
	Name string
}

var routerCodec = store.NewCodec(
	schema.Table{
		Name: "routers", Engine: "MergeTree", OrderBy: []string{"address"},
		Columns: []schema.Column{{Name: "address", Type: "IPv6"}, {Name: "name", Type: "String"}},
	},
	store.Column("address", func(r *router) *netip.Addr { return &r.Addr }),
	store.Column("name", func(r *router) *string { return &r.Name }),
)

func routers(from, to int) (rows []router) {
	for i := from; i < to; i++ {
		rows = append(rows, router{netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), fmt.Sprint("router-", i)})
	}
	return rows
}

// Each table got the routers 0 to 10, and then a write of 10 to 30, which was interrupted
// in all but "routers". A commit that was only journaled may be finished or discarded.
func TestAnAppendAfterAnInterruptedCommit(t *testing.T) {
	testenv.Slow(t)
	db := openEmbedded(t)
	for table, outcomes := range map[string][][]router{
		"routers":           {routers(0, 35)},
		"append_landed":     {routers(0, 35)},
		"append_journaled":  {routers(0, 35), append(routers(0, 10), routers(30, 35)...)},
		"replace_journaled": {routers(10, 35), append(routers(0, 10), routers(30, 35)...)},
	} {
		_, err := mpat.From(mpat.Items(routers(30, 35)...)).Run(t.Context(), routerCodec.Sink(db, store.Destination{Table: table, Policy: store.Append}))
		require.NoError(t, err, table)
		storetest.Exec(t, db, fmt.Sprintf("CREATE VIEW %s_sorted AS SELECT * FROM %[1]s ORDER BY address", table))
		rows, err := mpat.Collect(t.Context(), routerCodec.Source(db, table+"_sorted"))
		require.NoError(t, err)
		assert.Contains(t, outcomes, rows, table)

		history, err := db.History(t.Context(), table)
		require.NoError(t, err)
		recorded := 0
		for _, record := range history {
			recorded += int(record.Rows)
		}
		assert.Len(t, rows, recorded, "the history of %s", table)
	}
}

func TestAnInterruptedComputationIsCompleted(t *testing.T) {
	testenv.Slow(t)
	db := openEmbedded(t)
	dest := store.Destination{Table: "half_computed", Policy: store.Append}
	_, err := fie.Compute(t.Context(), db, "results", dest, fie.Options{ChunkPrefixes: 2, Workers: 1})
	require.NoError(t, err)
	requireSameRows(t, db, "fies", "half_computed")
	assert.Equal(t, []string{"0"}, storetest.Rows(t, db, "SELECT count() - uniqExact(sequence_number) FROM half_computed"))
}

func TestSweepClearsInterruptedRunsAndNothingElse(t *testing.T) {
	testenv.Slow(t)
	db := openEmbedded(t)
	_, err := db.Sweep(t.Context())
	require.NoError(t, err)
	assert.Empty(t, storetest.Rows(t, db, "SELECT name FROM system.tables WHERE match(name, '^_mpat_[0-9a-f]{8}_')"))
	assert.Equal(t, []string{"30"}, storetest.Rows(t, db, "SELECT count() FROM append_landed"))
	requireWhole(t, db, manifest.Embedded)
}
