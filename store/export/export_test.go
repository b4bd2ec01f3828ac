package export_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/export"
	"github.com/mpat-go/mpat/store/storetest"
)

func onBothProtocols(t *testing.T, test func(t *testing.T, server *storetest.Server, db *store.Store)) {
	for name, dsn := range map[string]func(*storetest.Server) string{"native": (*storetest.Server).DSN, "http": (*storetest.Server).URL} {
		t.Run(name, func(t *testing.T) {
			server := storetest.Start(t)
			test(t, server, storetest.Connect(t, dsn(server), store.Options{}))
		})
	}
}

func written(t *testing.T, db *store.Store, statement string, format export.Format) string {
	t.Helper()
	var out strings.Builder
	_, err := export.Write(t.Context(), db, statement, &out, format)
	require.NoError(t, err, statement)
	return out.String()
}

// readBack reads a Parquet file with the engine's reader.
func readBack(t *testing.T, db *store.Store, query, selection string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out.parquet")
	_, err := export.File(t.Context(), db, query, path)
	require.NoError(t, err, query)
	return storetest.Rows(t, db, "SELECT "+selection+" FROM file("+sqltext.String(path)+") SETTINGS print_pretty_type_names = 0")
}

func TestValues(t *testing.T) {
	testenv.Slow(t)
	cases := []struct{ value, csv, json, parquet string }{
		{"toUInt8(255)", "255", "255", "UInt8 255"},
		{"toUInt32(4294967295)", "4294967295", "4294967295", "UInt32 4294967295"},
		{"18446744073709551615", "18446744073709551615", "18446744073709551615", "UInt64 18446744073709551615"},
		{"toInt16(-5)", "-5", "-5", "Int16 -5"},
		{"true", "true", "true", "Bool true"},
		{"0.1", "0.1", "0.1", "Float64 0.1"},
		{"toFloat32(1234567.5)", "1234567.5", "1234567.5", "Float64 1234567.5"},
		{"nan", "NaN", "null", "Float64 nan"},
		{"toDecimal64('-1.25', 2)", "-1.25", "-1.25", "String -1.25"},
		{"bitShiftLeft(toUInt128(1), 64)", "18446744073709551616", "18446744073709551616", "String 18446744073709551616"},
		{`'a,"é"\n'`, "\"a,\"\"é\"\"\n\"", `"a,\"é\"\n"`, "String a,\"é\"\n"},
		{"''", `""`, `""`, "String "},
		{"'=1+1'", "'=1+1", `"=1+1"`, "String =1+1"},
		{"'-1.5'", "-1.5", `"-1.5"`, "String -1.5"},
		{"toLowCardinality('ams-nl')", "ams-nl", `"ams-nl"`, "String ams-nl"},
		{"CAST('b, c', 'Enum8(\\'a\\' = 1, \\'b, c\\' = 2)')", `"b, c"`, `"b, c"`, "String b, c"},
		{"toIPv6('::ffff:192.0.2.1')", "192.0.2.1", `"192.0.2.1"`, "String 192.0.2.1"},
		{"toIPv6('::')", "::", `"::"`, "String ::"},
		{"toNullable(toIPv4('192.0.2.1'))", "192.0.2.1", `"192.0.2.1"`, "Nullable(String) 192.0.2.1"},
		{"toDate('2024-02-29')", "2024-02-29", `"2024-02-29"`, "Date32 2024-02-29"},
		{"toDateTime(1700000000, 'Asia/Tokyo')", "2023-11-14T22:13:20Z", `"2023-11-14T22:13:20Z"`, "DateTime64(6, 'UTC') 2023-11-14 22:13:20.000000"},
		{"toDateTime64('2024-01-01 00:00:00.5', 9, 'UTC')", "2024-01-01T00:00:00.500000000Z", `"2024-01-01T00:00:00.500000000Z"`, "DateTime64(9, 'UTC') 2024-01-01 00:00:00.500000000"},
		{"toUUID('61f0c404-5cb3-11e7-907b-a6006ad3dba0')", "61f0c404-5cb3-11e7-907b-a6006ad3dba0", `"61f0c404-5cb3-11e7-907b-a6006ad3dba0"`, "Nullable(String) 61f0c404-5cb3-11e7-907b-a6006ad3dba0"},
		{"NULL", "", "null", `Nullable(String) \N`},
		{"[1, 2]", `"[1,2]"`, "[1,2]", "Array(UInt8) [1,2]"},
		{"[]", "[]", "[]", "Array(Nullable(String)) []"},
		{"[[1, NULL], [], [3]]", `"[[1,null],[],[3]]"`, "[[1,null],[],[3]]", "Array(Array(Nullable(UInt8))) [[1,NULL],[],[3]]"},
		{"[toIPv6('2001:db8::1'), toIPv6('1.2.3.4')]", `"[""2001:db8::1"",""1.2.3.4""]"`, `["2001:db8::1","1.2.3.4"]`, "Array(String) ['2001:db8::1','1.2.3.4']"},
		{"[(300, 1), (400, 0)]", `"[[300,1],[400,0]]"`, "[[300,1],[400,0]]", "Array(Tuple(`1` UInt16, `2` UInt8)) [(300,1),(400,0)]"},
		{"CAST((1, 'x'), 'Tuple(z UInt8, a String)')", `"{""z"":1,""a"":""x""}"`, `{"z":1,"a":"x"}`, "Tuple(z UInt8, a String) (1,'x')"},
		{"map('b', [2], 'a', [])", `"{""a"":[],""b"":[2]}"`, `{"a":[],"b":[2]}`, "Map(String, Array(UInt8)) {'a':[],'b':[2]}"},
	}
	onBothProtocols(t, func(t *testing.T, _ *storetest.Server, db *store.Store) {
		for _, c := range cases {
			query := "SELECT " + c.value + " AS v, 7 AS a"
			assert.Equal(t, "v,a\n"+c.csv+",7\n", written(t, db, query, export.CSV))
			assert.Equal(t, `{"v":`+c.json+`,"a":7}`+"\n", written(t, db, query, export.JSONLines))
			assert.Equal(t, []string{c.parquet + " 7"}, readBack(t, db, query, "toTypeName(v), *"), c.value)
		}
	})
}

func TestStatements(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, _ *storetest.Server, db *store.Store) {
		assert.Empty(t, written(t, db, "CREATE TABLE t (n Nullable(UInt32), s String) ENGINE = MergeTree ORDER BY s", export.Table))
		assert.Equal(t, "n,s\n", written(t, db, "SELECT * FROM t -- none yet", export.CSV))
		assert.Equal(t, []string{"0 0"}, readBack(t, db, "SELECT * FROM t;", "count(n), count(s)"))
		assert.Empty(t, written(t, db, `INSERT INTO t VALUES (1000, 'a?'), (NULL, 'b\e[2J'), (5, 'c\xff');`, export.Table))
		assert.Equal(t, "   n  s\n1000  a?\nNULL  \"b\\x1b[2J\"\n   5  \"c\\xff\"\n", written(t, db, "SELECT * FROM t ORDER BY s", export.Table))
		assert.Equal(t, "n\n1000\n\"\"\n5\n", written(t, db, "SELECT n FROM t ORDER BY s", export.CSV))
		assert.Equal(t, "name\nt\n", written(t, db, "SHOW TABLES", export.Table))
		assert.Contains(t, written(t, db, "SHOW CREATE TABLE t", export.Table), "\nENGINE = MergeTree\n")
		assert.Equal(t, "format\n1\n", written(t, db, "SELECT 1 AS format ORDER BY format DESC", export.CSV))

		for statement, cause := range map[string]string{
			"SELECT * FROM t ORDER BY s": "row 3: column s: it holds bytes",
			"SELECT n, n FROM t":         "two columns are named n",
			"SELECT 1 format CSV;":       `leave out "format CSV"`,
			"SELECT nothing FROM t":      "nothing",
			"INSERT INTO t SELECT throwIf(number = 200000, 'late fault'), '' FROM numbers(300000)": "late fault",
		} {
			for _, format := range []export.Format{export.JSONLines, export.Parquet} {
				_, err := export.Write(t.Context(), db, statement, io.Discard, format)
				assert.ErrorContains(t, err, cause)
			}
		}
		_, err := export.Write(t.Context(), db, "DROP TABLE t", io.Discard, export.Parquet)
		assert.ErrorContains(t, err, "no columns")
	})
}

func TestManyRowsKeepTheirValuesAndOrder(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	const query = `SELECT number AS n, if(n % 3 = 0, NULL, repeat(toString(n), 300)) AS s, arrayMap(i -> (i, toString(i)), range(n % 4)) AS a
		FROM numbers(75000) ORDER BY n DESC`
	const digest = "count(), sum(cityHash64(n, ifNull(s, 'null'), toString(a)))"
	assert.Equal(t, storetest.Rows(t, db, "SELECT "+digest+" FROM ("+query+")"), readBack(t, db, query, digest), "in two row groups")

	path := filepath.Join(t.TempDir(), "out.CSV.gz")
	stats, err := export.File(t.Context(), db, "SELECT number FROM numbers(70000) ORDER BY number DESC", path)
	require.NoError(t, err)
	assert.EqualValues(t, 70000, stats.Written)
	require.NoError(t, files.Read(t.Context(), path, func(r io.Reader) error {
		content, err := io.ReadAll(r)
		assert.True(t, bytes.HasPrefix(content, []byte("number\n69999\n69998\n")) && bytes.HasSuffix(content, []byte("\n1\n0\n")))
		return err
	}))
	assert.Equal(t, 2501, strings.Count(written(t, db, "SELECT number FROM numbers(2500)", export.Table), "\n"))
}

func TestAFailureLeavesTheFileAsItWas(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *storetest.Server, db *store.Store) {
		dir := t.TempDir()
		path := filepath.Join(dir, "out.csv")
		require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))
		fails := func(ctx context.Context, query string) error {
			_, err := export.File(ctx, db, query, path)
			require.Error(t, err)
			content, _ := os.ReadFile(path)
			entries, _ := os.ReadDir(dir)
			assert.Equal(t, "old", string(content))
			assert.Len(t, entries, 1)
			return err
		}
		assert.ErrorContains(t, fails(t.Context(), "SELECT rand64(), throwIf(number = 400000, 'late fault') FROM numbers(500000)"), "late fault")

		ctx, cancel := context.WithCancel(t.Context())
		var received atomic.Int64
		server.Intercept(func(_ bool, data []byte) bool {
			if received.Add(int64(len(data))) > 1<<20 {
				cancel()
			}
			return true
		})
		assert.ErrorIs(t, fails(ctx, "SELECT rand64() FROM numbers(1e9)"), context.Canceled)

		if strings.HasSuffix(t.Name(), "http") { // a reset of the native port can crash the engine
			received.Store(0)
			server.Intercept(func(_ bool, data []byte) bool { return received.Add(int64(len(data))) < 2<<20 })
			_ = fails(t.Context(), "SELECT rand64() FROM numbers(1e6)")
		}
	})
}

func TestFormatOf(t *testing.T) {
	for path, want := range map[string]export.Format{"a.csv": export.CSV, "a.ndjson.gz": export.JSONLines, "A.Parquet": export.Parquet} {
		format, err := export.FormatOf(path)
		require.NoError(t, err)
		assert.Equal(t, want, format)
	}
	for _, path := range []string{"csv", "a.xlsx", "a.parquet.gz", "a.gz"} {
		_, err := export.FormatOf(path)
		assert.ErrorContains(t, err, path+": the name must end in")
	}
}

func TestCancellingStopsTheStatementInTheServer(t *testing.T) {
	server := storetest.StartStock(t, 1)[0]
	admin := storetest.Connect(t, server.AdminURL(), store.Options{})
	storetest.Exec(t, admin, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n")
	const running = "SELECT query FROM system.processes WHERE query LIKE 'INSERT%'"
	for _, dsn := range []string{server.URL(), server.DSN()} {
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		db := storetest.Connect(t, dsn, store.Options{})
		go func() {
			_, err := export.Write(ctx, db, "INSERT INTO t SELECT sleepEachRow(0.01) FROM numbers(10000) SETTINGS max_block_size = 1", io.Discard, export.Table)
			ended <- err
		}()
		for len(storetest.Rows(t, admin, running)) == 0 {
			time.Sleep(5 * time.Millisecond)
		}
		cancel()
		require.ErrorIs(t, <-ended, context.Canceled)
		assert.Empty(t, storetest.Rows(t, admin, running))
		assert.Empty(t, storetest.Rows(t, admin, "SELECT * FROM t"))
	}
}
