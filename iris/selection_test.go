package iris_test

import (
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestFourModesForBothKindsOfAccount(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	var ids []uuid.UUID
	for i, created := range []time.Duration{-time.Microsecond, 0, 24*time.Hour - time.Microsecond, 24 * time.Hour} {
		ids = append(ids, r.add(iristest.Measurement{
			Created: june.Add(created), Tags: []string{"scheduled", "zeph-gcp-daily.json"},
			Agents: iristest.Agents(1+i%2, iristest.Generated{Seed: i, Prefixes: 3}),
		}))
	}
	hitlist := r.add(iristest.Measurement{
		Created: june.Add(4 * time.Hour), Tags: []string{"ipv6-hitlist.json"}, Agents: iristest.Agents(1, iristest.Generated{Prefixes: 3, IPv6: true}),
	})
	day := iris.Query{}.Between(june, june.Add(24*time.Hour-time.Microsecond))
	for _, role := range []iristest.Role{iristest.Ordinary, iristest.Superuser} {
		r.logIn(role)
		r.fetchExactly(iris.ByTable(r.tables(ids[1])[1]), iris.FetchOptions{}, r.tables(ids[1])[1])
		r.fetchExactly(iris.ByMeasurement(ids[3]), iris.FetchOptions{}, r.tables(ids[3])...)
		r.fetchExactly(iris.ByQuery(day.Tagged(regexp.MustCompile("zeph"))), iris.FetchOptions{}, slices.Concat(r.tables(ids[1]), r.tables(ids[2]))...)
		r.fetchExactly(iris.ByDay(iris.Day{Date: june, Index: 1}), iris.FetchOptions{}, r.tables(ids[2])...)
	}
	r.fetchExactly(iris.ByDay(iris.Day{Date: time.Date(2026, 6, 1, 0, 30, 0, 0, time.FixedZone("", 7200))}), iris.FetchOptions{}, r.tables(ids[1])...)
	r.fetchExactly(iris.ByDay(iris.Day{Date: june, Kind: iris.IPv6}), iris.FetchOptions{}, r.tables(hitlist)...)

	rows := r.count("out")
	for _, selection := range []iris.Selection{
		iris.ByDay(iris.Day{Date: june, Index: 2}), iris.ByDay(iris.Day{Date: june, State: iris.Ongoing}),
		iris.ByQuery(day.Tagged(regexp.MustCompile("nothing"))), iris.ByMeasurement(uuid.New()), iris.ByTable("absent"),
		iris.ByMeasurement(r.add(iristest.Measurement{Agents: inStates(iris.Created)})),
	} {
		_, err := r.fetch(selection, iris.FetchOptions{})
		require.ErrorIs(t, err, iris.ErrNotFound, selection)
		assert.Equal(t, rows, r.count("out"), "nothing to fetch replaces nothing")
	}
}

func TestWrongSelectionsSendNothing(t *testing.T) {
	r := newRig(t, iristest.Options{})
	for _, selection := range []iris.Selection{
		{}, iris.ByTable(""), iris.ByQuery(iris.Query{}), iris.ByQuery(iris.Query{}.Between(june, june.Add(-1))),
		iris.ByDay(iris.Day{}), iris.ByDay(iris.Day{Date: june, Index: -1}), iris.ByDay(iris.Day{Date: june, Kind: 7}),
	} {
		_, err := r.fetch(selection, iris.FetchOptions{})
		require.Error(t, err)
		assert.Equal(t, selection.Validate(), err)
	}
	_, err := r.fetch(iris.ByTable("t"), iris.FetchOptions{ChunkRows: -1})
	require.Error(t, err)
	assert.Empty(t, r.Requests())
}

func TestSourceFilter(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	_, v6 := r.addOne(iristest.Generated{Prefixes: 5, IPv6: true})
	mixed := r.tables(r.add(iristest.Measurement{Created: june, Tags: []string{"zeph", "ipv6"}, Agents: iristest.Agents(1, iristest.Generated{Prefixes: 7})}))[0]
	storetest.Exec(t, r.Store(), "CREATE TABLE v4 ENGINE = Memory AS SELECT * FROM "+mixed, "INSERT INTO "+mixed+" SELECT * FROM "+v6)

	options := iris.FetchOptions{ChunkRows: 300}
	four := r.fetchExactly(iris.ByDay(iris.Day{Date: june}), options, "v4")
	six := r.fetchExactly(iris.ByDay(iris.Day{Date: june, Kind: iris.IPv6}), options, v6)
	assert.Equal(t, six.Written, four.Counts["rows left out by the source filter"])
	assert.Empty(t, r.fetchExactly(iris.ByDay(iris.Day{Date: june, AllSources: true}), options, mixed).Counts)
}

func TestAgentsAreReportedAndRecorded(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	agents := []iristest.Agent{
		{UUID: uuid.UUID{1}, Data: iristest.Generated{Prefixes: 2, Agent: 3}},
		{UUID: uuid.UUID{2}, State: iris.AgentFailure},
		{UUID: uuid.UUID{3}, State: iris.AgentFailure, Data: iristest.Generated{Prefixes: 1, Agent: 3}},
		{UUID: uuid.UUID{4}, Data: iristest.Generated{}},
	}
	id := r.add(iristest.Measurement{Agents: agents})
	stats := r.fetchExactly(iris.ByMeasurement(id), iris.FetchOptions{}, r.tables(id)...)
	assert.Equal(t, map[string]int64{"agents without a table": 1, "unfinished agents": 1}, stats.Counts)
	assert.Regexp(t, "agent 02000000.* has no results table and is skipped", r.noted())
	assert.Regexp(t, "agent 03000000.*agent_failure.* may be partial", r.noted())
	assert.Regexp(t, `3 tables, 2 chunks, \d+ rows\n  results__\w+: \d+ rows in 1 chunk\n`, r.noted())

	history, err := r.db.History(t.Context(), "out")
	require.NoError(t, err)
	require.Len(t, history, 1)
	assert.Equal(t, "Iris at "+r.Account(iristest.Ordinary).Endpoint, history[0].Source)
	assert.Contains(t, history[0].Selection, "measurement "+id.String())
	assert.Regexp(t, `agent 01000000[-0]+ \(agent-0\), finished, \d+ rows, source 10.0.3.2\n  agent 02000000[-0]+ \(agent-1\), agent_failure, no table`, history[0].Selection)
}

func TestTableNamesStayTextAndGrantsHold(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	hidden := r.add(iristest.Measurement{Owner: iristest.Superuser, Agents: iristest.Agents(1, iristest.Generated{Prefixes: 2})})
	table, odd := r.tables(hidden)[0], "it's `odd` \\ -- {x} %s"
	storetest.Exec(t, r.Store(), "CREATE VIEW "+schema.Quote(odd)+" AS SELECT * FROM "+table)
	for _, name := range []string{table, odd} {
		_, err := r.fetch(iris.ByTable(name), iris.FetchOptions{})
		require.ErrorContains(t, err, "this account may read only")
	}
	assert.Len(t, r.requests(containing("DESCRIBE")), 2, "a denial is not tried again")

	r.logIn(iristest.Superuser)
	r.fetchExactly(iris.ByTable(odd), iris.FetchOptions{ChunkRows: 70}, table)
	r.Remove(hidden)
	r.fetchExactly(iris.ByTable(table), iris.FetchOptions{}, table)
	for _, name := range []string{table + " WHERE probe_ttl = 2", table + "` WHERE `probe_ttl", "numbers(3)"} {
		_, err := r.fetch(iris.ByTable(name), iris.FetchOptions{})
		require.ErrorIs(t, err, iris.ErrNotFound, name)
	}
}

func TestOtherLayoutsAreRefused(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	selection, table := r.addOne(iristest.Generated{})
	alter := func(change string) { storetest.Exec(t, r.Store(), "ALTER TABLE "+table+" "+change) }

	alter("MODIFY COLUMN capture_timestamp DateTime('Asia/Tokyo'), DROP COLUMN round")
	r.fetchExactly(selection, iris.FetchOptions{}, table)
	_, err := r.fetch(selection, iris.FetchOptions{Full: true})
	require.ErrorContains(t, err, "not a results table: it has no round")

	alter("DROP COLUMN capture_timestamp, MODIFY COLUMN rtt Float32 CODEC(LZ4)")
	_, err = r.fetch(selection, iris.FetchOptions{})
	require.ErrorContains(t, err, table+"`: it has a layout from before December 2021")
	require.ErrorContains(t, err, "it has no capture_timestamp; rtt is Float32, not UInt16")
}
