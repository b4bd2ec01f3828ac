package schema_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store/storetest"
)

func layouts() []schema.Table {
	expiring := schema.RIPEPrefixes()
	expiring.Name, expiring.PartitionBy, expiring.TTL = "expiring", "(toYYYYMM(query_time), prefix_len)", "query_time + toIntervalYear(1)"
	return []schema.Table{schema.Results(), schema.ResultsLite(), schema.Traces(), schema.FIEs(), schema.RIPEPrefixes(), expiring}
}

func TestLayoutsSurviveTheServerAndTheParser(t *testing.T) {
	db := storetest.Open(t)
	for _, layout := range layouts() {
		name := layout.Name + " `x\\; --"
		storetest.Exec(t, db, layout.DDL(name))
		var live string
		require.NoError(t, db.Conn().QueryRow(t.Context(), "SHOW CREATE TABLE "+schema.Quote(name)).Scan(&live))
		for _, ddl := range []string{layout.DDL(name), live} {
			parsed, err := schema.Parse(ddl)
			require.NoError(t, err)
			assert.Equal(t, name, parsed.Name)
			assert.NoError(t, schema.CheckEquivalent(layout, parsed))
		}
		described, err := db.Describe(t.Context(), name)
		require.NoError(t, err)
		assert.NoError(t, schema.CheckEquivalent(layout, described))
	}
	assert.Len(t, schema.Results().Inserted(), 17+4)
	assert.Len(t, schema.Results().Columns, 25+4)
}

func TestMaterializedColumnsMeanWhatTheyDoInIris(t *testing.T) {
	db := storetest.Open(t)
	storetest.Exec(t, db, schema.Results().DDL("r"), schema.RIPEPrefixes().DDL("p"),
		`INSERT INTO r (probe_dst_addr, reply_src_addr) SELECT a, a FROM (SELECT multiIf(
			number % 3 = 0, toIPv6(toIPv4(toUInt32(number * 43691))), number % 3 = 1, toIPv6(toUInt128(number * 43691)),
			CAST(sipHash128(number) AS IPv6)) AS a FROM numbers(98304)
			UNION ALL SELECT toIPv6(arrayJoin(['192.0.2.255', '192.0.3.0', '192.88.99.0', '203.0.113.7', '198.51.100.1', '192.0.0.9'])))`,
		"INSERT INTO p (network) VALUES ('1.2.3.0'), ('2001:db8::')")
	assert.Equal(t, []string{"0 0 1"}, storetest.Rows(t, db, `WITH replaceOne(toString(reply_src_addr), '::ffff:', '') AS text,
			toString(reply_src_addr) LIKE '::ffff:%.%' AS v4
		SELECT countIf(probe_dst_prefix != toIPv6(cutIPv6(probe_dst_addr, 8, 1))),
			countIf(private_reply_src_addr != if(v4, arrayExists(p -> isIPAddressInRange(text, p), ['0.0.0.0/8', '10.0.0.0/8', '100.64.0.0/10',
				'127.0.0.0/8', '172.16.0.0/12', '192.0.0.0/24', '192.0.2.0/24', '192.88.99.0/24', '192.168.0.0/16', '198.18.0.0/15',
				'198.51.100.0/24', '203.0.113.0/24', '224.0.0.0/3']), match(text, '^fd[0-9a-f]{2}:'))),
			countIf(private_reply_src_addr) > 1000
		FROM r`))
	assert.Equal(t, []string{"4", "6"}, storetest.Rows(t, db, "SELECT ip_version FROM p ORDER BY network"))
}

func TestParseReadsOtherPeoplesDDL(t *testing.T) {
	got, err := schema.Parse(`-- a comment
		create table if not exists db."t" on cluster c (
			a UInt8 default 1 + 2 comment 'x', b Nullable(String) CODEC(ZSTD(3)), c DateTime('UTC') ALIAS now(),
			d Int32 NULL TTL c + 1, INDEX i a TYPE minmax GRANULARITY 1, CONSTRAINT k CHECK a > 0
		) engine = ReplacingMergeTree(a) partition by a order by (a, cityHash64(a, b)) ttl c + toIntervalDay(7) settings index_granularity = 1;`)
	require.NoError(t, err)
	assert.Equal(t, schema.Table{Name: "t", Engine: "ReplacingMergeTree", PartitionBy: "a", TTL: "c + toIntervalDay(7)", OrderBy: []string{"a", "cityHash64(a, b)"}, Columns: []schema.Column{
		{Name: "a", Type: "UInt8", Default: "1 + 2"},
		{Name: "b", Type: "Nullable(String)", Codec: "ZSTD(3)"},
		{Name: "c", Type: "DateTime('UTC')", Alias: "now()"},
		{Name: "d", Type: "Nullable(Int32)", TTL: "c + 1"},
	}}, got)

	for ddl, want := range map[string]string{
		"":                    "exactly one CREATE TABLE",
		"SELECT 1":            "exactly one CREATE TABLE",
		"CREATE TABLE a AS b": "lists no columns",
		"CREATE TABLE a (b":   "parsing DDL",
		"CREATE TABLE a (b UInt8 DEFAULT " + strings.Repeat("(", 1000): "nest past the limit",
		strings.Repeat(" ", 2<<20):                                     "past the limit",
	} {
		_, err := schema.Parse(ddl)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, layout := range layouts()[1:] {
		f.Add(layout.DDL("t"))
	}
	f.Fuzz(func(t *testing.T, ddl string) {
		if table, err := schema.Parse(ddl); err == nil {
			require.NotEmpty(t, table.Columns)
			_ = schema.CheckSubset(schema.FIEs(), table)
			_ = schema.CheckEquivalent(table, table)
		}
	})
}

func parse(t *testing.T, name, definition string) schema.Table {
	t.Helper()
	table, err := schema.Parse("CREATE TABLE " + name + definition)
	require.NoError(t, err)
	return table
}

func TestReportsListEveryDifference(t *testing.T) {
	layout := parse(t, "want", "(a UInt8, b UInt64, c UInt16, d String, e UInt8 MATERIALIZED a + 1) ENGINE = MergeTree ORDER BY a")
	table := parse(t, "have", "(b UInt32, c UInt32, x Date, e UInt8 MATERIALIZED a) ENGINE = Log")

	assert.EqualError(t, schema.CheckSubset(layout, table), "table `have` does not match the layout want:"+`
  missing column a UInt8
  missing column d String
  extra column x Date
  column b is UInt32, not UInt64
  column e is UInt8 MATERIALIZED a, not UInt8 MATERIALIZED a + 1
These statements widen it:`+strings.ReplaceAll(`
  ALTER TABLE 'have' MODIFY COLUMN 'b' UInt64;
  ALTER TABLE 'have' MODIFY COLUMN 'e' UInt8 MATERIALIZED a + 1;
  ALTER TABLE 'have' MATERIALIZE COLUMN 'e';
  ALTER TABLE 'have' ADD COLUMN 'a' UInt8 FIRST;
  ALTER TABLE 'have' ADD COLUMN 'd' String AFTER 'c';`, "'", "`"))

	mismatch, ok := errors.AsType[*schema.MismatchError](schema.CheckEquivalent(layout, table))
	require.True(t, ok)
	assert.Len(t, mismatch.Mismatched, 3, "a wider column is not equivalent")
	assert.Equal(t, []string{"the engine is Log, not MergeTree", "the sorting key is (), not (a)"}, mismatch.Other)

	mismatch, ok = errors.AsType[*schema.MismatchError](schema.CheckSubset(layout, parse(t, "have", "(a String) ENGINE = Log")))
	require.True(t, ok)
	assert.Empty(t, mismatch.Widen, "text does not fit a number")

	assert.ErrorContains(t, schema.CheckEquivalent(parse(t, "a", "(a UInt8, b UInt8)"), parse(t, "b", "(b UInt8, a UInt8)")), "another order")
	assert.NoError(t, schema.CheckSubset(schema.ResultsLite(), schema.Results()))
	assert.ErrorContains(t, schema.CheckSubset(schema.Results(), schema.ResultsLite()), "ALTER")
	assert.NotContains(t, schema.CheckSubset(schema.FIEs(), schema.ResultsLite()).Error(), "ALTER", "another kind of table")
}

func TestCheckReadable(t *testing.T) {
	for kind, readable := range map[string]bool{"UInt8": true, "UInt16": true, "Int64": true, "Float32": false, "Nullable(UInt16)": false, "String": false} {
		err := schema.CheckReadable(parse(t, "want", "(a UInt16)"), parse(t, "have", fmt.Sprintf("(a %s)", kind)))
		assert.Equal(t, readable, err == nil, kind)
	}
}

func TestHolds(t *testing.T) {
	for pair, want := range map[string]bool{
		"UInt64 / UInt32": true, "UInt32 / UInt64": false, "Int32 / UInt32": false, "Float32 / UInt32": false,
		"String / LowCardinality(String)": true, "Nullable(UInt16) / UInt8": true, "UInt16 / Nullable(UInt8)": false,
		"DateTime('Asia/Tokyo') / DateTime": true, "DateTime64(3) / DateTime": true, "DateTime / DateTime64(3)": false,
		"DateTime64(3) / DateTime64(6)": false, "IPv4 / IPv6": false, "FixedString(16) / IPv6": false,
		"Array(Tuple(label UInt32, exp UInt16)) / Array(Tuple(UInt32, UInt8))": true, "Array(UInt32) / Array(Tuple(UInt32, UInt8))": false,
	} {
		wide, narrow, _ := strings.Cut(pair, " / ")
		assert.Equal(t, want, schema.Holds(wide, narrow), pair)
	}
}
