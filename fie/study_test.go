package fie_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var studyBegins = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

// A study is a fake Iris with a measurement a day, and the tables "results" and "fies".
// All its agents probe the same flows from the same source addresses.
type study struct {
	t      *testing.T
	db     *store.Store
	fake   *iristest.Server
	client *iris.Client
	days   []uuid.UUID
	rows   map[origin][]reply
}

type origin struct{ measurement, agent string }

// The first two share a host name, and the second's id is no UUID.
var studyAgents = []iristest.Agent{
	{ID: "00000000-0000-0000-0000-000000000001", Hostname: "twin", PublicIPv4: netip.MustParseAddr("8.0.0.1"), PublicIPv6: netip.MustParseAddr("2600::1")},
	{ID: "it's free-text", Hostname: "twin"},
	{Hostname: "single", PublicIPv4: netip.MustParseAddr("8.0.0.3")},
}

var studyAgentNames = []string{"twin/00000000-0000-0000-0000-000000000001", "twin/it's free-text", "single"}

func newStudy(t *testing.T, shards int) *study {
	t.Parallel()
	servers, options := storetest.StartCluster(t, shards), store.Options{}
	if shards > 1 {
		options.Cluster = storetest.Cluster
	}
	s := &study{t: t, db: storetest.Connect(t, servers[0].URL(), options), rows: map[origin][]reply{}}
	var err error
	s.fake, err = iristest.Start(t.Context(), servers[0].URL(), iristest.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.fake.Close()) })
	s.client, err = iris.NewClient(s.fake.Account(iristest.Ordinary))
	require.NoError(t, err)
	return s
}

func (s *study) data(id uuid.UUID, agent int, seed uint64) iristest.Data {
	replies := randomReplies(seed, 600)
	s.rows[origin{id.String(), studyAgentNames[agent]}] = replies
	results := make([]iris.Result, len(replies))
	for i, r := range replies {
		results[i] = iris.Result{
			Protocol: r.protocol, Source: r.src, Destination: r.dst, SourcePort: r.srcPort, DestinationPort: r.dstPort,
			TTL: r.ttl, ReplyAddr: r.from, Captured: r.captured, RTT: time.Duration(r.rtt) * fie.DefaultRTTResolution,
		}
	}
	return iristest.Rows(mpat.Items(results...))
}

func (s *study) addDay() {
	day, id, agents := len(s.days), uuid.New(), slices.Clone(studyAgents)
	for i := range agents {
		agents[i].Data = s.data(id, i, uint64(10*day+i))
	}
	_, err := s.fake.Add(s.t.Context(), iristest.Measurement{UUID: id, Created: studyBegins.AddDate(0, 0, day), Agents: agents})
	require.NoError(s.t, err)
	s.days = append(s.days, id)
}

func (s *study) fetch() (mpat.Stats, error) {
	all := iris.ByQuery(iris.Query{}.Between(studyBegins, studyBegins.AddDate(1, 0, 0)))
	return s.client.Fetch(s.t.Context(), s.db, all, store.Destination{Table: "results", Policy: store.Append}, iris.FetchOptions{})
}

func (s *study) compute(policy store.Policy, options fie.Options) (mpat.Stats, error) {
	return fie.Compute(s.t.Context(), s.db, "results", store.Destination{Table: "fies", Policy: policy}, options)
}

// daily runs the job, and requires both tables to be exact and the given number of agents' tables to be read.
func (s *study) daily(tables int) (fetched mpat.Stats) {
	s.t.Helper()
	fetched, err := s.fetch()
	require.NoError(s.t, err)
	computed, err := s.compute(store.Append, fie.Options{})
	require.NoError(s.t, err)
	require.EqualValues(s.t, 600*tables, fetched.Read)
	require.EqualValues(s.t, 600*tables, computed.Read)
	require.EqualValues(s.t, len(s.rows)-tables, fetched.Counts[store.SkippedPieces])
	require.EqualValues(s.t, 600*(len(s.rows)-tables), computed.Counts[store.SkippedRows])
	require.Equal(s.t, []string{fmt.Sprint(600 * len(s.rows))}, storetest.Rows(s.t, s.db, "SELECT count() FROM results"))
	s.requireFIEs(fie.Options{})
	return fetched
}

// requireFIEs compares the table with the reference's FIEs of each agent in each measurement, computed apart.
func (s *study) requireFIEs(options fie.Options) {
	s.t.Helper()
	surplus, numbers := map[fie.FIE]int{}, map[uint64]bool{}
	for from, replies := range s.rows {
		want, _, _ := reference(replies, options)
		for _, f := range want {
			f.Platform, f.MeasurementID, f.AgentName = schema.Iris, from.measurement, from.agent
			surplus[f]--
		}
	}
	got, err := mpat.Collect(s.t.Context(), fie.Codec.Source(s.db, "fies"))
	require.NoError(s.t, err)
	require.NotEmpty(s.t, got)
	for _, f := range got {
		numbers[f.SequenceNumber] = true
		f.SequenceNumber, f.Produced = 0, time.Time{}
		surplus[f]++
	}
	for f, n := range surplus {
		if n != 0 {
			s.t.Fatalf("a surplus of %d of %+v", n, f)
		}
	}
	require.Len(s.t, numbers, len(got), "distinct sequence numbers")
}

func TestMeasurementsInOneTableStayApartUnderEveryPolicyPair(t *testing.T) {
	testenv.Slow(t)
	for _, shards := range []int{1, 2} {
		t.Run(fmt.Sprint(shards, " shards"), func(t *testing.T) {
			s := newStudy(t, shards)
			s.addDay()
			s.addDay()
			_, err := s.fetch()
			require.NoError(t, err)
			for _, options := range policyPairs() {
				_, err := s.compute(store.Replace, options)
				require.NoError(t, err)
				s.requireFIEs(options)
			}
			// A view has no record of its pieces, so its own columns must keep the flows apart.
			storetest.Exec(t, s.db, "CREATE VIEW all AS SELECT * FROM results")
			for range 2 {
				_, err = fie.Compute(t.Context(), s.db, "all", store.Destination{Table: "fromview", Policy: store.Append}, fie.Options{})
				require.NoError(t, err)
			}
			storetest.Exec(t, s.db, "EXCHANGE TABLES fies AND fromview")
			s.requireFIEs(fie.Options{})
		})
	}
}

func TestADailyJobKeepsBothTablesExact(t *testing.T) {
	testenv.Slow(t)
	for _, shards := range []int{1, 2} {
		t.Run(fmt.Sprint(shards, " shards"), func(t *testing.T) {
			s, ctx := newStudy(t, shards), t.Context()
			s.addDay()
			s.daily(3)
			s.daily(0)

			s.addDay()
			require.NoError(t, s.fake.SetData(ctx, s.days[0], 1, s.data(s.days[0], 1, 99)), "as many rows as before")
			stats := s.daily(4)
			assert.EqualValues(t, 1, stats.Counts[store.ReplacedPieces])
			assert.EqualValues(t, 600, stats.Counts[store.ReplacedRows])
			s.daily(0)

			measurements, err := s.db.Measurements(ctx, "results")
			require.NoError(t, err)
			require.Len(t, measurements, 2)
			var agents []string
			for _, a := range measurements[0].Agents {
				agents = append(agents, fmt.Sprint(a.Name, a.Addrs, a.Rows))
			}
			assert.Equal(t, []string{"single[8.0.0.3] 600", studyAgentNames[0] + "[8.0.0.1 2600::1] 600", studyAgentNames[1] + "[] 600"}, agents)
			assert.Equal(t, []string{"0"}, storetest.Rows(t, s.db,
				"SELECT count() FROM results WHERE agent_address != '::' AND (probe_src_addr < '100::') != (agent_address < '100::')"), "in the probe's family")

			for _, table := range []string{"results", "fies"} {
				_, err := s.db.DropMeasurement(ctx, table, s.days[0].String())
				require.NoError(t, err)
				assert.Equal(t, []string{s.days[1].String()}, storetest.Rows(t, s.db, "SELECT DISTINCT measurement_id FROM "+table))
				_, err = s.db.DropMeasurement(ctx, table, s.days[0].String())
				require.ErrorIs(t, err, store.ErrNoMeasurement)
			}
			s.daily(3)

			// Replies that are dropped and fetched again must not get their FIEs a second time.
			_, err = s.db.DropMeasurement(ctx, "results", "iris/"+s.days[1].String())
			require.NoError(t, err)
			_, err = s.fetch()
			require.NoError(t, err)
			s.daily(0)
			history, err := s.db.History(ctx, "fies")
			require.NoError(t, err)
			assert.Len(t, history, 4, "a run with nothing new leaves no record")
		})
	}
}

func TestChangesByAnotherProgramAreNeverDoubled(t *testing.T) {
	testenv.Slow(t)
	s, ctx := newStudy(t, 1), t.Context()
	s.addDay()
	s.addDay()
	s.daily(6)
	first := s.days[0].String()

	storetest.Exec(t, s.db, "OPTIMIZE TABLE results FINAL", "OPTIMIZE TABLE fies FINAL", "RENAME TABLE fies TO away", "RENAME TABLE away TO fies")
	s.daily(0)

	// The same number of rows, with other values.
	storetest.Exec(t, s.db, "ALTER TABLE results UPDATE rtt = 7 WHERE probe_ttl = 2 AND measurement_id = '"+first+"' SETTINGS mutations_sync = 1")
	_, err := s.compute(store.Append, fie.Options{})
	require.ErrorIs(t, err, store.ErrAmbiguous)
	require.ErrorContains(t, err, "policy replace")
	s.requireFIEs(fie.Options{})
	for from, replies := range s.rows {
		for i := range replies {
			if from.measurement == first && replies[i].ttl == 2 {
				replies[i].rtt = 7
			}
		}
	}
	_, err = s.compute(store.Replace, fie.Options{})
	require.NoError(t, err)
	s.addDay()
	s.daily(3)

	storetest.Exec(t, s.db, "DELETE FROM fies WHERE near_probe_ttl = 1 AND measurement_id = '"+first+"'")
	_, err = s.compute(store.Append, fie.Options{})
	require.ErrorContains(t, err, "--drop --measurement "+first)
	_, err = s.db.DropMeasurement(ctx, "fies", first)
	require.NoError(t, err)
	_, err = s.compute(store.Append, fie.Options{})
	require.NoError(t, err)
	s.requireFIEs(fie.Options{})

	storetest.Exec(t, s.db, "TRUNCATE TABLE results", "TRUNCATE TABLE fies")
	for agent := range studyAgents {
		s.data(s.days[0], agent, uint64(agent)) // Iris has the rows as they were
	}
	s.daily(9)

	// Rows that a user's program has copied keep their identity columns, but have no record of their pieces.
	_, err = mpat.From(iris.LiteCodec.Source(s.db, "results")).Run(ctx, iris.LiteCodec.Sink(s.db, store.Destination{Table: "copy"}))
	require.NoError(t, err)
	_, err = fie.Compute(ctx, s.db, "copy", store.Destination{Table: "fies", Policy: store.Append}, fie.Options{})
	require.ErrorIs(t, err, store.ErrAmbiguous)
	storetest.Exec(t, s.db, "EXCHANGE TABLES results AND copy")
	_, err = s.fetch()
	require.ErrorIs(t, err, store.ErrAmbiguous)
}

func TestAnAppendUnderAnotherSourceFilterIsRefused(t *testing.T) {
	testenv.Slow(t)
	s := newStudy(t, 1)
	id := uuid.New()
	_, err := s.fake.Add(t.Context(), iristest.Measurement{UUID: id, Created: studyBegins, Tags: []string{"zeph"}, Agents: []iristest.Agent{{Data: s.data(id, 0, 1)}}})
	require.NoError(t, err)
	dest := store.Destination{Table: "results", Policy: store.Append}
	for range 2 {
		_, err = s.client.Fetch(t.Context(), s.db, iris.ByDay(iris.Day{Date: studyBegins}), dest, iris.FetchOptions{})
		require.NoError(t, err)
	}
	_, err = s.fetch()
	require.ErrorIs(t, err, store.ErrAmbiguous)
	require.ErrorContains(t, err, "only IPv4 sources")

	// FIEs computed from filtered rows must not count as the FIEs of all the rows.
	_, err = s.compute(store.Append, fie.Options{})
	require.NoError(t, err)
	_, err = s.client.Fetch(t.Context(), s.db, iris.ByMeasurement(id), store.Destination{Table: "results", Policy: store.Replace}, iris.FetchOptions{})
	require.NoError(t, err)
	_, err = s.compute(store.Append, fie.Options{})
	require.ErrorContains(t, err, "--drop --measurement "+id.String())
}

func TestAnAnalysisOfRebuiltFIEsIsNotAppendedTwice(t *testing.T) {
	testenv.Slow(t)
	s := newStudy(t, 1)
	links := func() error {
		_, err := fie.Links("fies", nil, fie.AnalysisOptions{}).Run(t.Context(), s.db, store.Destination{Table: "links", Policy: store.Append})
		return err
	}
	rebuild := func() {
		_, err := s.compute(store.Replace, fie.Options{})
		require.NoError(t, err)
	}
	s.addDay()
	s.daily(3)
	require.NoError(t, links())
	s.addDay()
	s.daily(3)
	rebuild()
	require.ErrorIs(t, links(), store.ErrAmbiguous)
	_, err := s.db.DropMeasurement(t.Context(), "results", s.days[0].String())
	require.NoError(t, err)
	rebuild()
	require.NoError(t, links(), "the second day alone repeats nothing")
}

func TestTheFIEsOfEachTraceAreComputedOnce(t *testing.T) {
	testenv.Slow(t)
	for _, shards := range []int{1, 2} {
		t.Run(fmt.Sprint(shards, " shards"), func(t *testing.T) {
			s, ctx, codec := newStudy(t, shards), t.Context(), fie.ReplyCodec(schema.Traces())
			file := func(from, to int) store.Input[fie.Reply] {
				var replies []fie.Reply
				for n := from; n < to; n++ {
					for ttl := range uint8(3) {
						replies = append(replies, fie.Reply{
							Platform: schema.Atlas, MeasurementID: fmt.Sprint(5000 + n%2), AgentName: "probe", TraceID: uint64(n - from), Protocol: 1,
							Destination: netip.AddrFrom4([4]byte{9, 9, byte(n % 7), 9}), TTL: ttl, ReplyAddr: netip.AddrFrom4([4]byte{1, 1, 1, ttl}),
							Captured: studyBegins.Add(time.Duration(n) * time.Second),
						})
					}
				}
				return store.Input[fie.Reply]{Rows: mpat.Items(replies...)}
			}
			daily := func(policy store.Policy, repeated, total int, inputs ...store.Input[fie.Reply]) {
				t.Helper()
				loaded, err := codec.Load(ctx, s.db, store.Destination{Table: "results", Policy: policy}, inputs...)
				require.NoError(t, err)
				require.EqualValues(t, repeated, loaded.Counts[store.SkippedTraces])
				require.EqualValues(t, loaded.Read-3*int64(repeated), loaded.Written)
				_, err = s.compute(store.Append, fie.Options{})
				require.NoError(t, err)
				require.Equal(t, []string{fmt.Sprint(2*total, total)}, storetest.Rows(t, s.db, "SELECT count(), uniqExact(near_received_timestamp) FROM fies"))
			}
			daily(store.Append, 10, 30, file(0, 20), file(10, 30))
			daily(store.Append, 30, 30, file(0, 30))
			daily(store.Append, 5, 50, file(25, 50))

			_, err := s.db.DropMeasurement(ctx, "fies", "5001")
			require.NoError(t, err)
			daily(store.Append, 0, 60, file(50, 60))
			_, err = s.db.DropMeasurement(ctx, "results", "5000")
			require.NoError(t, err)
			daily(store.Append, 15, 60, file(0, 30))
			daily(store.Replace, 0, 70, file(60, 70))

			// These traces were loaded into a new table, from a file that also holds others. Only
			// comparing the FIEs can show that some of them are repeats.
			_, err = codec.Load(ctx, s.db, store.Destination{Table: "results", Policy: store.Replace}, file(65, 80))
			require.NoError(t, err)
			_, err = s.compute(store.Append, fie.Options{})
			require.ErrorIs(t, err, store.ErrAmbiguous)

			// After this update no FIE equals an old one, and yet all would be repeats.
			if shards == 1 {
				_, err = s.compute(store.Replace, fie.Options{})
				require.NoError(t, err)
				storetest.Exec(t, s.db, "ALTER TABLE results UPDATE capture_timestamp = capture_timestamp + 3600 WHERE true SETTINGS mutations_sync = 1")
				_, err = s.compute(store.Append, fie.Options{})
				require.ErrorContains(t, err, "before it was changed")
			}
		})
	}
}

func TestRepliesWithoutAMeasurementAreNotMergedSilently(t *testing.T) {
	testenv.Slow(t)
	db, notes := storetest.Open(t), ""
	ctx := mpat.WithProgress(t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) { notes += p.Note }})
	loadReplies(t, db, "results", randomReplies(1, 500))
	stats, err := fie.Compute(ctx, db, "results", store.Destination{Table: "fies"}, fie.Options{})
	require.NoError(t, err)
	assert.EqualValues(t, 500, stats.Counts["replies without a measurement_id"])
	assert.Contains(t, notes, "have replies over an hour apart")
}
