//go:build linux

package faults

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/testdisk"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var kinds = []string{"http", "native", "cluster", "stock"}

// A rig is a set of servers of one kind, which hold the inputs and each workflow's expected results.
type rig struct {
	kind      string
	servers   []*storetest.Server
	disks     []*testdisk.Disk // one for each server, unless noDisks says why not
	noDisks   error
	db, admin *store.Store
	iris      *iristest.Server // of input 1
	task      task

	right    map[string][2]signature // the signature of each workflow's expected result, for each input
	messages map[string]int          // how many messages an unbroken run of each workflow exchanges
}

func newRig(t *testing.T, kind string, irisEngine *storetest.Server) *rig {
	r := &rig{kind: kind, task: task{Patience: time.Minute, Warts: wartsFiles(t, 2, 300)}, right: map[string][2]signature{}, messages: map[string]int{}}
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

// newIris starts a fake Iris with the measurements of input 0 or 1.
func newIris(t *testing.T, engine *storetest.Server, input int) *iristest.Server {
	source, err := iristest.Start(t.Context(), engine.URL(), iristest.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = source.Close() }) // may fail, as its engine is stopped too
	for day := range 1 + input {
		_, err = source.Add(t.Context(), iristest.Measurement{UUID: measurements[day], Created: firstDay.AddDate(0, 0, day), Agents: []iristest.Agent{
			{ID: "a", Data: iristest.Generated{Seed: day, Prefixes: 4 + 16*day}},
			{ID: "b", Data: iristest.Generated{Seed: day, Prefixes: 4 + 4*input, Agent: 1, IPv6: true}},
		}})
		require.NoError(t, err)
	}
	return source
}

// prepare runs a workflow unbroken, the first time that it is needed.
func (r *rig) prepare(t *testing.T, name string) {
	w := workflows[name]
	if r.messages[name] > 0 {
		return
	}
	if w.reads != "" {
		r.prepare(t, w.reads)
	}
	isRead := w.live || slices.ContainsFunc(slices.Collect(maps.Values(workflows)), func(other workflow) bool { return other.reads == name })
	var (
		right    [2]signature
		messages atomic.Int64
	)
	for input := range right {
		table := resultTable(name, input)
		messages.Store(0)
		r.intercept(func(message) bool { return messages.Add(1) > 0 }, func() *iristest.Fault { return nil })
		r.fill(t, name, input, table)
		r.intercept(nil, nil)
		if right[input] = r.signature(t, w, table); !isRead { // each table slows a server's restart
			require.NoError(t, r.db.Drop(t.Context(), table))
		}
	}
	r.right[name], r.messages[name] = right, int(messages.Load())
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

// intercept calls pass for each message to or from a server, except the lock's heartbeat.
func (r *rig) intercept(pass func(message) bool, sourceFault func() *iristest.Fault) {
	for i, s := range r.servers {
		s.Intercept(nil)
		if pass != nil {
			s.Intercept(func(toServer bool, data []byte) bool {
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

// A signature is the same for two tables only if they hold the same rows. A missing table has the zero value.
type signature struct {
	exists       bool
	rows, hashes uint64
}

func (s signature) plus(other signature) signature {
	return signature{true, s.rows + other.rows, s.hashes + other.hashes}
}

func (r *rig) signature(t *testing.T, w workflow, table string) (s signature) {
	columns := "*"
	if w.varying != "" {
		columns += " EXCEPT (" + w.varying + ")"
	}
	err := r.db.Conn().QueryRow(t.Context(), fmt.Sprintf("SELECT count(), sum(cityHash64(toString(tuple(%s)))) FROM %s", columns, table)).Scan(&s.rows, &s.hashes)
	if server.IsMissingTable(err) && strings.Contains(err.Error(), "'"+table+"'") {
		return signature{}
	}
	require.NoError(t, err)
	s.exists = true
	return s
}

// requirePartOfStream checks what a broken stream left, and that the next one can add to it.
func (r *rig) requirePartOfStream(t *testing.T, task task, before signature) {
	if r.signature(t, workflows["stream"], "dest") != before {
		const row = "* EXCEPT sequence_number"
		old := map[bool]int{true: 500}[task.Policy == store.Append]
		require.Equal(t, []string{fmt.Sprint(old, " 0 0")}, storetest.Rows(t, r.db, fmt.Sprintf(`SELECT countIf(old), countIf(NOT old AND NOT new), count() - uniqExact(row)
			FROM (SELECT row, row IN (SELECT tuple(%[1]s) FROM stream0) AS old, row IN (SELECT tuple(%[1]s) FROM stream1) AS new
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

// delayedDrops counts the dropped tables whose files a stock server still keeps.
func (r *rig) delayedDrops(t *testing.T) int {
	if r.kind != "stock" {
		return 0
	}
	n, err := strconv.Atoi(storetest.Rows(t, r.admin, "SELECT count() FROM system.dropped_tables")[0])
	require.NoError(t, err)
	return n
}
