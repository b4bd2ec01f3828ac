package fie_test

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
	"github.com/mpat-go/mpat/store/storetest"
)

// An internet gives each prefix its origins or its exchange. It is one snapshot of both prefixes and exchanges.
type internet map[string]whereabouts

var smallInternet = internet{
	"4.0.1.0/24": {asns: []uint32{1}}, "4.0.2.0/24": {asns: []uint32{2}}, "4.0.3.0/24": {asns: []uint32{3}}, "2a00:4::/32": {asns: []uint32{4}},
	"4.0.12.0/24": {asns: []uint32{1, 2}}, "4.0.34.0/24": {asns: []uint32{3, 4}},
	"5.0.0.0/8":  {asns: []uint32{99}}, // announces the exchanges' prefixes
	"5.0.1.0/24": {exchange: "North"}, "5.0.1.1/32": {[]uint32{1}, "North"}, "5.0.1.2/32": {[]uint32{2}, "North"}, "5.0.1.7/32": {[]uint32{7}, "North"},
	"5.0.2.0/24": {exchange: "South"}, "5.0.2.3/32": {[]uint32{3}, "South"},
}

var smallInternetAddrs = parseAddrs(strings.Fields(`4.0.1.1 4.0.1.2 4.0.1.3 10.0.0.1 5.0.1.1 5.0.1.9 5.0.1.2 5.0.1.7 4.0.2.1 4.0.2.2 4.0.12.1 4.0.12.2 4.0.2.3
	6.0.0.1 5.0.2.9 5.0.2.8 5.0.2.3 4.0.3.1 4.0.3.2 4.0.34.1 4.0.3.3 fd00::1 2a00:4::1 2a00:4::2 2a00:4::3 4.0.34.2 2a00:5::1`)...)

var firstDay = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

func (n internet) locate(addr netip.Addr, _ fie.Reply) whereabouts {
	for bits := addr.BitLen(); bits > 0; bits-- {
		if w, ok := n[netip.PrefixFrom(addr, bits).Masked().String()]; ok {
			return w
		}
	}
	return whereabouts{}
}

// renumbered is the same internet with other AS numbers.
func (n internet) renumbered(by uint32) internet {
	other := internet{}
	for prefix, w := range n {
		w.asns = slices.Clone(w.asns)
		for i := range w.asns {
			w.asns[i] += by
		}
		other[prefix] = w
	}
	return other
}

// store adds a snapshot to the tables prefixes and exchanges, with routes that must give no origin.
func (n internet) store(t *testing.T, db *store.Store, at time.Time) fie.ASPathOptions {
	t.Helper()
	routes := []ripe.Prefix{
		{ASN: 98, Network: netip.MustParsePrefix("0.0.0.0/0"), Snapshot: at}, {ASN: 97, Network: netip.MustParsePrefix("10.0.0.0/8"), Snapshot: at},
	}
	var exchanges []string
	for text, w := range n {
		prefix := netip.MustParsePrefix(text)
		if w.exchange != "" {
			exchanges = append(exchanges, fmt.Sprintf("SELECT %s, %d, toUInt32(%d), %s, %d",
				sqltext.Addr(prefix.Addr()), prefix.Bits(), append(slices.Clone(w.asns), 0)[0], sqltext.String(w.exchange), at.Unix()))
			continue
		}
		for _, asn := range w.asns {
			routes = append(routes, ripe.Prefix{ASN: asn, Network: prefix, Snapshot: at})
		}
	}
	_, err := mpat.From(mpat.Items(routes...)).Run(t.Context(), ripe.Codec.Sink(db, store.Destination{Table: "prefixes", Policy: store.Append}))
	require.NoError(t, err)
	if _, err := db.Describe(t.Context(), "exchanges"); err != nil {
		storetest.Exec(t, db, schema.Exchanges().DDL("exchanges"))
	}
	storetest.Exec(t, db, "INSERT INTO exchanges (network, prefix_len, asn, name, query_time) SELECT * FROM ("+strings.Join(exchanges, " UNION ALL ")+")")
	return fie.ASPathOptions{Prefixes: "prefixes", Exchanges: "exchanges"}
}

func storeTraces(t *testing.T, db *store.Store, layout schema.Table, table string, replies []fie.Reply) {
	t.Helper()
	_, err := mpat.From(mpat.Items(slices.Clone(replies)...)).Run(t.Context(), fie.ReplyCodec(layout).Sink(db, store.Destination{Table: table, Policy: store.Append}))
	require.NoError(t, err)
}

// traceThrough makes a trace. Each hop is an address, several addresses joined by |, or * for no reply.
func traceThrough(r fie.Reply, hops string) (replies []fie.Reply) {
	for hop := range strings.FieldsSeq(hops) {
		r.TTL++
		for text := range strings.SplitSeq(hop, "|") {
			if text != "*" {
				r.ReplyAddr = netip.MustParseAddr(text)
				replies = append(replies, r)
			}
		}
	}
	return replies
}

func requireASPaths(t *testing.T, db *store.Store, from string, want []asPath) {
	t.Helper()
	rows, got := make([]string, len(want)), storetest.Rows(t, db, "SELECT "+asPathColumns+" FROM "+from)
	for i, p := range want {
		rows[i] = p.String()
	}
	slices.Sort(rows)
	slices.Sort(got)
	require.Equal(t, rows, got)
}

func replacing(table string) store.Destination {
	return store.Destination{Table: table, Policy: store.Replace}
}

func TestEachRuleOfASPaths(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	var (
		replies []fie.Reply
		want    []string
	)
	for i, c := range [][2]string{
		{"4.0.1.1 4.0.1.2 4.0.2.1 4.0.3.1", "[1,2,3] [] [] reached"},
		{"10.0.0.1 * 4.0.1.1 * 10.0.0.2 6.0.0.1 4.0.1.2 4.0.2.1 * 6.0.0.2", "[1,2] [] []"},
		{"4.0.1.1 * 10.0.0.1 4.0.2.1", "[1,0,2] [] []"},
		{"10.0.0.1 6.0.0.1", "[] [] []"},
		// exchanges
		{"4.0.1.1 5.0.1.9 4.0.2.1", "[1,2] ['North'] [2]"},
		{"4.0.1.1 5.0.1.2 4.0.2.1", "[1,2] ['North'] [2]"},
		{"4.0.1.1 5.0.1.1 4.0.2.1", "[1,2] ['North'] [2]"},
		{"4.0.1.1 5.0.1.7 4.0.2.1", "[1,7,2] ['North'] [2]"},
		{"4.0.1.1 5.0.1.2 5.0.1.2 5.0.2.3", "[1,2,3] ['North','South'] [2,3] reached"},
		{"4.0.1.1 5.0.1.9 * 4.0.2.1", "[1,0,2] ['North'] [3]"},
		{"4.0.1.1 5.0.1.9 4.0.1.2 4.0.2.1 5.0.2.9", "[1,2] ['North','South'] [0,0]"},
		// several origins, and several replies
		{"4.0.1.1 4.0.12.1 4.0.34.1 4.0.3.1", "[1,3] [] [] reached"},
		{"4.0.1.1 4.0.34.1 4.0.2.1", "[1,0,2] [] [] reached"},
		{"4.0.1.1|4.0.1.2 10.0.0.1|4.0.2.1|4.0.2.1", "[1,2] [] []"},
		{"4.0.1.1 4.0.1.2|4.0.2.1 2a00:4::1", "[1,0,4] [] []"},
		// loops
		{"4.0.1.1 4.0.2.1 4.0.1.2", "[1,2,1] [] [] loop"},
		{"4.0.1.1 4.0.2.1 4.0.1.1 4.0.2.1 4.0.3.1", "[1,2] [] [] cut"},
		{"10.0.0.1 4.0.1.1 * 4.0.1.1 10.0.0.1 4.0.1.2 4.0.2.1", "[1,2] [] []"},
	} {
		r := fie.Reply{TraceID: uint64(i), Protocol: 1, Source: addr("10.0.0.9"), AgentAddr: addr("2a00:4::9"), Destination: addr("4.0.3.200"), Captured: firstDay}
		replies, want = append(replies, traceThrough(r, c[0])...), append(want, "4 3 "+c[1]+".")
	}
	storeTraces(t, db, schema.Traces(), "traces", replies)
	stats, err := fie.ASPaths(t.Context(), db, "traces", replacing("paths"), smallInternet.store(t, db, firstDay))
	require.NoError(t, err)
	assert.Equal(t, want, storetest.Rows(t, db, `SELECT source_asn, destination_asn, asns, exchanges, concat(toString(exchange_positions),
		if(reached_destination_as, ' reached', ''), if(has_loop, ' loop', ''), if(cut_at_address_loop, ' cut', ''), '.') FROM paths ORDER BY trace_id`))
	assert.Equal(t, map[string]int64{fie.PathsWithoutAS: 1, fie.PathsWithGap: 4, fie.PathsWithLoop: 1, fie.PathsCut: 1}, stats.Counts)
	requireASPaths(t, db, "paths", referenceASPaths(replies, smallInternet.locate))

	stats, err = fie.ASLinks(t.Context(), db, "paths", replacing("links"), fie.ASLinkOptions{})
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{fie.LoopingPathsLeftOut: 1}, stats.Counts)
	assert.Equal(t, []string{"1 2 ['North'] 10", "1 3 [] 1", "1 7 ['North'] 1", "2 3 ['South'] 2", "7 2 [] 1"},
		storetest.Rows(t, db, "SELECT near_asn, far_asn, exchanges, trace_count FROM links ORDER BY near_asn, far_asn"))
	for table, want := range map[string]string{"paths": "AS paths", "links": "AS links"} {
		described, err := db.Describe(t.Context(), table)
		require.NoError(t, err)
		layout, _ := schema.Recognize(described)
		assert.Equal(t, want, layout.Name)
	}

	for message, options := range map[string]fie.ASPathOptions{
		"need a table of prefixes": {}, "both an input and the output": {Prefixes: "paths"}, "making a look-up of `links`": {Prefixes: "prefixes", Exchanges: "links"},
	} {
		_, err = fie.ASPaths(t.Context(), db, "traces", replacing("paths"), options)
		assert.ErrorContains(t, err, message)
	}
	_, err = fie.ASLinks(t.Context(), db, "traces", replacing("links"), fie.ASLinkOptions{})
	assert.ErrorContains(t, err, "AS links are made from AS paths")
	_, err = fie.ASLinks(t.Context(), db, "paths", replacing("links"), fie.ASLinkOptions{Selection: fie.Selection{Measurements: []string{"7"}}})
	assert.EqualError(t, err, "no path in `paths` matches the selection (measurements 7)")
}

var addr = netip.MustParseAddr

func TestASPathsAndLinksMatchTheirReferences(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	servers := storetest.StartCluster(t, 2)
	cluster := store.Options{Cluster: storetest.Cluster}
	db := storetest.Connect(t, servers[0].DSN(), cluster)
	// Each measurement must use its own snapshot: those with the ID 1 are a week later, when every AS has another number.
	const week = 7 * 24 * time.Hour
	later := smallInternet.renumbered(100)
	options := smallInternet.store(t, db, firstDay)
	later.store(t, db, firstDay.Add(week))
	replies := randomTraces(1, 1500, smallInternetAddrs, firstDay)
	for i, r := range replies {
		if r.MeasurementID == "1" {
			replies[i].Captured = r.Captured.Add(week)
		}
	}
	want := referenceASPaths(replies, func(addr netip.Addr, flow fie.Reply) whereabouts {
		return map[bool]internet{false: smallInternet, true: later}[flow.MeasurementID == "1"].locate(addr, flow)
	})
	const odd = "traces `%s` {input}"
	storeTraces(t, db, schema.Traces(), odd, replies)
	selection := fie.Selection{Measurements: []string{"atlas/0", "ark/1"}, From: firstDay.Add(time.Minute)}
	selected := slices.DeleteFunc(slices.Clone(want), func(p asPath) bool {
		return !slices.Contains(selection.Measurements, p.flow.Platform+"/"+p.flow.MeasurementID) || p.first < selection.From.Unix()
	})

	options.ChunkRows = len(replies)/2 + 1
	for _, db := range []*store.Store{db, connectAsOfOld(t, servers[0].URL(), cluster)} {
		stats, err := fie.ASPaths(t.Context(), db, odd, replacing("paths"), options)
		require.NoError(t, err)
		requireASPaths(t, db, "paths", want)
		assert.EqualValues(t, []int{len(replies), len(want)}, []int{int(stats.Read), int(stats.Written)})
		assert.Equal(t, []string{"2"}, storetest.Rows(t, db, "SELECT uniqExact(_shard_num) FROM paths"))

		_, err = fie.ASLinks(t.Context(), db, "paths", replacing("links"), fie.ASLinkOptions{})
		require.NoError(t, err)
		assert.Equal(t, referenceASLinks(want), answerRows(t, db, "links"))
		query, err := fie.ASLinksSQL("paths", selection)
		require.NoError(t, err)
		assert.Equal(t, referenceASLinks(selected), answerRows(t, db, "("+query+")"))
	}
	stats, err := fie.ASLinks(t.Context(), db, "paths", replacing("links"), fie.ASLinkOptions{Selection: selection, ChunkRows: 200})
	require.NoError(t, err)
	assert.EqualValues(t, len(selected), stats.Read)
	assert.Equal(t, referenceASLinks(selected), answerRows(t, db, "links"))

	set, err := lookup.Open(t.Context(), db, lookup.Tables{Prefixes: "prefixes", Exchanges: "exchanges"}, lookup.Options{Study: lookup.Study{Table: odd}})
	require.NoError(t, err)
	table, err := db.Describe(t.Context(), odd)
	require.NoError(t, err)
	query, err := fie.ASPathsSQL(table, set)
	require.NoError(t, err)
	requireASPaths(t, db, "("+query+")", want)
	require.NoError(t, set.Close(t.Context()))
	assert.Empty(t, storetest.Rows(t, db, "SELECT name FROM system.dictionaries"))
}

func TestASPathsOfAnOldTableResume(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server := storetest.Start(t)
	db := storetest.Connect(t, server.URL(), store.Options{})
	smallInternet.store(t, db, firstDay)
	replies := randomTraces(2, 300, smallInternetAddrs, firstDay)
	for i, r := range replies {
		replies[i] = fie.Reply{
			Protocol: 17, Source: r.Source, Destination: r.Destination, DestinationPort: uint16(r.TraceID), TTL: r.TTL, ReplyAddr: r.ReplyAddr, Captured: r.Captured,
		}
	}
	storeTraces(t, db, schema.ResultsLite(), "lite", replies)
	storetest.Exec(t, db, "CREATE TABLE old ENGINE = MergeTree ORDER BY probe_dst_addr AS SELECT * EXCEPT (platform, measurement_id, agent_name, agent_address) FROM lite")

	options := fie.ASPathOptions{Prefixes: "prefixes", ChunkRows: len(replies)/3 + 1, Workers: 1}
	ctx, cancel := context.WithCancel(t.Context())
	var chunks atomic.Int32
	server.Intercept(func(toServer bool, data []byte) bool {
		if toServer && bytes.Contains(data, []byte("-- each flow's replies")) && chunks.Add(1) == 3 {
			cancel()
		}
		return true
	})
	_, err := fie.ASPaths(ctx, db, "old", store.Destination{Table: "paths"}, options)
	require.ErrorIs(t, err, context.Canceled)
	stats, err := fie.ASPaths(t.Context(), db, "old", store.Destination{Table: "paths"}, options)
	require.NoError(t, err)
	assert.EqualValues(t, 2, stats.Counts["chunks resumed from an interrupted run"])
	requireASPaths(t, db, "paths", referenceASPaths(replies, func(addr netip.Addr, flow fie.Reply) whereabouts {
		if w := smallInternet.locate(addr, flow); w.exchange == "" {
			return w
		}
		return whereabouts{asns: []uint32{99}}
	}))
}

func TestASLinksResume(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server := storetest.Start(t)
	db := storetest.Connect(t, server.URL(), store.Options{})
	replies := randomTraces(3, 300, smallInternetAddrs, firstDay)
	storeTraces(t, db, schema.Traces(), "traces", replies)
	_, err := fie.ASPaths(t.Context(), db, "traces", replacing("paths"), smallInternet.store(t, db, firstDay))
	require.NoError(t, err)
	paths := referenceASPaths(replies, smallInternet.locate)

	options := fie.ASLinkOptions{ChunkRows: len(paths)/3 + 1, Workers: 1}
	ctx, cancel := context.WithCancel(t.Context())
	server.Intercept(func(toServer bool, data []byte) bool {
		if toServer && bytes.Contains(data, []byte("% 3 = 2")) {
			cancel()
			return false // or the last pass might finish before the run notices
		}
		return true
	})
	_, err = fie.ASLinks(ctx, db, "paths", store.Destination{Table: "links"}, options)
	require.ErrorIs(t, err, context.Canceled)
	server.Intercept(nil)
	stats, err := fie.ASLinks(t.Context(), db, "paths", store.Destination{Table: "links"}, options)
	require.NoError(t, err)
	assert.EqualValues(t, 2, stats.Counts["chunks resumed from an interrupted run"])
	assert.Equal(t, referenceASLinks(paths), answerRows(t, db, "links"))
}

func TestADailyJobAddsEachASPathOnce(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	var options fie.ASPathOptions
	run := func() (mpat.Stats, error) {
		return fie.ASPaths(t.Context(), db, "traces", store.Destination{Table: "paths", Policy: store.Append}, options)
	}
	// The traces were made in the evening, so the next day's snapshot is nearer to them than the one that they used.
	for day := range 2 {
		midnight, today := firstDay.AddDate(0, 0, day), smallInternet.renumbered(uint32(100*day))
		options = today.store(t, db, midnight)
		replies := traceThrough(fie.Reply{
			Platform: "ark", MeasurementID: fmt.Sprint("cycle-", day), TraceID: uint64(day), Protocol: 1,
			Source: addr("4.0.1.9"), Destination: addr("4.0.3.9"), Captured: midnight.Add(20 * time.Hour),
		}, "4.0.1.1 5.0.1.2 4.0.3.1")
		storeTraces(t, db, schema.Traces(), "traces", replies)
		for _, written := range []int{1, 0} {
			stats, err := run()
			require.NoError(t, err)
			assert.EqualValues(t, written, stats.Written)
		}
	}
	assert.Equal(t, []string{"[1,2,3]", "[101,102,103]"}, storetest.Rows(t, db, "SELECT asns FROM paths ORDER BY first_seen"))
	history, err := db.History(t.Context(), "paths")
	require.NoError(t, err)
	require.Len(t, history, 2)
	assert.Contains(t, history[0].Selection, "`prefixes` at 2026-06-01T00:00:00Z")
	assert.Contains(t, history[1].Selection, "`prefixes` at 2026-06-02T00:00:00Z")

	_, err = db.DropMeasurement(t.Context(), "paths", "cycle-0")
	require.NoError(t, err)
	_, err = run()
	require.NoError(t, err)
	assert.Equal(t, []string{"[101,102,103]", "[101,102,103]"}, storetest.Rows(t, db, "SELECT asns FROM paths"))

	options.Lookup.Keep = true
	_, err = run()
	require.NoError(t, err)
	assert.Equal(t, []string{"[101]"}, storetest.Rows(t, db, "SELECT dictGet('prefixes_origins', 'origins', toIPv6('4.0.1.1'))"), "though no path was missing")

	options.Exchanges = ""
	_, err = run()
	assert.ErrorIs(t, err, store.ErrAmbiguous)
}

func TestASPathsFollowAnIrisStudy(t *testing.T) {
	testenv.Slow(t)
	s := newStudy(t, 1)
	options := smallInternet.store(t, s.db, firstDay)
	const flows = `SELECT measurement_id, agent_name, uniqExact(probe_protocol, probe_src_addr, probe_dst_addr, probe_src_port, probe_dst_port)
		FROM results WHERE probe_protocol IN (1, 17, 58) GROUP BY ALL ORDER BY ALL`
	for range 2 {
		s.addDay()
		_, err := s.fetch()
		require.NoError(t, err)
		_, err = fie.ASPaths(t.Context(), s.db, "results", store.Destination{Table: "paths", Policy: store.Append}, options)
		require.NoError(t, err)
		assert.Equal(t, storetest.Rows(t, s.db, flows), storetest.Rows(t, s.db, "SELECT measurement_id, agent_name, count() FROM paths GROUP BY ALL ORDER BY ALL"))
	}
}
