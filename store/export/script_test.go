package export_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/export"
	"github.com/mpat-go/mpat/store/storetest"
)

func output(t *testing.T, db *store.Store, script export.Script, format export.Format) string {
	t.Helper()
	var out strings.Builder
	_, err := script.Write(t.Context(), db, &out, format)
	assert.NoError(t, err, script.SQL)
	return out.String()
}

func TestScripts(t *testing.T) {
	testenv.Slow(t)
	onBothProtocols(t, func(t *testing.T, _ *storetest.Server, db *store.Store) {
		assert.Equal(t, "s\na;b\nc -- d\ne'f\n\nRow 1:\nnumber: 0\nfound:  NULL\n", output(t, db, export.Script{SQL: `-- a script; with comments
			CREATE TEMPORARY TABLE t (s String); /* ; */
			INSERT INTO t VALUES ('a;b'), ({value:String});;
			INSERT INTO t FORMAT CSV
e'f

			SELECT s FROM t ORDER BY s; # the end;
			SET join_use_nulls = 1, param_rows = 1;
			SELECT number, found FROM numbers({rows:UInt8}) AS a LEFT JOIN (SELECT 5 AS found FROM t) AS b ON number = found\G
			-- nothing more`, Params: map[string]string{"value": "c -- d"}}, export.Table))
		assert.Equal(t, "on\nfalse\n", written(t, db, "SELECT toBool(getSetting('join_use_nulls')) AS on", export.CSV), "SET ends with its script")

		storetest.Exec(t, db, "CREATE TABLE log (n UInt8) ENGINE = MergeTree ORDER BY n")
		for script, want := range map[string]string{
			"SELECT 1;\n\nSELECT nothing;\nINSERT INTO log VALUES (1)": "^statement 2, line 3: code: 47, .*nothing",
			"SELECT 1;\nSELECT 1,\n2 FROM FROM x y":                    `^statement 2, line 3: .*\(line 3, col`,
			"INSERT INTO log VALUES (1);\nSELECT 'open;\nSELECT 1":     "^statement 2, line 2: a quote is never closed",
			"INSERT INTO log VALUES (1);\nUSE system":                  "^statement 2, line 2: USE has no effect",
			"SET max_treads = 1;\nINSERT INTO log VALUES (1)":          "^statement 1, line 1: .*max_treads",
			"SELECT {absent:String}":                                   "^code: 456, .*absent",
			"/* only */ ; -- comments":                                 "no statement",
		} {
			_, err := export.Write(t.Context(), db, script, io.Discard, export.Table)
			require.Error(t, err, script)
			assert.Regexp(t, want, err.Error())
		}
		assert.Equal(t, []string{"0"}, storetest.Rows(t, db, "SELECT count() FROM log"))
		_, err := export.Write(t.Context(), db, "SELECT 1; SELECT nothing", io.Discard, export.Table)
		assert.ErrorAs(t, err, new(*clickhouse.Exception))

		path := filepath.Join(t.TempDir(), "out.csv")
		stats, err := export.File(t.Context(), db, "CREATE TABLE u ENGINE = Memory AS SELECT 7 AS n; SELECT n FROM u; DROP TABLE u", path)
		require.NoError(t, err)
		assert.EqualValues(t, 1, stats.Written)
		_, err = export.File(t.Context(), db, "SELECT 1; SELECT 2", path)
		require.ErrorContains(t, err, "statement 2, line 1: this is the script's second query")
		_, err = export.File(t.Context(), db, "SELECT 1; DROP TABLE absent", path)
		require.Error(t, err)
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, "n\n7\n", string(content))
	})
}

func TestParametersStayText(t *testing.T) {
	testenv.Slow(t)
	onBothProtocols(t, func(t *testing.T, _ *storetest.Server, db *store.Store) {
		for _, value := range []string{"", "plain", "'; DROP TABLE t; --", `back\slash\n`, `\N`, "tab\tand\nline", "é{x:String}?$1&a=b"} {
			script := export.Script{SQL: "SELECT concat('x', hex({v:String})) AS v", Params: map[string]string{"v": value}}
			assert.Equal(t, fmt.Sprintf("v\nx%X\n", value), output(t, db, script, export.CSV))
		}
		assert.Equal(t, `{"list":["a'b","c"],"addr":"192.0.2.1","dummy":0}`+"\n", output(t, db, export.Script{
			SQL:    "SELECT {list:Array(String)} AS list, {addr:IPv6} AS addr, * FROM system.{table:Identifier}",
			Params: map[string]string{"list": `['a\'b','c']`, "addr": "192.0.2.1", "table": "one"},
		}, export.JSONLines))
		const at = "2026-06-03T02:01:00Z"
		for _, c := range []struct{ kind, value, want string }{
			{"DateTime", at, at}, {"Nullable(DateTime('Asia/Tokyo'))", "2026-06-03T04:01:00.5+02:00", at},
			{"DateTime('Asia/Tokyo')", "2026-06-03 11:01:00", at}, {"DateTime", "1780452060", at},
			{"DateTime64(3)", "2026-06-03T02:01:00.125Z", "2026-06-03T02:01:00.125Z"}, {"Date", at, "2026-06-03"},
			{"Array(DateTime)", "['" + at + "']", `"[""` + at + `""]"`}, {"Int8", "-128", "-128"},
		} {
			script := export.Script{SQL: "SELECT {v:" + c.kind + "} AS v", Params: map[string]string{"v": c.value}}
			assert.Equal(t, "v\n"+c.want+"\n", output(t, db, script, export.CSV), c)
		}
		for sql, value := range map[string]string{
			"SELECT {v:UInt8}": "300", "SELECT {v:Array(Int8)}": "[1, -129]", "INSERT INTO t VALUES ({v:UInt8})": "256",
			"SELECT {v:DateTime}": "2200-01-01 00:00:00", "SELECT {v:Nullable(DateTime)}": "17804520600", "SELECT {v:Date}": "1969-12-31",
		} {
			_, err := export.Script{SQL: sql, Params: map[string]string{"v": value}}.Write(t.Context(), db, io.Discard, export.CSV)
			assert.ErrorContains(t, err, "does not fit the type", sql)
		}
		empty := export.Script{SQL: "SELECT {n:UInt8} AS n WHERE 0", Params: map[string]string{"n": "1"}}
		assert.Equal(t, "n\n", output(t, db, empty, export.CSV))
	})
}

func TestConditionsFindMappedAddresses(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	storetest.Exec(t, db, "CREATE TABLE t (a IPv6, maybe Nullable(IPv6), hops Array(IPv6), plain String) ENGINE = MergeTree ORDER BY a",
		`INSERT INTO t VALUES ('4.69.0.1', '4.69.0.1', ['4.69.0.1'], '4.69.0.1'), ('4.70.0.0', NULL, [], '4.70.0.0'),
			('2001:db8::1', NULL, [], '2001:db8::1'), ('::', NULL, [], '::')`)
	params := map[string]string{"prefix": "4.69.0.0/16", "pattern": "4.69.%", "addr": "4.69.0.1"}
	const one, others = "4.69.0.1", ":: 4.70.0.0 2001:db8::1"
	for condition, want := range map[string]string{
		"isIPAddressInRange(a, '4.69.0.0/16')":                                         one,
		"isIPAddressInRange ( t.a /* , */ , '4.69.9.9/16' )":                           one,
		"isIPAddressInRange(toString(a), '4.69.0.0/16')":                               one,
		"isIPAddressInRange(IPv6NumToString(a), {prefix:String})":                      one,
		"isIPAddressInRange(plain, '4.69.0.0/16')":                                     one,
		"isIPAddressInRange(toIPv4OrDefault(plain), '4.69.0.1/32')":                    one,
		"isIPAddressInRange(a, concat('4.69.0.0', '/16'))":                             one,
		"isIPAddressInRange(maybe, materialize('4.69.0.0/16'))":                        one,
		"isIPAddressInRange(a, '::ffff:4.69.0.0/112')":                                 one,
		"isIPAddressInRange(a, materialize('::ffff:4.69.0.0/112'))":                    one,
		"isIPAddressInRange(a, '0.0.0.0/0')":                                           "4.69.0.1 4.70.0.0",
		"NOT isIPAddressInRange(maybe, '4.69.0.0/16')":                                 others,
		"arrayExists(h -> isIPAddressInRange(h, '4.69.0.0/16'), hops)":                 one,
		"arrayExists(p -> isIPAddressInRange(a, p), ['4.69.0.0/16', '2001:db8::/32'])": "4.69.0.1 2001:db8::1",
		"a = '4.69.0.1'":                                       one,
		"a IN ('4.69.0.1')":                                    one,
		"a BETWEEN '4.69.0.0' AND '4.69.255.255'":              one,
		"a = toIPv6(plain) AND has(hops, toIPv6('4.69.0.1'))":  one,
		"a LIKE '4.69.%'":                                      one,
		"t.a NOT LIKE {pattern:String}":                        others,
		"hops[1] LIKE '4.69.%'":                                one,
		"NOT (toString(a)) LIKE '4.69.%'":                      others,
		"a::String ILIKE '4.69.%'":                             one,
		"spelled LIKE '4.69.%'":                                one,
		"startsWith(toString(a), '4.69.')":                     one,
		`match(toString(a), '^4\\.69\\.')`:                     one,
		"toString(a) = {addr:String}":                          one,
		"'4.69.0.1' = toString(a)":                             one,
		"CAST(a AS String) != '4.69.0.1'":                      others,
		"spelled = '4.69.0.1'":                                 one,
		"toString(a) IN ('4.69.0.1', '::ffff:4.70.0.0', '::')": ":: 4.69.0.1 4.70.0.0",
		"toString(a) LIKE '::ffff:4.69.%'":                     one,
		"toString(a) = '::ffff:4.69.0.1'":                      one,
		"CASE WHEN 1 THEN plain ELSE '' END LIKE '4.69.%'":     one,
		"plain != 'isIPAddressInRange(a, ''4.0.0.0/8'')' AND plain LIKE '4.69.%' -- a\n": one,

		// These conditions are right as they are written.
		"'::ffff:' || {addr:String} = toString(a)":                                                                     one,
		"toString(a) IN ('10.0.0.1', toString(toIPv6('4.69.0.1')))":                                                    one,
		`match(toString(a), '^10\\.|^::ffff:4\\.69\\.')`:                                                               one,
		"plain = '4.69.0.1' AND '1.5' IN (SELECT toString(n) AS n FROM (SELECT 1.5 AS n WHERE n = '1.50'))":            one,
		"toString(a) IN (SELECT toString(x) AS x FROM (SELECT a AS x FROM t WHERE x IN ('4.69.0.1', '2001:0DB8::1')))": "4.69.0.1 2001:db8::1",
	} {
		for _, analyzer := range []string{"0", "1"} {
			query := "WITH toString(a) AS spelled SELECT a FROM t WHERE " + condition + " ORDER BY a SETTINGS enable_analyzer = " + analyzer
			got := output(t, db, export.Script{SQL: query, Params: params}, export.CSV)
			assert.Equal(t, "a "+want, strings.Join(strings.Fields(got), " "), query)
		}
	}
	assert.Equal(t, "\"countIf(isIPAddressInRange(a, '4.69.0.0/16'))\"\n1\n",
		written(t, db, "SELECT countIf(isIPAddressInRange(a, '4.69.0.0/16')) FROM t", export.CSV), "a column is named as it was typed")
	assert.Equal(t, "a\n4.69.0.1\n", written(t, db,
		"ALTER TABLE t DELETE WHERE NOT isIPAddressInRange(a, '4.69.0.0/16') SETTINGS mutations_sync = 1; SELECT a FROM t", export.CSV))
}

func TestPathsAreRelativeToTheScriptsFolder(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	run := func(dir, sql string) string {
		return output(t, db, export.Script{SQL: sql, Dir: dir, Params: map[string]string{"path": "x.csv"}}, export.CSV)
	}
	mine, theirs := filepath.Join(t.TempDir(), `it's \ mine`), t.TempDir()
	require.NoError(t, os.Mkdir(mine, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(mine, "x.csv"), []byte("n\n1\n"), 0o600))
	run(theirs, "INSERT INTO FUNCTION file('x.csv', CSVWithNames) SELECT number + 2 AS n FROM numbers(2)")
	require.FileExists(t, filepath.Join(theirs, "x.csv"))
	for _, path := range []string{"'x.csv'", "'./*.csv'", "{path:String}", "concat('x', '.csv')", "$$x.csv$$", "concat('" + theirs + "', '/x.csv')", "'" + theirs + "/x.csv'"} {
		want := "n\n1\n"
		if strings.Contains(path, theirs) {
			want = "n\n2\n3\n"
		}
		assert.Equal(t, want, run(mine, "SELECT n FROM file("+path+")"), path)
	}
	assert.Equal(t, "n\n1\n", run(mine, "CREATE TABLE file (n UInt8) ENGINE = File(CSVWithNames, 'x.csv'); SELECT * FROM file"))
	run(mine, "DROP TABLE file; CREATE TABLE file (n UInt8) ENGINE = Memory; INSERT INTO file (n) VALUES (1)")

	require.NoError(t, os.WriteFile(filepath.Join(mine, "text.txt"), []byte("ip\n4.69.0.1\n"), 0o600))
	assert.Equal(t, "c1\nip\n4.69.0.1\n", run(mine, "SELECT * FROM file('text.txt', CSV)"), "the server finds no header above text")
	assert.Equal(t, "ip\n4.69.0.1\n", run(mine, "SELECT * FROM file('text.txt', CSVWithNames)"))

	const count = "SELECT count() AS n FROM file('x.csv')"
	assert.Equal(t, "n\n1\n", run(mine, count))
	require.NoError(t, os.Chtimes(filepath.Join(theirs, "x.csv"), time.Time{}, time.Unix(1e9, 0)))
	require.NoError(t, os.Rename(filepath.Join(theirs, "x.csv"), filepath.Join(mine, "x.csv")))
	assert.Equal(t, "n\n2\n", run(mine, count), "an older file has taken its place")

	for want, script := range map[string]export.Script{
		"for a pattern": {SQL: count, Dir: filepath.Join(theirs, "{a,b}")},
		"name a file":   {SQL: "SELECT * FROM file('/dev/stdin')", Dir: mine},
	} {
		_, err := script.Write(t.Context(), db, io.Discard, export.CSV)
		assert.ErrorContains(t, err, want)
	}
}

func TestProgressCountsWhatTheServerHasRead(t *testing.T) {
	testenv.Slow(t)
	onBothProtocols(t, func(t *testing.T, _ *storetest.Server, db *store.Store) {
		const rows = 1_000_000_000_000_000
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var seen mpat.Progress
		stats, err := export.Write(mpat.WithProgress(ctx, mpat.ProgressOptions{Interval: 10 * time.Millisecond, Report: func(p mpat.Progress) {
			if p.Read > 0 && p.Total > 0 {
				seen = p
				cancel()
			}
		}}), db, fmt.Sprintf("SELECT sum(sleep(0.01)) FROM numbers(%d)", rows), io.Discard, export.Table)
		require.ErrorIs(t, err, context.Canceled)
		assert.EqualValues(t, rows, seen.Total)
		assert.Zero(t, stats.Read, "the result has no row")
	})
}

func TestReadScript(t *testing.T) {
	for _, saved := range []string{"SELECT\r\n1", "\xef\xbb\xbfSELECT\n1", "\xff\xfeS\x00E\x00L\x00E\x00C\x00T\x00\n\x001\x00"} {
		script, err := export.ReadScript(strings.NewReader(saved))
		require.NoError(t, err)
		assert.Equal(t, "SELECT\n1", script)
	}
	_, err := export.ReadScript(strings.NewReader("SELECT\n'caf\xe9'"))
	assert.ErrorContains(t, err, "line 2: the text is not UTF-8")
}
