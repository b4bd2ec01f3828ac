package store_test

import (
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

type everything struct {
	u8     uint8
	u16    uint16
	i64    int64
	f64    float64
	yes    bool
	text   string
	addr   netip.Addr
	time   time.Time
	asns   []uint32
	addrs  []netip.Addr
	labels []schema.MPLSLabel
	rtt    time.Duration
	prefix netip.Prefix
}

func everythingCodec(t *testing.T) store.Codec[everything] {
	layout, err := schema.Parse(`CREATE TABLE everything (u8 UInt8, u16 UInt32, i64 Int64, f64 Float64, yes Bool, text LowCardinality(String),
		addr IPv6, time DateTime, asns Array(UInt32), addrs Array(IPv6), labels Array(Tuple(UInt32, UInt8, UInt8, UInt8)),
		rtt UInt16, network IPv6, bits UInt8) ENGINE = MergeTree ORDER BY u8`)
	require.NoError(t, err)
	return store.NewCodec(layout,
		store.Column("u8", func(e *everything) *uint8 { return &e.u8 }),
		store.Column("u16", func(e *everything) *uint16 { return &e.u16 }),
		store.Column("i64", func(e *everything) *int64 { return &e.i64 }),
		store.Column("f64", func(e *everything) *float64 { return &e.f64 }),
		store.Column("yes", func(e *everything) *bool { return &e.yes }),
		store.Column("text", func(e *everything) *string { return &e.text }),
		store.Column("addr", func(e *everything) *netip.Addr { return &e.addr }),
		store.Column("time", func(e *everything) *time.Time { return &e.time }),
		store.Column("asns", func(e *everything) *[]uint32 { return &e.asns }),
		store.Column("addrs", func(e *everything) *[]netip.Addr { return &e.addrs }),
		store.Column("labels", func(e *everything) *[]schema.MPLSLabel { return &e.labels }),
		store.Duration("rtt", time.Millisecond, func(e *everything) *time.Duration { return &e.rtt }),
		store.Prefix("network", "bits", func(e *everything) *netip.Prefix { return &e.prefix }),
	)
}

func TestEveryKindOfFieldComesBack(t *testing.T) {
	v4, v6 := netip.MustParseAddr("192.0.2.0"), netip.MustParseAddr("2001:db8::")
	rows := []everything{
		{prefix: netip.MustParsePrefix("::/0")},
		{
			1, math.MaxUint16, math.MinInt64, 0.1, true, "a\x00'é\xff", v4, time.Unix(math.MaxUint32, 0).UTC(), []uint32{1, math.MaxUint32}, []netip.Addr{v4, {}, v6},
			[]schema.MPLSLabel{{Label: 1 << 19, Exp: 7, TTL: 255}, {BottomOfStack: 1}}, 65535 * time.Millisecond, netip.PrefixFrom(v4, 24),
		},
		{u8: 2, addr: v6, asns: []uint32{7}, labels: []schema.MPLSLabel{{Label: 3}}, prefix: netip.PrefixFrom(v6, 32)},
	}
	everywhere(t, func(t *testing.T, s setup) {
		db, codec := s.connect(t), everythingCodec(t)
		put := func(rows ...everything) error {
			_, err := mpat.From(mpat.Items(rows...)).Run(t.Context(), codec.Sink(db, store.Destination{Table: "t", Policy: store.Replace}))
			return err
		}
		require.NoError(t, put(rows...))
		got, err := mpat.Collect(t.Context(), codec.Source(db, "t"))
		require.NoError(t, err)
		assert.Equal(t, rows, got)
		assert.Equal(t, []string{"::ffff:192.0.2.0 24 [(524288,7,0,255),(0,0,1,0)]"}, storetest.Rows(t, db, "SELECT addr, bits, labels FROM t WHERE u8 = 1"))

		require.NoError(t, put(everything{rtt: -time.Second}, everything{rtt: 1500 * time.Microsecond}, everything{rtt: time.Hour}))
		assert.Equal(t, []string{"0", "2", "65535"}, storetest.Rows(t, db, "SELECT rtt FROM t ORDER BY rtt"), "rounded and capped")
		require.ErrorContains(t, put(everything{time: time.Unix(-1, 0)}), "outside the range of DateTime")

		storetest.Exec(t, db, "INSERT INTO t (u16) VALUES (65536)")
		_, err = mpat.Collect(t.Context(), codec.Source(db, "t"))
		require.ErrorContains(t, err, "column u16: 65536 does not fit a uint16", "a value that does not fit is not cut")
	})
}

func TestNewCodecPanicsOnAMismatch(t *testing.T) {
	number := store.Column("number", func(i *item) *uint64 { return &i.number })
	addr := store.Column("addr", func(i *item) *netip.Addr { return &i.addr })
	assert.PanicsWithValue(t, "store: no field for column value of the layout items", func() { store.NewCodec(itemLayout, number, addr) })
	assert.PanicsWithValue(t, "store: column value of the layout items: UInt32 cannot hold the field's UInt64", func() {
		store.NewCodec(itemLayout, number, addr, store.Column("value", func(i *item) *uint64 { return &i.number }))
	})
}

func TestASourceStopsWhenItsReaderDoes(t *testing.T) {
	db := storetest.Open(t)
	storetest.Exec(t, db, "CREATE VIEW endless AS SELECT number, toIPv6('::1') AS addr, toUInt32(1) AS value FROM system.numbers")
	for batch, err := range itemCodec.Source(db, "endless").Batches(t.Context()) {
		require.NoError(t, err)
		assert.NotEmpty(t, batch)
		break
	}
	_, err := mpat.Collect(t.Context(), itemCodec.Source(db, "absent"))
	assert.ErrorIs(t, err, store.ErrNoTable)
}

func TestTablesThatMpMade(t *testing.T) {
	testenv.Slow(t)
	db, ctx := storetest.Open(t), t.Context()
	old := schema.FIEs()
	old.Columns = slices.DeleteFunc(old.Columns, func(c schema.Column) bool { return c.Optional })
	old.Columns[2].Type = "UInt32"
	prefixes, lite := schema.RIPEPrefixes(), schema.ResultsLite()
	prefixes.Columns[3].Materialized = "if(isIPv4String(toString(network)), 4, 6)"
	lite.Columns = slices.DeleteFunc(lite.Columns, func(c schema.Column) bool { return c.Addable })
	lite.Columns[9].Materialized = "toIPv6(cutIPv6(probe_dst_addr, 8, 0))"
	storetest.Exec(t, db, old.DDL("fies"), prefixes.DDL("prefixes"), lite.DDL("lite"),
		"INSERT INTO fies (sequence_number, probing_directive_id, ip_version, destination_address) VALUES (41, 7, 6, '8.8.8.8')",
		"INSERT INTO prefixes (network) VALUES ('8.8.8.0')")

	got, err := mpat.Collect(ctx, fie.Codec.Source(db, "fies"))
	require.NoError(t, err)
	assert.Equal(t, []fie.FIE{{SequenceNumber: 41, DirectiveID: 7, Destination: netip.MustParseAddr("8.8.8.8")}}, got)

	add := func() error {
		_, err := mpat.From(mpat.Items(fie.FIE{DirectiveID: math.MaxUint64, AgentName: "x"})).Run(ctx, fie.Codec.Sink(db, store.Destination{Table: "fies", Policy: store.Append}))
		return err
	}
	require.ErrorContains(t, add(), "ALTER TABLE `fies` MODIFY COLUMN `probing_directive_id` UInt64")
	require.NoError(t, db.Widen(ctx, "fies", schema.FIEs()))
	require.NoError(t, add())
	assert.Equal(t, []string{"41 7 ", "42 18446744073709551615 x"}, storetest.Rows(t, db, "SELECT sequence_number, probing_directive_id, agent_name FROM fies ORDER BY 1"))
	widened, err := db.Describe(ctx, "fies")
	require.NoError(t, err)
	widened.PartitionBy = schema.FIEs().PartitionBy // a table keeps its keys
	require.NoError(t, schema.CheckEquivalent(schema.FIEs(), widened))

	require.NoError(t, db.Widen(ctx, "prefixes", schema.RIPEPrefixes()))
	assert.Equal(t, []string{"4"}, storetest.Rows(t, db, "SELECT ip_version FROM prefixes"))

	described, err := db.Describe(ctx, "lite")
	require.NoError(t, err)
	assert.NoError(t, schema.CheckSubset(schema.ResultsLite(), described), "it holds every stored value")
}

func TestADateTime64KeepsItsFraction(t *testing.T) {
	testenv.Slow(t)
	db, ctx := storetest.Open(t), t.Context()
	layout := func(kind string) schema.Table {
		return schema.Table{Name: "times", Engine: "MergeTree", OrderBy: []string{"t"}, Columns: []schema.Column{{Name: "t", Type: kind}, {Name: "addr", Type: "IPv6", Materialized: "'::'"}}}
	}
	codec := func(kind string) store.Codec[time.Time] {
		return store.NewCodec(layout(kind), store.Column("t", func(t *time.Time) *time.Time { return t }))
	}
	times := []time.Time{time.Date(1960, 1, 1, 0, 0, 0, 250_000_000, time.UTC), {}, time.Date(2026, 6, 1, 8, 0, 0, 123_456_789, time.UTC)}
	for kind, tick := range map[string]time.Duration{"DateTime64(3)": time.Millisecond, "DateTime64(9, 'Asia/Tokyo')": 1} {
		_, err := mpat.From(mpat.Items(times...)).Run(ctx, codec(kind).Sink(db, store.Destination{Table: "t", Policy: store.Replace}))
		require.NoError(t, err)
		// A layout of whole seconds keeps the fraction too, in a table that has room for it.
		_, err = mpat.From(mpat.Items(times[2])).Run(ctx, codec("DateTime").Sink(db, store.Destination{Table: "t", Policy: store.Append}))
		require.NoError(t, err)
		got, err := mpat.Collect(ctx, codec("DateTime").Source(db, "t"))
		require.NoError(t, err)
		assert.ElementsMatch(t, []time.Time{times[0], times[1], times[2].Truncate(tick), times[2].Truncate(tick)}, got)
	}
	_, err := db.Derive(ctx, store.Destination{Table: "out"}, store.Derivation{
		Layout: layout("DateTime"), Inputs: []string{"t"}, Key: "addr", Query: func(s store.Slice) string { return "SELECT t FROM t WHERE " + s.Where },
	})
	require.ErrorContains(t, err, "fraction of a second")
}
