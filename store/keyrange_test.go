package store_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// listingChunks derives the column id of its inputs, beside a number that stands for the chunk.
func listingChunks(key string, inputs ...string) store.Derivation {
	return store.Derivation{
		Layout: schema.Table{Name: "chunks", Engine: "MergeTree", OrderBy: []string{"id"}, Columns: []schema.Column{{Name: "id", Type: "UInt64"}, {Name: "chunk", Type: "UInt64"}}},
		Inputs: inputs, Key: key,
		Query: func(s store.Slice) string {
			var selects []string
			for _, input := range s.Inputs {
				selects = append(selects, fmt.Sprintf("SELECT id, cityHash64('%x') AS chunk FROM %s WHERE %s", s.Where, input, s.Where))
			}
			return strings.Join(selects, " UNION ALL ")
		},
	}
}

func TestAnyOrderedKeyPutsEachRowInOneChunk(t *testing.T) {
	if testing.Short() {
		t.Skip("runs many derivations")
	}
	db := storetest.Open(t)
	for kind, value := range map[string]string{
		"Int64":                            "[-9223372036854775808, -1, 0, 9223372036854775807][n]",
		"UInt128":                          "bitShiftLeft(toUInt128(n), 100) + 1",
		"Decimal(30, 20)":                  "toDecimal128(n, 20) / 7",
		"Float32":                          "[nan, -0., 0., 0.1][n]",
		"Nullable(Float64)":                "[NULL, nan, -inf, 0.1 + 0.2, 0.3, 5e-300, inf][id % 7 + 1]",
		"Nullable(UInt8)":                  "if(n = 1, NULL, 7)",
		"Bool":                             "n % 2",
		"String":                           `['', 'a\'\\\n?', 'a\0', '\xff'][n]`,
		"FixedString(2)":                   `['', 'a', 'a\xff', 'b'][n]`,
		"LowCardinality(Nullable(String))": "['x', NULL, 'y', ''][n]",
		"Enum8('z' = 1, 'y' = 2)":          "n % 2 + 1",
		"Date":                             "(n - 1) * 20000",
		"Date32":                           "toDate32('1900-01-01') + n * 30000",
		"DateTime('Europe/Paris')":         "1792886400 + n * 1800", // the hour that comes twice
		"DateTime64(9, 'Europe/Paris')":    "fromUnixTimestamp64Nano(toInt64(1792886400000000001 + n * 1800000000000))",
		"IPv4":                             "toUInt32(n * 1000000000)",
		"IPv6":                             "['::', '::1.2.3.4', '::ffff:1.2.3.4', 'ff00::'][n]",
		"UUID":                             "reinterpretAsUUID(MD5(toString(n)))",
	} {
		t.Run(kind, func(t *testing.T) {
			storetest.Exec(t, db, "CREATE OR REPLACE TABLE input (id UInt64, k "+kind+") ENGINE = MergeTree ORDER BY k SETTINGS allow_nullable_key = 1, index_granularity = 3",
				"INSERT INTO input WITH number AS id, id % 4 + 1 AS n SELECT id, "+value+" FROM numbers(28)")
			d := listingChunks("k", "input")
			d.ChunkKeys = 1
			stats, err := db.Derive(t.Context(), store.Destination{Table: "out", Policy: store.Replace}, d)
			require.NoError(t, err)
			assert.Equal(t, []int64{28, 28}, []int64{stats.Read, stats.Written})
			key := "k"
			if strings.Contains(kind, "Float") {
				key = "if(isNaN(k), NULL, k + 0)"
			}
			distinct := func(columns string) int {
				return len(storetest.Rows(t, db, "SELECT 1 FROM (SELECT DISTINCT "+columns+" FROM out JOIN input USING id)"))
			}
			keys := distinct(key)
			assert.Equal(t, []int{28, keys, keys}, []int{distinct("id"), distinct("chunk"), distinct("chunk, " + key)}, "each key is a chunk")
		})
	}
}

func TestKeysOfOtherShapes(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	storetest.Exec(t, db,
		"CREATE TABLE a ENGINE = Memory AS SELECT number AS id, toUInt8(number % 3) AS k, [1] AS list, 'x' AS odd FROM numbers(10)",
		"CREATE TABLE b ENGINE = Memory AS SELECT number + 10 AS id, toInt32(number % 2 - 1) AS k, [1] AS list, 1 AS odd FROM numbers(10)")
	for key, want := range map[string]string{
		"": "20 1", "k": "20 4", "id % 2": "20 2",
		"list": "is a Array(UInt8)", "odd": "a String in one input and a UInt8 in another", "kk": "neither a column of `a`",
	} {
		d := listingChunks(key, "a", "b")
		d.ChunkKeys = 1
		if _, err := db.Derive(t.Context(), store.Destination{Table: "out", Policy: store.Replace}, d); err != nil {
			assert.ErrorContains(t, err, want)
			continue
		}
		assert.Equal(t, []string{want}, storetest.Rows(t, db, "SELECT count(), uniqExact(chunk) FROM out"), key)
	}
}

func TestAnOversizedKeyIsSplitAlongTheIndex(t *testing.T) {
	if testing.Short() {
		t.Skip("derives 600,000 rows twice")
	}
	db := storetest.Open(t)
	for order, copies := range map[string]int{"k, b, a": 0, "k, id": 1} {
		storetest.Exec(t, db, "CREATE OR REPLACE TABLE input ENGINE = MergeTree ORDER BY ("+order+`) SETTINGS index_granularity = 1024 AS
			SELECT number AS id, if(id < 1000, id, 500) AS k, cityHash64(id) % 5000 AS a, toString(id % 3) AS b, if(id % 2, NULL, 1) AS c FROM numbers(600000)`)
		d := listingChunks("k", "input")
		d.Subkeys, d.ChunkRows, d.Workers = []string{"c", "a", "b"}, 50_000, 1
		var conditions, notes []string
		query := d.Query
		d.Query = func(s store.Slice) string {
			if s.Where != "true" {
				conditions = append(conditions, s.Where)
			}
			return query(s)
		}
		ctx := mpat.WithProgress(context.Background(), mpat.ProgressOptions{Report: func(p mpat.Progress) { notes = append(notes, p.Note) }})
		stats, err := db.Derive(ctx, store.Destination{Table: "out", Policy: store.Replace}, d)
		require.NoError(t, err)
		assert.Equal(t, []int64{600_000, 600_000}, []int64{stats.Read, stats.Written})
		assert.Equal(t, []string{"600000 14 1"}, storetest.Rows(t, db,
			"SELECT uniqExact(id), uniqExact(chunk), uniqExact(chunk, k, a, b) = uniqExact(k, a, b) FROM out JOIN input USING id"))
		assert.Equal(t, copies, strings.Count(fmt.Sprint(notes), "sorted copy"))
		if copies > 0 {
			continue
		}
		for _, where := range conditions {
			assert.Equal(t, []string{"1"}, storetest.Rows(t, db, "SELECT sum(rows) < 55000 FROM (EXPLAIN ESTIMATE SELECT * FROM input WHERE "+where+")"), where)
		}
	}
}
