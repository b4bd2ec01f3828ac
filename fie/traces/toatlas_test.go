package traces_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
	"github.com/mpat-go/mpat/store/storetest"
)

const firstUUID, secondUUID = "6f1d0000-0000-4000-8000-000000000001", "6f1d0000-0000-4000-8000-000000000002"

var studyDay = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

func ExampleToAtlas() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	check(local.Install(ctx, os.Stderr))
	db, err := local.Open(ctx, dir, store.Options{})
	check(err)
	defer db.Close()
	_, err = traces.Load(ctx, db, []string{"testdata/example.json"}, store.Destination{Table: "traces"}, traces.Options{})
	check(err)

	results, err := mpat.Collect(ctx, traces.ToAtlas(db, "traces", traces.ExportOptions{}))
	check(err)
	for _, hop := range results[0].Hops {
		fmt.Println("probe", results[0].ProbeID, "hop", hop.TTL, "answered:", hop.Replies[0].From.IsValid())
	}
	// Output:
	// probe 7 hop 1 answered: true
	// probe 7 hop 2 answered: false
	// probe 7 hop 3 answered: true
}

// irisStudy makes up the replies of two measurements by two agents that share a source
// address. They probe the same flows, of both families, with gaps and several replies a
// hop. Pairs of flows differ in one port and in nothing else, not even in their replies.
func irisStudy() (study []fie.Reply) {
	random := rand.New(rand.NewPCG(7, 7))
	for i := range 4 * 12 {
		agent, target := i%2, byte(i/4)
		flow := fie.Reply{
			Platform: schema.Iris, MeasurementID: []string{firstUUID, secondUUID}[i/2%2], AgentName: fmt.Sprint("iris-", agent), Round: 1,
			AgentAddr: netip.AddrFrom4([4]byte{34, 1, 2, byte(agent + 1)}), Source: netip.MustParseAddr("10.0.4.2"),
			Destination: netip.AddrFrom4([4]byte{8, 8, target / 2, target}), Protocol: 1, ReplyProtocol: 1, ICMPType: 11,
		}
		if target%3 == 0 {
			flow.AgentAddr, flow.Source = netip.MustParseAddr(fmt.Sprint("2600:1900::", agent+1)), netip.MustParseAddr("fd00::2")
			flow.Destination, flow.Protocol, flow.ReplyProtocol, flow.ICMPType = netip.MustParseAddr(fmt.Sprint("2620:fe::", target+1)), 58, 58, 3
		}
		ports := [][2]uint16{{24000, 0}, {24001, 0}}
		if target%2 == 0 {
			flow.Protocol, ports = 17, [][2]uint16{{24000, 33434}, {24001, 33434}, {24000, 33435}}
		}
		for ttl := 2; ttl < 10; ttl++ {
			for range []int{0, 1, 1, 1, 2, 3}[random.IntN(6)] {
				r, router := flow, flow.Destination.AsSlice()
				router[1], router[2] = byte(100+ttl), byte(random.IntN(2))
				r.ReplyAddr, _ = netip.AddrFromSlice(router)
				r.TTL, r.ReplyTTL, r.ReplySize, r.QuotedTTL = uint8(ttl), uint8(255-ttl), 56, uint8(random.IntN(3))
				r.RTT = time.Duration(random.IntN(65536)) * 100 * time.Microsecond
				r.Captured = studyDay.Add(time.Duration(i/2%2*86400+random.IntN(3000)) * time.Second)
				if random.IntN(4) == 0 {
					r.MPLSLabels = []schema.MPLSLabel{{Label: 1<<20 - 1, Exp: 7, TTL: 1}, {Label: 16, BottomOfStack: 1, TTL: 255}}
				}
				for _, pair := range ports {
					r.SourcePort, r.DestinationPort = pair[0], pair[1]
					study = append(study, r)
				}
			}
		}
	}
	random.Shuffle(len(study), func(i, j int) { study[i], study[j] = study[j], study[i] })
	return study
}

func storeReplies(t *testing.T, db *store.Store, table string, layout schema.Table, rows ...fie.Reply) {
	t.Helper()
	_, err := mpat.From(mpat.Items(rows...)).Run(t.Context(), fie.ReplyCodec(layout).Sink(db, store.Destination{Table: table, Policy: store.Replace}))
	require.NoError(t, err)
}

// exportAndLoad returns the name of a table that is loaded from the export of another.
func exportAndLoad(t *testing.T, db *store.Store, table string) string {
	t.Helper()
	dir := t.TempDir()
	_, err := traces.Export(t.Context(), db, table, dir, traces.ExportOptions{})
	require.NoError(t, err)
	_, err = traces.Load(t.Context(), db, []string{traces.ExportPath(table, dir)}, store.Destination{Table: table + "_back"}, traces.Options{})
	require.NoError(t, err)
	return table + "_back"
}

// fiesOf lists the given columns of a table's FIEs.
func fiesOf(t *testing.T, db *store.Store, table, columns string, options fie.Options) []string {
	t.Helper()
	_, err := fie.Compute(t.Context(), db, table, store.Destination{Table: "fies", Policy: store.Replace}, options)
	require.NoError(t, err)
	rows := storetest.Rows(t, db, "SELECT "+columns+" FROM fies")
	require.NotEmpty(t, rows)
	slices.Sort(rows)
	return rows
}

const (
	hopColumns = "ip_version, protocol, destination_address, near_probe_ttl, near_reply_address, near_rtt_us, far_probe_ttl, far_reply_address, far_rtt_us"
	allColumns = "* EXCEPT (sequence_number, production_timestamp)"
)

var everyFIE = fie.Options{Cardinality: fie.All, Nullity: fie.Any}

func TestAnExportOfIrisResultsGivesTheSameFIEs(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	storeReplies(t, db, "results", schema.Results(), irisStudy()...)
	storeReplies(t, db, "lite", schema.ResultsLite(), irisStudy()...)
	back := exportAndLoad(t, db, "results")
	for _, options := range []fie.Options{{}, everyFIE, {Cardinality: fie.ManyToOne}, {Cardinality: fie.OneToMany, Nullity: fie.FarNone}} {
		assert.Equal(t, fiesOf(t, db, "results", "agent_name, "+hopColumns, options), fiesOf(t, db, back, "agent_name, "+hopColumns, options), "%+v", options)
	}
	assert.Equal(t, fiesOf(t, db, "lite", "agent_name, "+hopColumns, everyFIE), fiesOf(t, db, exportAndLoad(t, db, "lite"), "agent_name, "+hopColumns, everyFIE))

	surviving := `SELECT agent_name, agent_address, probe_protocol, probe_dst_addr, probe_ttl, reply_src_addr, rtt, quoted_ttl, reply_protocol,
		reply_icmp_type, reply_icmp_code, reply_ttl, reply_size, reply_mpls_labels, if(probe_protocol = 17, 0, probe_src_port) FROM `
	assert.ElementsMatch(t, storetest.Rows(t, db, surviving+"results"), storetest.Rows(t, db, surviving+back))
	assert.Equal(t, []string{"2 0"}, storetest.Rows(t, db, "SELECT uniqExact(measurement_id), countIf(probe_src_addr != agent_address) FROM "+back))
}

func TestResultsNameTheirMeasurementAndAgent(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	reply := func(ttl uint8, change func(*fie.Reply)) fie.Reply {
		r := fie.Reply{
			Platform: schema.Iris, MeasurementID: "6f1d", AgentName: "iris-us-east4", AgentAddr: netip.MustParseAddr("34.1.2.3"),
			Protocol: 17, Source: netip.MustParseAddr("10.0.4.2"), Destination: netip.MustParseAddr("8.8.8.8"), SourcePort: 24000, TTL: ttl,
			ReplyAddr: netip.AddrFrom4([4]byte{62, 0, 0, ttl}), Captured: studyDay.Add(-time.Duration(ttl) * time.Second), RTT: 1500 * time.Microsecond,
			ReplyProtocol: 1, ICMPType: 11, QuotedTTL: 1,
		}
		change(&r)
		return r
	}
	storeReplies(t, db, "results", schema.Results(),
		reply(0, func(*fie.Reply) {}),
		reply(2, func(*fie.Reply) {}),
		reply(3, func(r *fie.Reply) { r.ReplyAddr = netip.Addr{} }),
		reply(4, func(r *fie.Reply) { r.ICMPType, r.ICMPCode = 3, 13 }),
		reply(5, func(r *fie.Reply) { r.ICMPType, r.ICMPCode = 3, 10 }),
		reply(255, func(r *fie.Reply) { r.ICMPType, r.ICMPCode, r.ReplyAddr = 3, 3, r.Destination }))
	dir := t.TempDir()
	stats, err := traces.Export(t.Context(), db, "results", dir, traces.ExportOptions{})
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"replies left out for having no TTL, sender or destination": 2}, stats.Counts)
	assert.Equal(t, [2]int64{6, 1}, [2]int64{stats.Read, stats.Written})

	lines, err := mpat.Collect(t.Context(), ark.LineFiles(filepath.Join(dir, "results.json.gz")))
	require.NoError(t, err)
	require.Len(t, lines, 1)
	silent := func(ttl int) string { return fmt.Sprintf(`{"hop":%d,"result":[{"x":"*"}]},`, ttl) }
	// Users keep msm_id, so it must never change: it is 10^14 + SHA-256("iris/6f1d")[:8] mod 9*10^14.
	assert.Equal(t, `{"fw":5020,"prb_id":"iris-us-east4","msm_id":324626678729158,"type":"traceroute","proto":"UDP","src_addr":"10.0.4.2","dst_addr":"8.8.8.8","af":4,`+
		`"timestamp":1780271745,"endtime":1780271998,"msm_name":"iris/6f1d","paris_id":24000,"from":"34.1.2.3","result":[`+
		`{"hop":2,"result":[{"from":"62.0.0.2","rtt":1.5}]},`+silent(3)+`{"hop":4,"result":[{"from":"62.0.0.4","rtt":1.5,"err":"A"}]},`+
		`{"hop":5,"result":[{"from":"62.0.0.5","rtt":1.5,"err":10}]},`+silent(6)+silent(7)+silent(8)+silent(9)+silent(10)+
		`{"hop":255,"result":[{"from":"8.8.8.8","rtt":1.5}]}]}`, string(lines[0].JSON()))
}

func TestAtlasAndArkKeepTheirIdentity(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	t.Run("every row of Atlas's comes back", func(t *testing.T) {
		_, err := traces.Load(t.Context(), db, []string{testenv.Shared(t, "data/atlas-api/msm-23449934.txt.gz")}, store.Destination{Table: "atlas"}, traces.Options{})
		require.NoError(t, err)
		back := exportAndLoad(t, db, "atlas")
		const digest = "SELECT count(), uniqExact(trace_id), sum(cityHash64(* EXCEPT trace_id)) FROM "
		assert.Equal(t, storetest.Rows(t, db, digest+"atlas"), storetest.Rows(t, db, digest+back))
		assert.Equal(t, fiesOf(t, db, "atlas", allColumns, everyFIE), fiesOf(t, db, back, allColumns, everyFIE))
	})
	t.Run("a cycle, a date and a fake address come back", func(t *testing.T) {
		own := fie.Reply{
			Platform: schema.Ark, MeasurementID: "7146", AgentName: "ams-nl", AgentAddr: netip.MustParseAddr("192.42.115.98"), Source: netip.MustParseAddr("192.42.115.98"),
			Protocol: 6, Destination: netip.MustParseAddr("8.8.8.8"), TTL: 1, ReplyAddr: netip.MustParseAddr("8.8.8.8"), ReplyProtocol: 6, Captured: studyDay, Round: 1,
		}
		fake := own
		fake.TraceID, fake.MeasurementID, fake.AgentName, fake.AgentAddr, fake.Source = 5_000_000, "20260531", "san-us", netip.Addr{}, netip.MustParseAddr("145.100.0.1")
		storeReplies(t, db, "ark", schema.Traces(), own, fake)
		const rows = "SELECT * EXCEPT trace_id FROM "
		assert.ElementsMatch(t, storetest.Rows(t, db, rows+"ark"), storetest.Rows(t, db, rows+exportAndLoad(t, db, "ark")))
	})
}

func TestTablesWithoutIdentityAreExported(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	one := slices.DeleteFunc(irisStudy(), func(r fie.Reply) bool { return r.MeasurementID != firstUUID || r.AgentName != "iris-0" })
	tcp := one[0]
	tcp.Protocol = 6 // gives no FIE in a table of results
	storeReplies(t, db, "new", schema.Results(), append(one, tcp)...)
	const lite = "capture_timestamp, probe_protocol, probe_src_addr, probe_dst_addr, probe_src_port, probe_dst_port, probe_ttl, reply_src_addr, rtt"
	storetest.Exec(t, db,
		`CREATE TABLE mp (capture_timestamp DateTime, probe_protocol UInt8, probe_src_addr IPv6, probe_dst_addr IPv6, probe_src_port UInt16,
			probe_dst_port UInt16, probe_ttl UInt8, reply_src_addr IPv6, rtt UInt16, probe_dst_prefix IPv6 MATERIALIZED toIPv6(cutIPv6(probe_dst_addr, 8, 0)))
			ENGINE = MergeTree ORDER BY (probe_dst_prefix, probe_src_addr, probe_protocol, probe_dst_addr, probe_src_port, probe_dst_port, probe_ttl)`,
		"INSERT INTO mp SELECT "+lite+" FROM new",
		"CREATE TABLE unsorted ENGINE = MergeTree ORDER BY rtt AS SELECT "+lite+", reply_src_addr AS probe_dst_prefix FROM new",
		"CREATE TABLE old_traces ENGINE = MergeTree ORDER BY trace_id AS SELECT "+lite+", toUInt64(rtt % 2) AS trace_id, 'ams-nl' AS agent_name FROM new")
	for _, table := range []string{"mp", "unsorted", "old_traces"} {
		assert.Equal(t, fiesOf(t, db, table, "source_address, "+hopColumns, everyFIE), fiesOf(t, db, exportAndLoad(t, db, table), "source_address, "+hopColumns, everyFIE), table)
	}

	dir, public := t.TempDir(), netip.MustParseAddr("34.9.9.9")
	stats, err := traces.Export(t.Context(), db, "mp", dir, traces.ExportOptions{PublicAddrs: map[netip.Addr]netip.Addr{netip.MustParseAddr("10.0.4.2"): public}})
	require.NoError(t, err)
	results, err := mpat.Collect(t.Context(), atlas.Files(traces.ExportPath("mp", dir)))
	require.NoError(t, err)
	var unknown int64
	for _, r := range results {
		assert.Equal(t, "unknown/table mp", r.MeasurementName)
		assert.Equal(t, r.Source.String(), r.ProbeName)
		if r.Family == 4 {
			assert.Equal(t, public, r.From)
		} else if assert.False(t, r.From.IsValid(), "a private address is no public one") {
			unknown++
		}
	}
	assert.Equal(t, map[string]int64{`results with an empty "from", as the agent's public address is unknown`: unknown, "results of an unknown protocol": 1, mpat.RepliesWithoutMeasurement: stats.Read}, stats.Counts)
}

func TestMeasurementsWithoutIdentityDoNotMergeUnasked(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db, study := storetest.Open(t), irisStudy()
	for i := range study {
		study[i].MeasurementID = ""
	}
	storeReplies(t, db, "old", schema.ResultsLite(), study...)
	export := func(options traces.ExportOptions) (int, error) {
		results, err := mpat.Collect(t.Context(), traces.ToAtlas(db, "old", options))
		return len(results), err
	}
	_, err := export(traces.ExportOptions{})
	require.ErrorIs(t, err, fie.ErrSeveralMeasurements)
	for _, options := range []traces.ExportOptions{{MergeMeasurements: true}, {Where: fmt.Sprint("capture_timestamp < ", studyDay.Unix()+86400)}} {
		results, err := export(options)
		require.NoError(t, err)
		assert.Equal(t, 2*(6*2+6*3), results)
	}

	later := study[0]
	later.Captured = later.Captured.Add(2 * time.Hour)
	storeReplies(t, db, "old", schema.ResultsLite(), study[0], later)
	stats, err := traces.Export(t.Context(), db, "old", t.TempDir(), traces.ExportOptions{})
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{mpat.RepliesWithoutMeasurement: 2}, stats.Counts)
}

func TestAShardedTableGivesTheSameFile(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	head := storetest.StartCluster(t, 2)[0]
	var written [][]byte
	for _, db := range []*store.Store{
		storetest.Connect(t, head.DSN(), store.Options{Cluster: storetest.Cluster}),
		storetest.Connect(t, head.URL(), store.Options{Database: "plain"}),
	} {
		storeReplies(t, db, "results", schema.Results(), irisStudy()...)
		dir := t.TempDir()
		stats, err := traces.Export(t.Context(), db, "results", dir, traces.ExportOptions{})
		require.NoError(t, err)
		assert.EqualValues(t, 4*(6*2+6*3), stats.Written)
		content, err := os.ReadFile(traces.ExportPath("results", dir))
		require.NoError(t, err)
		written = append(written, content)
	}
	assert.Equal(t, written[0], written[1])
}

func TestARerunLeavesTheFolderRight(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	const table, file = "../.day *1", "%2E.%2F.day%20%2A1.json.gz"
	dir, bins := filepath.Join(t.TempDir(), "new", "atlas"), t.TempDir()
	names := func() (names []string) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names
	}
	export := func(where string) (int64, error) {
		stats, err := traces.Export(t.Context(), db, table, dir, traces.ExportOptions{Where: where})
		return stats.Written, err
	}
	binned := func() int64 {
		stats, err := ark.Bin(t.Context(), dir, bins, ark.BinOptions{})
		require.NoError(t, err)
		assert.Zero(t, stats.Counts["malformed lines"])
		return stats.Written
	}
	_, err := export("")
	require.ErrorIs(t, err, store.ErrNoTable)
	storetest.Exec(t, db, "CREATE TABLE "+schema.Quote(table)+" (n UInt8) ENGINE = Memory")
	_, err = export("")
	require.ErrorContains(t, err, "holds no replies")
	assert.NoDirExists(t, dir)

	storeReplies(t, db, table, schema.Results(), irisStudy()...)
	first, err := export("measurement_id = '" + firstUUID + "' -- of two")
	require.NoError(t, err)
	assert.Equal(t, first, binned())

	mapped, err := export("probe_dst_addr BETWEEN '0.0.0.0' AND '255.255.255.255'")
	require.NoError(t, err)
	require.NotZero(t, mapped)
	plain, err := export("isIPAddressInRange(toString(probe_dst_addr), '0.0.0.0/0')")
	require.NoError(t, err)
	assert.Equal(t, mapped, plain)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "."+file+".KILLED2345.tmp"), nil, 0o600))
	both, err := export("")
	require.NoError(t, err)
	assert.Equal(t, 2*first, both)
	assert.Equal(t, first, binned(), "the first measurement's lines are the same as before")
	assert.Equal(t, []string{file}, names())

	before, err := os.ReadFile(filepath.Join(dir, file))
	require.NoError(t, err)
	storeReplies(t, db, table, schema.Results(), append(irisStudy(), slices.Repeat(irisStudy()[:1], 30_000)...)...)
	_, err = export("")
	require.ErrorIs(t, err, mpat.ErrLargeGroup)
	assert.True(t, strings.Contains(err.Error(), irisStudy()[0].Destination.String()), err)
	after, err := os.ReadFile(filepath.Join(dir, file))
	require.NoError(t, err)
	assert.Equal(t, before, after)
	assert.Equal(t, []string{file}, names())
}
