package formats

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestEveryTableOpensWhole(t *testing.T) {
	requireWhole(t, openEmbedded(t), manifest.Embedded)
}

// requireReadable reads a table into Go values, and checks them by writing them to another.
func requireReadable[T any](t *testing.T, db *store.Store, codec store.Codec[T], tables ...string) {
	t.Helper()
	for _, table := range tables {
		_, err := mpat.From(codec.Source(db, table)).Run(t.Context(), codec.Sink(db, store.Destination{Table: table + "_copy"}))
		require.NoError(t, err, table)
		stored := manifest.Embedded[table]
		require.Equal(t, stored.Checksum, checksum(t, db, table+"_copy", stored.Columns), table)
	}
}

func TestCodecsReadEveryValue(t *testing.T) {
	testenv.Slow(t)
	db := openEmbedded(t)
	requireReadable(t, db, iris.Codec, "results")
	requireReadable(t, db, iris.LiteCodec, "resultslite", "two_measurements")
	requireReadable(t, db, traces.Codec, "traces")
	requireReadable(t, db, fie.Codec, "fies", "fies_streamed")
	requireReadable(t, db, ripe.Codec, "ripeprefixes")
	requireReadable(t, db, routerCodec, "routers")
}

// requireSameRows compares a new table with a stored one, in the stored columns that
// do not vary from run to run.
func requireSameRows(t *testing.T, db *store.Store, stored, made string) {
	t.Helper()
	columns := strings.Join(slices.DeleteFunc(strings.Split(manifest.Embedded[stored].Columns, ", "), func(column string) bool {
		return column == "sequence_number" || column == "production_timestamp"
	}), ", ")
	require.Equal(t, checksum(t, db, stored, columns), checksum(t, db, made, columns), made)
}

func TestRepliesGiveTheSameFIEs(t *testing.T) {
	testenv.Slow(t)
	db := openEmbedded(t)
	for input, stored := range map[string]string{"results": "fies", "resultslite": "fies", "traces": "fies_of_traces"} {
		_, err := fie.Compute(t.Context(), db, input, store.Destination{Table: "new_of_" + input}, fie.Options{})
		require.NoError(t, err, input)
		requireSameRows(t, db, stored, "new_of_"+input)
	}
}

func TestFIEsGiveTheSameAnalyses(t *testing.T) {
	testenv.Slow(t)
	db, options := openEmbedded(t), fie.AnalysisOptions{}
	origins, err := ripe.NewDictionary(t.Context(), db, "ripeprefixes", ripe.DictionaryOptions{Name: "new_origins", AllRoutes: true})
	require.NoError(t, err)
	for stored, analysis := range map[string]fie.Analysis{
		"links":              fie.Links("fies", nil, options),
		"links_with_origins": fie.Links("fies", origins, options),
		"route_scores":       fie.RouteScores("fies", options),
		"forwarding_table":   fie.ForwardingTable("fies", options),
		"diff":               fie.Diff("fies", "fies_day2", options),
	} {
		_, err := analysis.Run(t.Context(), db, store.Destination{Table: "new_" + stored})
		require.NoError(t, err, stored)
		requireSameRows(t, db, stored, "new_"+stored)
	}
}

func TestAKeptDictionaryAnswers(t *testing.T) {
	testenv.Slow(t)
	assert.Equal(t, []string{"[64502] [64500]"}, storetest.Rows(t, openEmbedded(t),
		"SELECT dictGet('ripeprefixes_origins', 'origins', toIPv6('192.0.2.1')), dictGet('ripeprefixes_origins', 'origins', toIPv6('2001:db8::1'))"))
}

func TestShardedTablesOpenWhole(t *testing.T) {
	testenv.Slow(t)
	db := openSharded(t)
	requireWhole(t, db, manifest.Sharded)
	assert.Equal(t, []string{"2"}, storetest.Rows(t, db, "SELECT uniqExact(_shard_num) FROM fies"))

	_, err := fie.Compute(t.Context(), db, "resultslite", store.Destination{Table: "new_fies"}, fie.Options{})
	require.NoError(t, err)
	requireSameRows(t, db, "fies", "new_fies")

	require.NoError(t, db.Drop(t.Context(), "fies"))
	assert.Empty(t, storetest.Rows(t, db, "SELECT name FROM cluster(test, system.tables) WHERE startsWith(name, 'fies')"))
}
