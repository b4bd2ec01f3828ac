//go:build linux

package faults

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var kinds = []string{"http", "native", "cluster", "stock"}

// A rig is servers of one kind, which hold the inputs and each workflow's right results.
type rig struct {
	kind      string
	servers   []*storetest.Server
	disks     []*storetest.Disk // one for each server, unless noDisks says why not
	noDisks   error
	db, admin *store.Store
	iris      *iristest.Server // of input 1
	task      task

	filled   map[string]bool // the inputs and right results that have been made so far
	messages map[string]int  // that an unbroken run of a workflow exchanges
}

func newRig(t *testing.T, kind string, irisEngine *storetest.Server) *rig {
	r := &rig{kind: kind, task: task{Patience: time.Minute, Warts: wartsFiles(t, 2, 300)}, filled: map[string]bool{}, messages: map[string]int{}}
	switch kind {
	case "cluster":
		r.servers, r.task.Cluster = storetest.StartIn(t, r.dataDirs(t, 2)...), storetest.Cluster
	case "stock":
		r.servers = storetest.StartStockIn(t, r.dataDirs(t, 1)...)
	default:
		r.servers = storetest.StartIn(t, r.dataDirs(t, 1)...)
	}
	if r.task.DSN = r.servers[0].URL(); kind == "native" || kind == "stock" {
		r.task.DSN = r.servers[0].DSN()
	}
	r.db = storetest.Connect(t, r.task.DSN, store.Options{Cluster: r.task.Cluster})
	r.admin = storetest.Connect(t, r.servers[0].AdminURL(), store.Options{})
	for input := range r.task.Iris {
		r.iris = newIris(t, irisEngine, input)
		account, to := r.iris.Account(iristest.Ordinary), &r.task.Iris[input]
		to.Endpoint, to.Username, to.Password = account.Endpoint, account.Username, account.Password
	}
	return r
}

// newIris serves Iris as it was at an input.
func newIris(t *testing.T, engine *storetest.Server, input int) *iristest.Server {
	source, err := iristest.Start(t.Context(), engine.URL(), iristest.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = source.Close() }) // its engine goes too
	for day := range 1 + input {
		_, err = source.Add(t.Context(), iristest.Measurement{UUID: measurements[day], Created: firstDay.AddDate(0, 0, day), Agents: []iristest.Agent{
			{ID: "a", Data: iristest.Generated{Seed: day, Prefixes: 4 + 16*day}},
			{ID: "b", Data: iristest.Generated{Seed: day, Prefixes: 4 + 4*input, Agent: 1, IPv6: true}},
		}})
		require.NoError(t, err)
	}
	return source
}

// prepare makes a workflow's inputs and right results, the first time that they are needed.
func (r *rig) prepare(t *testing.T, workflow string) { r.fillBoth(t, workflow, "want_"+workflow) }

// fillBoth writes a table for each input, and counts the messages that the second takes.
func (r *rig) fillBoth(t *testing.T, workflow, tables string) {
	if r.filled[tables] {
		return
	}
	for input, maker := range workflows[workflow].reads {
		r.fillBoth(t, maker, input)
	}
	r.fill(t, workflow, 0, inputTable(tables, 0))
	var messages atomic.Int64
	r.intercept(func(message) bool { return messages.Add(1) > 0 }, func() *iristest.Fault { return nil })
	r.fill(t, workflow, 1, inputTable(tables, 1))
	r.intercept(nil, nil)
	r.filled[tables], r.messages[workflow] = true, int(messages.Load())
}

func (r *rig) fill(t *testing.T, workflow string, input int, table string) {
	task := r.task
	task.Workflow, task.Input, task.Policy = workflow, input, store.Replace
	stats, err := task.run(t.Context(), table)
	require.NoError(t, err)
	require.Positive(t, stats.Written)
}

// A message is data on its way to or from one of the rig's servers, or a request to Iris.
type message struct {
	server   int // -1 for Iris
	toServer bool
	data     []byte
}

// intercept calls pass for each message to or from a server, but for the lock's heartbeat.
func (r *rig) intercept(pass func(message) bool, sourceFault func() *iristest.Fault) {
	for i, server := range r.servers {
		server.Intercept(nil)
		if pass != nil {
			server.Intercept(func(toServer bool, data []byte) bool {
				return !toServer && bytes.Contains(data, []byte("sleep(")) || pass(message{i, toServer, data})
			})
		}
	}
	r.iris.Intercept(nil)
	if pass != nil {
		r.iris.Intercept(func(request iristest.Request) iristest.Fault {
			if !pass(message{server: -1}) {
				return iristest.Fault{Status: 502}
			}
			if fault := sourceFault(); fault != nil && request.SQL != "" {
				return *fault
			}
			return iristest.Fault{}
		})
	}
}

// signature is the same for two sets of tables only if they hold the same rows.
func (r *rig) signature(t *testing.T, w workflow, tables ...string) string {
	columns, selects := "*", []string{"SELECT toUInt64(0) AS hash WHERE false"}
	if w.varying != "" {
		columns += " EXCEPT (" + w.varying + ")"
	}
	for _, table := range tables {
		if _, err := r.db.Describe(t.Context(), table); err == nil {
			selects = append(selects, fmt.Sprintf("SELECT cityHash64(toString(tuple(%s))) AS hash FROM %s", columns, table))
		} else {
			require.ErrorIs(t, err, store.ErrNoTable)
			return "no table"
		}
	}
	return storetest.Rows(t, r.db, "SELECT count(), sum(hash) FROM ("+strings.Join(selects, " UNION ALL ")+")")[0]
}

// requirePartOfStream checks what a broken stream left, and that the next one can add to it.
func (r *rig) requirePartOfStream(t *testing.T, task task, before string) {
	if r.signature(t, workflows["stream"], "dest") != before {
		const row = "* EXCEPT sequence_number"
		old := map[bool]int{true: 500}[task.Policy == store.Append]
		require.Equal(t, []string{fmt.Sprint(old, " 0 0")}, storetest.Rows(t, r.db, fmt.Sprintf(`SELECT countIf(old), countIf(NOT old AND NOT new), count() - uniqExact(row)
			FROM (SELECT row, row IN (SELECT tuple(%[1]s) FROM want_stream0) AS old, row IN (SELECT tuple(%[1]s) FROM want_stream1) AS new
				FROM (SELECT tuple(%[1]s) AS row FROM dest LIMIT 1000000))`, row)), "old, strange and repeated rows")
	}
	task.Policy = store.Append
	_, err := task.run(t.Context(), "dest")
	require.NoError(t, err)
	require.Equal(t, []string{"0"}, storetest.Rows(t, r.db, "SELECT count() - uniqExact(sequence_number) FROM dest"))
}

func (r *rig) requireTidy(t *testing.T, writes int) {
	_, err := r.db.Sweep(t.Context())
	require.NoError(t, err)
	history, err := r.db.History(t.Context(), "dest")
	require.NoError(t, err)
	require.Len(t, history, writes)
	tables := "system.tables"
	if r.task.Cluster != "" {
		tables = "cluster(" + r.task.Cluster + ", system.tables)"
	}
	require.Empty(t, storetest.Rows(t, r.db, "SELECT name FROM "+tables+" WHERE match(name, '^_mpat_.*_')"), "staging tables")
	require.LessOrEqual(t, len(storetest.Rows(t, r.db, "SELECT DISTINCT name FROM "+tables+" WHERE match(name, '^dest_shard')")), 1, "old shard tables")
}

// delayedDrops counts the dropped tables whose files the head still keeps.
func (r *rig) delayedDrops(t *testing.T) int {
	n, err := strconv.Atoi(storetest.Rows(t, r.admin, "SELECT count() FROM system.dropped_tables")[0])
	require.NoError(t, err)
	return n
}
