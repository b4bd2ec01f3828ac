package fie_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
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

var updateGolden = flag.Bool("update", false, "rewrite the golden files")

// loadReplies writes the replies in several inserts, so that the table has several data parts.
func loadReplies(t *testing.T, db *store.Store, table string, replies []reply) {
	t.Helper()
	for part := range slices.Chunk(replies, len(replies)/3+1) {
		_, err := mpat.From(mpat.Items(part...)).Run(t.Context(), replyCodec.Sink(db, store.Destination{Table: table, Policy: store.Append}))
		require.NoError(t, err)
	}
}

// requireComputed computes FIEs and compares them with the reference's.
func requireComputed(t *testing.T, db *store.Store, input string, replies []reply, options fie.Options) mpat.Stats {
	t.Helper()
	began := time.Now().Truncate(time.Second)
	stats, err := fie.Compute(t.Context(), db, input, store.Destination{Table: "fies", Policy: store.Replace}, options)
	require.NoError(t, err)
	got, err := mpat.Collect(t.Context(), fie.Codec.Source(db, "fies"))
	require.NoError(t, err)

	want, byNullity, byCardinality := reference(replies, options)
	require.Equal(t, []int64{byNullity, byCardinality}, []int64{stats.Counts[fie.HopsLeftOutByNullity], stats.Counts[fie.HopsLeftOutByCardinality]})
	difference, numbers := map[fie.FIE]int{}, map[uint64]bool{}
	require.NotEmpty(t, want)
	for _, f := range want {
		difference[f]--
	}
	for _, f := range got {
		require.WithinRange(t, f.Produced, began, time.Now())
		numbers[f.SequenceNumber] = true
		f.SequenceNumber, f.Produced = 0, time.Time{}
		difference[f]++
	}
	for f, n := range difference {
		require.Zero(t, n, "surplus of %+v", f)
	}
	require.Len(t, numbers, len(want), "distinct sequence numbers")
	require.EqualValues(t, len(want), stats.Written)
	require.EqualValues(t, len(replies), stats.Read)
	return stats
}

func TestComputeMatchesTheReferenceForEveryPolicyPair(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	require.Len(t, policyPairs(), 10)
	for i, options := range policyPairs() {
		t.Run(fmt.Sprint(options.Cardinality, "/", options.Nullity), func(t *testing.T) {
			table, replies := fmt.Sprint("results", i), randomReplies(uint64(i), 4000)
			loadReplies(t, db, table, replies)
			options.ChunkPrefixes = []int{0, 1, 3}[i%3]
			options.RTTResolution = []time.Duration{0, 0, time.Millisecond, 1500}[i%4]
			stats := requireComputed(t, db, table, replies, options)

			tcp := len(slices.DeleteFunc(replies, func(r reply) bool { return r.protocol != 6 }))
			assert.EqualValues(t, tcp, stats.Counts["replies left out for their protocol"])
			assert.Equal(t, []string{"4 1", "6 0"}, storetest.Rows(t, db,
				"SELECT DISTINCT ip_version, toString(destination_address) LIKE '%.%' FROM fies ORDER BY 1"))
		})
	}
}

func TestComputeReadsAnyTableWithTheLiteColumns(t *testing.T) {
	testenv.Slow(t)
	server := storetest.Start(t)
	db, replies := storetest.Connect(t, server.URL(), store.Options{}), randomReplies(7, 3000)
	loadReplies(t, db, "lite", replies)
	const stored = `capture_timestamp DateTime, probe_protocol UInt8, probe_src_addr IPv6, probe_dst_addr IPv6,
		probe_src_port UInt16, probe_dst_port UInt16, probe_ttl UInt8, reply_src_addr IPv6, rtt UInt16`
	for name, definition := range map[string]string{
		"made by mp": "(" + stored + `, probe_dst_prefix IPv6 MATERIALIZED toIPv6(cutIPv6(probe_dst_addr, 8, 0)))
			ENGINE = MergeTree ORDER BY (probe_dst_prefix, probe_src_addr)`,
		"unsorted; `odd` name?": "(" + stored + ") ENGINE = MergeTree PARTITION BY probe_ttl % 3 ORDER BY tuple()",
		"unrelated prefix":      "(" + stored + ", probe_dst_prefix IPv6 MATERIALIZED reply_src_addr) ENGINE = MergeTree ORDER BY probe_dst_prefix",
		"in memory":             "(" + stored + ") ENGINE = Memory",
		"wider": `(capture_timestamp DateTime64(3, 'Asia/Tokyo'), probe_protocol UInt16, probe_src_addr IPv6, probe_dst_addr IPv6,
			probe_src_port UInt32, probe_dst_port Int32, probe_ttl UInt16, reply_src_addr IPv6, rtt UInt64) ENGINE = Log`,
	} {
		t.Run(name, func(t *testing.T) {
			storetest.Exec(t, db, "CREATE TABLE "+schema.Quote(name)+definition, "INSERT INTO "+schema.Quote(name)+" SELECT * EXCEPT (agent_name, platform, measurement_id, agent_address) FROM lite ORDER BY rand()")
			requireComputed(t, db, name, replies, fie.Options{Cardinality: fie.All, Nullity: fie.Any, ChunkPrefixes: 4})
		})
	}
	storetest.Exec(t, db, "CREATE VIEW view AS SELECT * FROM lite")
	requireComputed(t, db, "view", replies, fie.Options{ChunkPrefixes: 4})
}

func TestComputeOnAClusterMatchesTheReference(t *testing.T) {
	testenv.Slow(t)
	servers, replies := storetest.StartCluster(t, 2), randomReplies(8, 4000)
	db := storetest.Connect(t, servers[0].DSN(), store.Options{Cluster: storetest.Cluster})
	loadReplies(t, db, "sharded", replies)
	loadReplies(t, storetest.Connect(t, servers[0].DSN(), store.Options{}), "plain", replies)
	for _, input := range []string{"sharded", "plain"} {
		requireComputed(t, db, input, replies, fie.Options{Cardinality: fie.All, Nullity: fie.Any, ChunkPrefixes: 3})
		assert.Equal(t, []string{"2 1"}, storetest.Rows(t, db, `SELECT uniqExactArray(shards), max(length(shards)) FROM (
			SELECT groupUniqArray(_shard_num) AS shards FROM fies GROUP BY cutIPv6(destination_address, 8, 1))`),
			"both shards have rows, and each prefix is on one")
	}
}

func TestComputeKeepsTracesApart(t *testing.T) {
	db := storetest.Open(t)
	storetest.Exec(t, db, schema.Traces().DDL("traces"), `INSERT INTO traces
		(trace_id, agent_name, probe_protocol, probe_dst_addr, probe_ttl, reply_src_addr, rtt, capture_timestamp) VALUES
		(0, 'a', 6, '9.9.9.9', 1, '1.0.0.1', 70000, 100), (0, 'a', 6, '9.9.9.9', 2, '1.0.0.2', 4294967295, 100),
		(1, 'a', 6, '9.9.9.9', 1, '2.0.0.1', 1, 100), (1, 'a', 6, '9.9.9.9', 2, '2.0.0.2', 2, 100),
		(2, 'b', 47, '9.9.9.9', 1, '3.0.0.1', 1, 100)`)
	stats, err := fie.Compute(t.Context(), db, "traces", store.Destination{Table: "fies"}, fie.Options{})
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"replies left out for their protocol": 1, fie.HopsLeftOutByNullity: 2}, stats.Counts)
	assert.Equal(t, []string{"a ::ffff:1.0.0.1 ::ffff:1.0.0.2 7000000 4294967295 93 0", "a ::ffff:2.0.0.1 ::ffff:2.0.0.2 100 200 100 100"},
		storetest.Rows(t, db, `SELECT agent_name, near_reply_address, far_reply_address, near_rtt_us, far_rtt_us,
			toUInt32(near_sent_timestamp), toUInt32(far_sent_timestamp) FROM fies ORDER BY 2`))
}

func TestComputeAppendsAboveTheHighestNumber(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	loadReplies(t, db, "results", randomReplies(9, 2000))
	dest := store.Destination{Table: "fies", Policy: store.Append}
	first, err := fie.Compute(t.Context(), db, "results", dest, fie.Options{ChunkPrefixes: 2})
	require.NoError(t, err)
	highest := storetest.Rows(t, db, "SELECT max(sequence_number) FROM fies")[0]
	_, err = fie.Compute(t.Context(), db, "results", dest, fie.Options{Nullity: fie.Any})
	require.ErrorIs(t, err, store.ErrAmbiguous, "another method would repeat most FIEs")
	earlier := randomReplies(9, 2000)
	for i := range earlier {
		earlier[i].captured = earlier[i].captured.Add(-24 * time.Hour)
	}
	loadReplies(t, db, "more", earlier)
	second, err := fie.Compute(t.Context(), db, "more", dest, fie.Options{Nullity: fie.Any})
	require.NoError(t, err)
	assert.Equal(t, []string{fmt.Sprint(first.Written+second.Written, second.Written)},
		storetest.Rows(t, db, "SELECT uniqExact(sequence_number), countIf(sequence_number > "+highest+") FROM fies"))

	history, err := db.History(t.Context(), "fies")
	require.NoError(t, err)
	require.Len(t, history, 2)
	assert.Equal(t, store.Provenance{Source: "table `more`", Method: "FIEs with cardinality one_to_one, nullity any, RTT resolution 100µs"}, history[1].Provenance)
	assert.EqualValues(t, second.Written, history[1].Rows)
}

func TestComputeRefusesBeforeAnythingChanges(t *testing.T) {
	db := storetest.Open(t)
	storetest.Exec(t, db, schema.ResultsLite().DDL("results"), "CREATE TABLE other ENGINE = Memory AS SELECT * REPLACE (toFloat32(rtt) AS rtt) FROM results")
	for want, c := range map[string]struct {
		input, output string
		options       fie.Options
	}{
		"contradicts the cardinality many_to_one": {"results", "out", fie.Options{Cardinality: fie.ManyToOne, Nullity: fie.FarNone}},
		"fie.Nullity(9) is not one of":            {"results", "out", fie.Options{Nullity: 9}},
		"chunk size -1 is negative":               {"results", "out", fie.Options{ChunkPrefixes: -1}},
		"resolution 1m0s is not between":          {"results", "out", fie.Options{RTTResolution: time.Minute}},
		"both an input and the output":            {"results", "results", fie.Options{}},
		"`absent` in database":                    {"absent", "out", fie.Options{}},
		"column rtt is Float32, not UInt16":       {"other", "out", fie.Options{}},
	} {
		_, err := fie.Compute(t.Context(), db, c.input, store.Destination{Table: c.output, Policy: store.Replace}, c.options)
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, []string{"other", "results"}, storetest.Rows(t, db, "SELECT name FROM system.tables WHERE database = currentDatabase() ORDER BY 1"))

	stats, err := fie.Compute(t.Context(), db, "results", store.Destination{Table: "out"}, fie.Options{})
	require.NoError(t, err, "an empty input")
	assert.Zero(t, stats.Written)
	assert.Equal(t, []string{"0"}, storetest.Rows(t, db, "SELECT count() FROM out"))
}

func TestSQLOnRealIrisRows(t *testing.T) {
	testenv.Slow(t)
	sample, err := os.Open(testenv.Shared(t, "data/iris/results-20220717.csv"))
	require.NoError(t, err)
	defer sample.Close()
	db := storetest.Connect(t, storetest.Start(t).URL(), store.Options{})
	storetest.Exec(t, db, schema.Results().DDL("results"))
	require.NoError(t, db.Conn().InsertFormat(t.Context(), "CSVWithNames", "INSERT INTO results", sample))
	for _, options := range policyPairs() {
		query, err := fie.SQL(schema.Results(), options)
		require.NoError(t, err)
		want := map[fie.Nullity]int{fie.BothSome: 1515, fie.FarNone: 1241, fie.Any: 2756}[options.Nullity]
		assert.Len(t, storetest.Rows(t, db, query), want, "%+v", options)
	}
}

func TestSQLMatchesItsGoldenFiles(t *testing.T) {
	for _, options := range []fie.Options{{}, {Cardinality: fie.All, Nullity: fie.Any}} {
		query, err := fie.SQL(schema.ResultsLite(), options)
		require.NoError(t, err)
		path := filepath.Join("testdata", fmt.Sprint(options.Cardinality, ".", options.Nullity, ".sql"))
		if *updateGolden {
			require.NoError(t, os.WriteFile(path, []byte(query+"\n"), 0o644))
		}
		golden, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(golden), query+"\n")
	}
}
