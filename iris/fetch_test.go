package iris_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// awkwardRows returns rows with few distinct values in each key column, so that chunk borders
// fall in every column and between equal keys. Each row has its own Captured time.
func awkwardRows(seed uint64, n int) []iris.Result {
	random := rand.New(rand.NewPCG(seed, 0))
	addr := func(texts ...string) netip.Addr { return netip.MustParseAddr(texts[random.IntN(len(texts))]) }
	rows := make([]iris.Result, n)
	for i := range rows {
		rows[i] = iris.Result{
			Captured: june.Add(time.Duration(i) * time.Second), Protocol: []uint8{0, 17, 255}[random.IntN(3)],
			Source:      addr("10.0.0.2", "ff00::1"),
			Destination: addr("::1", "0.0.0.0", "1.0.0.255", "1.0.1.0", "255.255.255.255", "ff::2", "100::1", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"),
			SourcePort:  uint16(random.IntN(2) * 65535), DestinationPort: uint16(random.IntN(2) * 256), TTL: uint8(random.IntN(2) * 255),
			ReplyAddr: addr("192.0.2.1", "2001:db8::1"), RTT: time.Duration(random.IntN(65536)) * 100 * time.Microsecond,
			QuotedTTL: 1, ReplyProtocol: 2, ICMPType: 3, ICMPCode: 4, ReplyTTL: 5, ReplySize: 600, Round: 7,
		}
		for range random.IntN(3) {
			rows[i].MPLSLabels = append(rows[i].MPLSLabels, schema.MPLSLabel{Label: random.Uint32N(1 << 20), Exp: 1, BottomOfStack: 2, TTL: 3})
		}
	}
	return rows
}

func sortKey(r iris.Result) []byte {
	return fmt.Appendf(nil, "%02x%x%x%04x%04x%02x", r.Protocol, r.Source.As16(), r.Destination.As16(), r.SourcePort, r.DestinationPort, r.TTL)
}

func collect(t *testing.T, source mpat.Source[iris.Result]) []iris.Result {
	rows, err := mpat.Collect(t.Context(), source)
	require.NoError(t, err)
	slices.SortFunc(rows, func(a, b iris.Result) int { return a.Captured.Compare(b.Captured) })
	for i, r := range rows {
		require.Equal(t, "iris agent-0 36", fmt.Sprint(r.Platform, " ", r.AgentName, " ", len(r.MeasurementID)))
		rows[i].Platform, rows[i].AgentName, rows[i].MeasurementID = "", "", ""
	}
	return rows
}

func TestBothLayoutsThroughBothProtocols(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	id := r.add(iristest.Measurement{Agents: []iristest.Agent{
		{Data: iristest.Generated{Prefixes: 100}}, {Data: iristest.Generated{Prefixes: 100, IPv6: true}},
	}})
	for _, dsn := range []string{r.engine.URL(), r.engine.DSN()} {
		r.db = storetest.Connect(t, dsn, store.Options{})
		for full, layout := range map[bool]schema.Table{false: schema.ResultsLite(), true: schema.Results()} {
			r.fetchExactly(iris.ByMeasurement(id), iris.FetchOptions{Full: full, ChunkRows: 4000}, r.tables(id)...)
			table, err := r.db.Describe(t.Context(), "out")
			require.NoError(t, err)
			require.NoError(t, schema.CheckEquivalent(layout, table))
			assert.Equal(t, "0", r.count("out WHERE probe_dst_prefix != toIPv6(cutIPv6(probe_dst_addr, 8, 1))"), "the prefix is the /24 or /64")
		}
	}
	assert.Len(t, r.requests(containing("/services")), 1, "credentials are reused")
	assert.Empty(t, r.requests(containing("SETTINGS")))
	assert.Empty(t, r.requests(containing("OFFSET")))
}

func TestTypedRows(t *testing.T) {
	testenv.Slow(t)
	// The server's zone must not shift a time.
	r := newRig(t, iristest.Options{Settings: map[string]string{"session_timezone": "Asia/Tokyo"}})
	full := awkwardRows(1, 9000)
	lite := slices.Clone(full)
	for i, row := range lite {
		lite[i] = iris.Result{
			Captured: row.Captured, Protocol: row.Protocol, Source: row.Source, Destination: row.Destination,
			SourcePort: row.SourcePort, DestinationPort: row.DestinationPort, TTL: row.TTL, ReplyAddr: row.ReplyAddr, RTT: row.RTT,
		}
	}
	selection, table := r.addOne(iristest.Rows(mpat.Items(full...)))
	assert.Equal(t, []string{"1780272000 1 2 3 4 5 600 7"}, storetest.Rows(t, r.Store(), "SELECT min(toUInt32(capture_timestamp)),"+
		" quoted_ttl, reply_protocol, reply_icmp_type, reply_icmp_code, reply_ttl, reply_size, round FROM "+table+" GROUP BY ALL"))

	r.spoil(3, chunk, iristest.Fault{Ending: iristest.CleanCut, After: -1})
	assert.Equal(t, full, collect(t, r.client.Results(selection, iris.FetchOptions{Full: true})))
	assert.Equal(t, lite, collect(t, r.client.Results(selection, iris.FetchOptions{ChunkRows: 1000})))
	inOrder, err := mpat.Collect(t.Context(), r.client.Results(selection, iris.FetchOptions{ChunkRows: 3000}))
	require.NoError(t, err)
	assert.True(t, slices.IsSortedFunc(inOrder, func(a, b iris.Result) int { return bytes.Compare(sortKey(a), sortKey(b)) }))
	r.fetchExactly(selection, iris.FetchOptions{Full: true}, table)
	assert.Equal(t, full, collect(t, iris.Codec.Source(r.db, "out")))
	assert.Equal(t, lite, collect(t, iris.LiteCodec.Source(r.db, "out")))

	for _, err := range r.client.Results(selection, iris.FetchOptions{ChunkRows: 100, Workers: 2}).Batches(t.Context()) {
		require.NoError(t, err)
		break
	}
	assert.Less(t, len(r.requests(chunk)), 28, "break ends the download")
	_, err = mpat.Collect(t.Context(), r.client.Results(iris.Selection{}, iris.FetchOptions{}))
	require.Error(t, err)
}

func TestRangesCoverEveryRowOnce(t *testing.T) {
	testenv.Slow(t)
	// The second settings profile makes the engine behave as much like ClickHouse 22.8 as it
	// can.
	for name, settings := range map[string]map[string]string{"new": nil, "old": {"compatibility": "22.8", "enable_analyzer": "0"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, iristest.Options{Settings: settings})
			for seed, c := range []struct{ rows, chunkSize int }{{1, 1}, {2, 1}, {40, 1}, {1200, 37}, {1200, 600}, {1201, 600}} {
				rows := awkwardRows(uint64(seed), c.rows)
				selection, _ := r.addOne(iristest.Rows(mpat.Items(rows...)))
				assert.Equal(t, rows, collect(t, r.client.Results(selection, iris.FetchOptions{Full: true, ChunkRows: c.chunkSize})))
			}
		})
	}
}

func TestEqualKeysStayInOneRange(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	// With one row per chunk, a planning query covers 10,000 rows. Here 11,000 rows share each
	// key.
	rows := awkwardRows(1, 3)
	selection, table := r.addOne(iristest.Rows(mpat.Items(slices.Repeat(rows, 11_000)...)))
	r.fetchExactly(selection, iris.FetchOptions{ChunkRows: 1}, table)
	assert.Len(t, r.requests(chunk), 3)
	assert.Len(t, r.requests(containing("probe_ttl, rowNumberInAllBlocks")), 4)

	storetest.Exec(t, r.Store(), "INSERT INTO "+table+" SELECT t.* FROM "+table+" AS t, numbers(3) AS n")
	_, err := r.fetch(selection, iris.FetchOptions{ChunkRows: 1})
	require.ErrorContains(t, err, "over 100000 chunks")
}

func TestRangesAreEvenAndUseTheIndex(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{Settings: map[string]string{"max_threads": "4"}})
	selection, table := r.addOne(iristest.Generated{Prefixes: 2000})
	_, v6 := r.addOne(iristest.Generated{Prefixes: 2000, IPv6: true})
	storetest.Exec(t, r.Store(), "INSERT INTO "+table+" SELECT * FROM "+v6)
	stats := r.fetchExactly(selection, iris.FetchOptions{ChunkRows: 40_000}, table)

	chunks := r.requests(chunk)
	require.Len(t, chunks, int(stats.Written/40_000+1))
	uneven := 0
	for _, request := range chunks {
		query := strings.TrimSuffix(request.SQL, " FORMAT Native")
		if rows, _ := strconv.Atoi(storetest.Rows(t, r.Store(), "SELECT count() FROM ("+query+")")[0]); rows < 39_800 || rows > 40_200 {
			uneven++
		}
		read, err := strconv.Atoi(storetest.Rows(t, r.Store(), "SELECT sum(rows) FROM (EXPLAIN ESTIMATE "+query+")")[0])
		require.NoError(t, err)
		assert.Less(t, read, 40_000+7*8192, "a range reads its own rows, and the granules at its ends")
	}
	assert.Equal(t, 1, uneven, "only the last")
}

func TestResume(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	selection, table := r.addOne(iristest.Generated{Prefixes: 50})
	options := iris.FetchOptions{ChunkRows: 1000, Workers: 1}
	for _, c := range []struct {
		meanwhile string
		resumed   int64
	}{
		{"OPTIMIZE TABLE %s FINAL", 2},
		{"INSERT INTO %s SELECT * FROM %[1]s ORDER BY probe_dst_addr DESC LIMIT 1", 0},
		{"ALTER TABLE %s UPDATE rtt = 1 WHERE probe_ttl = 3 SETTINGS mutations_sync = 1", 0},
		{"OPTIMIZE TABLE %s FINAL", 2},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		r.before(3, chunk, cancel)
		_, err := r.client.Fetch(ctx, r.db, selection, store.Destination{Table: "out", Policy: store.Replace}, options)
		require.ErrorIs(t, err, context.Canceled)

		storetest.Exec(t, r.Store(), fmt.Sprintf(c.meanwhile, table))
		r.logIn(iristest.Ordinary)
		before := len(r.requests(chunk))
		stats := r.fetchExactly(selection, options, table)
		assert.Equal(t, c.resumed, stats.Counts["chunks resumed from an interrupted run"], c.meanwhile)
		assert.Len(t, r.requests(chunk)[before:], 5-int(c.resumed))
	}
}

func TestSourceThatChanges(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	selection, table := r.addOne(iristest.Generated{Prefixes: 30})
	options := iris.FetchOptions{ChunkRows: 1000, Workers: 1}
	r.fetchExactly(selection, options, table)
	rows := r.count("out")
	grow := "INSERT INTO " + table + " SELECT * FROM " + table + " WHERE probe_ttl = 2"
	for _, c := range []struct {
		when   func(iristest.Request) bool
		change string
	}{
		{containing("rowNumberInAllBlocks"), grow},
		{chunk, grow},
		{chunk, "DELETE FROM " + table + " WHERE probe_ttl = 3"},
		{containing("rowNumberInAllBlocks"), "INSERT INTO " + table + " SELECT * FROM " + table},
	} {
		r.before(1, c.when, func() { storetest.Exec(t, r.Store(), c.change) })
		stats, err := r.fetch(selection, options)
		require.ErrorIs(t, err, iris.ErrSourceChanged)
		assert.ErrorContains(t, err, table)
		assert.Zero(t, stats.Counts["retried requests"])
		assert.Equal(t, rows, r.count("out"))
	}
	r.fetchExactly(selection, options, table)
}

func TestRefusedDestinationCostsNoRequest(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	selection, table := r.addOne(iristest.Generated{Prefixes: 1})
	r.fetchExactly(selection, iris.FetchOptions{}, table)
	before := len(r.Requests())
	_, err := r.client.Fetch(t.Context(), r.db, selection, store.Destination{Table: "out"}, iris.FetchOptions{})
	require.ErrorIs(t, err, store.ErrNotEmpty)
	assert.Len(t, r.Requests(), before)
}
