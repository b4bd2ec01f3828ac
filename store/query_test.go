package store_test

import (
	"math"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func assertQuery[T any](t *testing.T, db *store.Store, query string, params store.Params, want ...T) {
	t.Helper()
	got, err := mpat.Collect(t.Context(), store.Query[T](db, query, params))
	if assert.NoError(t, err, query) {
		assert.Equal(t, want, got, query)
	}
}

func assertRefused[T any](t *testing.T, db *store.Store, query, cause string) {
	t.Helper()
	_, err := mpat.Collect(t.Context(), store.Query[T](db, query, nil))
	assert.ErrorContains(t, err, cause, query)
}

func overBothProtocols(t *testing.T, test func(t *testing.T, db *store.Store)) {
	server := storetest.Start(t)
	for name, dsn := range map[string]string{"native": server.DSN(), "http": server.URL()} {
		t.Run(name, func(t *testing.T) { test(t, storetest.Connect(t, dsn, store.Options{})) })
	}
}

func TestQueryGivesTypedRows(t *testing.T) {
	v4, v6, prefix := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1"), netip.MustParsePrefix
	type counted struct{ FIECount int }
	type link struct {
		counted
		Near     netip.Addr `ch:"a"`
		NextHops []netip.Addr
		Note     string `ch:"-"`
	}
	type hop struct {
		TTL  int
		Addr netip.Addr
	}
	overBothProtocols(t, func(t *testing.T, db *store.Store) {
		assertQuery(t, db, "SELECT toIPv6('192.0.2.1') AS a, number AS fie_count, arraySlice([a, toIPv6('::'), toIPv6('2001:db8::1')], 1, 3 * number) AS next_hops "+
			"FROM numbers(2) ORDER BY number DESC;", nil, link{counted{1}, v4, []netip.Addr{v4, {}, v6}, ""}, link{Near: v4})
		assertQuery[link](t, db, "SELECT toIPv6('::') AS a, 1 AS fie_count, [a] AS next_hops WHERE false", nil)
		assertQuery(t, db, "SELECT toIPv4('192.0.2.1')", nil, v4)
		assertQuery(t, db, "SELECT [[toIPv6('192.0.2.1')], []]", nil, [][]netip.Addr{{v4}, nil})
		assertQuery(t, db, "SELECT [toIPv6('192.0.2.1'), NULL]", nil, []*netip.Addr{&v4, nil})
		assertQuery(t, db, "SELECT arrayJoin([toIPv6('192.0.2.1'), NULL])", nil, &v4, nil)
		assertQuery(t, db, "SELECT toLowCardinality(arrayJoin(['a', NULL, '']))", nil, new("a"), nil, new(""))
		assertQuery(t, db, "SELECT [toLowCardinality('a')]", nil, []string{"a"})
		assertQuery(t, db, "SELECT toNullable(7)", nil, 7)
		assertQuery[*int](t, db, "SELECT NULL", nil, nil)
		assertQuery[[]netip.Addr](t, db, "SELECT []", nil, nil)
		assertQuery(t, db, "SELECT arrayJoin([(toIPv6('192.0.2.0'), 24), (toIPv6('192.0.2.0'), 120), (toIPv6('::'), 0)])", nil,
			prefix("192.0.2.0/24"), prefix("192.0.2.0/24"), prefix("::/0"))
		assertQuery(t, db, "SELECT ['::ffff:192.0.2.0/120', '2001:db8::/32']", nil, []netip.Prefix{prefix("192.0.2.0/24"), prefix("2001:db8::/32")})
		day := time.Date(2026, 9, 6, 0, 0, 0, 0, time.UTC)
		assertQuery(t, db, "SELECT arrayJoin([toDate('2026-09-06'), toDate(0)]) SETTINGS session_timezone = 'America/Santiago'", nil, day, time.Time{})
		assertQuery(t, db, "SELECT [toDate32('2026-09-06')]", nil, []time.Time{day})
		assertQuery(t, db, "SELECT toDateTime64('2026-09-06 09:00:00.000001', 6, 'Asia/Tokyo')", nil, day.Add(time.Microsecond))
		assertQuery(t, db, "SELECT arrayJoin([0.1, inf])", nil, 0.1, math.Inf(1))
		assertQuery(t, db, "SELECT toFloat32(0.1)", nil, float32(0.1))
		assertQuery(t, db, "SELECT count() FROM numbers(3)", nil, 3.0)
		assertQuery(t, db, "SELECT number = 1 FROM numbers(2)", nil, false, true)
		assertQuery(t, db, "SELECT sumSimpleState(toInt128(-5))", nil, int8(-5))
		assertQuery(t, db, "SELECT bitShiftLeft(toUInt128(1), 100)", nil, new(big.Int).Lsh(big.NewInt(1), 100))
		assertQuery(t, db, "SELECT CAST('b', 'Enum8(\\'a\\' = 1, \\'b\\' = 2)')", nil, "b")
		assertQuery(t, db, "SELECT toDecimal64('1.25', 2)", nil, "1.25")
		assertQuery(t, db, "SELECT toUUID('01000000-0000-0000-0000-000000000002')", nil, [16]byte{0: 1, 15: 2})
		assertQuery(t, db, "SELECT toUUID('01000000-0000-0000-0000-000000000002')", nil, "01000000-0000-0000-0000-000000000002")
		assertQuery(t, db, "SELECT map('a', [toIPv6('192.0.2.1')])", nil, map[string][]netip.Addr{"a": {v4}})
		assertQuery(t, db, "SELECT [(3, toIPv6('192.0.2.1'))]", nil, []hop{{3, v4}})
		assertQuery(t, db, "SELECT CAST([(toIPv6('192.0.2.1'), 3)], 'Array(Tuple(addr IPv6, ttl UInt8))')", nil, []hop{{3, v4}})
		assertQuery(t, db, "SELECT [(70000, 1, 1, 9)]", nil, []schema.MPLSLabel{{Label: 70000, Exp: 1, BottomOfStack: 1, TTL: 9}})

		numbers, err := mpat.Collect(t.Context(), store.Query[int](db, "SELECT number FROM numbers(20000)", nil))
		require.NoError(t, err)
		require.Len(t, numbers, 20000)
		assert.IsIncreasing(t, numbers)
	})
}

func TestQueryRefusesWhatDoesNotFit(t *testing.T) {
	type pair struct{ A, B int }
	db := storetest.Open(t)
	assertRefused[uint8](t, db, "SELECT 300 AS n", "column n: 300 does not fit a uint8")
	assertRefused[uint64](t, db, "SELECT -1", "-1 does not fit")
	assertRefused[int64](t, db, "SELECT 9223372036854775808", "does not fit")
	assertRefused[int64](t, db, "SELECT bitShiftLeft(toUInt128(1), 64)", "18446744073709551616 does not fit")
	assertRefused[[]int8](t, db, "SELECT [1, 128]", "128 does not fit")
	assertRefused[float32](t, db, "SELECT 0.1", "does not fit")
	assertRefused[float64](t, db, "SELECT 9007199254740993", "does not fit")
	assertRefused[bool](t, db, "SELECT 2", "does not fit")
	assertRefused[int](t, db, "SELECT 1.5 AS n", "column n is a Float64, which a int cannot hold")
	assertRefused[time.Duration](t, db, "SELECT 1", "cannot hold")
	assertRefused[string](t, db, "SELECT toIPv6('::1')", "cannot hold")
	assertRefused[int](t, db, "SELECT arrayJoin([1, NULL])", "NULL does not fit")
	assertRefused[netip.Addr](t, db, "SELECT 'x'", "unable to parse")
	assertRefused[netip.Prefix](t, db, "SELECT (toIPv6('192.0.2.0'), 40)", "not a prefix")
	assertRefused[time.Time](t, db, "SELECT toDateTime64('2290-01-01', 3)", "after the year 2262")
	assertRefused[int](t, db, "SELECT 1, 2", "has 2 columns")
	assertRefused[pair](t, db, "SELECT 1 AS a", "no column for the field B")
	assertRefused[pair](t, db, "SELECT 1 AS a, 2 AS b, 3 AS c", "no exported field for the column c")
	assertRefused[pair](t, db, "SELECT 1 AS a, 2 AS A", "two columns for the field A")
	assertRefused[int](t, db, "SELECT throwIf(number = 100000, 'late') FROM numbers(200000)", "late")
}

func TestParamsStayValues(t *testing.T) {
	v4, when := netip.MustParseAddr("192.0.2.1"), time.Date(2026, 6, 1, 8, 0, 0, 250_000_000, time.UTC)
	overBothProtocols(t, func(t *testing.T, db *store.Store) {
		for _, text := range []string{"", "' OR 1 --", `\N`, "a\\\t\n\x00é{v:String}?"} {
			assertQuery(t, db, "SELECT {v:String}", store.Params{"v": text}, text)
			assertQuery(t, db, "SELECT {v:Array(String)}", store.Params{"v": []string{text}}, []string{text})
		}
		assertQuery(t, db, "SELECT [{a:IPv6}, toIPv6({a:IPv4}), {none:IPv6}]", store.Params{"a": v4, "none": netip.Addr{}}, []netip.Addr{v4, v4, {}})
		assertQuery(t, db, "SELECT {v:Array(IPv6)}", store.Params{"v": []netip.Addr{v4, {}}}, []netip.Addr{v4, {}})
		assertQuery[[]netip.Addr](t, db, "SELECT {v:Array(IPv6)}", store.Params{"v": []netip.Addr(nil)}, nil)
		assertQuery(t, db, "SELECT {v:String}", store.Params{"v": netip.PrefixFrom(v4, 32)}, "192.0.2.1/32")
		assertQuery(t, db, "SELECT {v:DateTime64(3, 'Asia/Tokyo')}", store.Params{"v": when}, when)
		assertQuery(t, db, "SELECT {v:Array(DateTime('Asia/Tokyo'))}", store.Params{"v": []time.Time{when.Truncate(time.Hour)}}, []time.Time{when.Truncate(time.Hour)})
		assertQuery(t, db, "SELECT {v:Date}", store.Params{"v": when}, when.Truncate(24*time.Hour))
		assertQuery(t, db, "SELECT {v:DateTime}", store.Params{"v": time.Time{}}, time.Time{})
		assertQuery(t, db, "SELECT {v:DateTime}", store.Params{"v": &when}, when.Truncate(time.Second))
		for kind, times := range map[string][]time.Time{
			"DateTime":      {time.Unix(1, 0).UTC(), time.Unix(math.MaxUint32, 0).UTC()},
			"Date":          {time.Date(2149, 6, 6, 0, 0, 0, 0, time.UTC)},
			"Date32":        {time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC)},
			"DateTime64(3)": {time.UnixMilli(-86_400_250).UTC(), time.UnixMilli(250).UTC(), when.AddDate(-120, 0, 0), when.AddDate(200, 0, 0)},
		} {
			assertQuery(t, db, "SELECT {v:Array("+kind+")}", store.Params{"v": times}, times)
			for _, at := range times {
				assertQuery(t, db, "SELECT {v:"+kind+"}", store.Params{"v": at}, at)
			}
		}
		assertQuery(t, db, "SELECT [isIPAddressInRange({a:IPv6}, {p:String}), toString({a:IPv6}) = {a:String}, {a:IPv6} LIKE '192.0.%']",
			store.Params{"a": v4, "p": netip.PrefixFrom(v4, 24)}, []bool{true, true, true})
		assertQuery(t, db, "SELECT isIPAddressInRange(toIPv6('192.0.2.1'), {p:String})", store.Params{"p": netip.PrefixFrom(v4, 24)}, true)
		assertQuery(t, db, "SELECT {v:Array(Nullable(UInt8))}", store.Params{"v": []*int{nil, new(7)}}, []*int{nil, new(7)})
		type name string
		assertQuery(t, db, "SELECT {v:String}", store.Params{"v": name("it's")}, "it's")
		assertQuery(t, db, "SELECT {v:Array(UInt8)}", store.Params{"v": []uint8{0, 255}}, []int{0, 255})
		assertQuery(t, db, "SELECT [{least:Int8}, {most:Int8}, {most:Int16}]", store.Params{"least": -128, "most": 127}, []int{-128, 127, 127})
		for query, value := range map[string]any{
			"SELECT {v:UInt8}": 256, "SELECT {v:Int8}": 128, "SELECT {v:Nullable(Int8)}": -129, "SELECT {v:Array(UInt16)}[2]": []int{1, 65536},
			"SELECT {v:Date} < {v:DateTime}": when.Truncate(time.Hour),
			"SELECT {v:DateTime}":            when.AddDate(100, 0, 0), "SELECT {v:Date}": when.AddDate(-100, 0, 0), "SELECT {v:DateTime64(9)}": when.AddDate(250, 0, 0),
			"SELECT {v:String}": nil, "SELECT {v:Array(String)}": []*string{nil}, "SELECT {v:UInt16}": "65536", "SELECT {v:Int16}": big.NewInt(1 << 15),
			"SELECT {v:DateTime64(3)}": time.UnixMilli(-250),
		} {
			_, err := mpat.Collect(t.Context(), store.Query[int](db, query, store.Params{"v": value}))
			assert.ErrorContains(t, err, "parameter v", query)
		}
		assertQuery[*int](t, db, "SELECT {v:Nullable(UInt8)}", store.Params{"v": nil}, nil)
		assertQuery(t, db, "SELECT number FROM numbers(5) WHERE number IN {v:Array(UInt8)} AND number > {least:Float64}", store.Params{"v": []int{1, 3}, "least": 1.5}, 3)
	})
}
