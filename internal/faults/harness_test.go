//go:build linux

// Package faults breaks each workflow at random points, and checks that the
// outcome is the exact result, or else an error with the destination unchanged and
// the exact result after a rerun. It holds tests only.
package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var (
	runs  = flag.Int("runs", 27, "number of broken runs")
	first = flag.Int("seed", 1, "seed of the first run; each later one takes the next")
	only  = flag.String("fault", "", "the fault of every run, such as \"power cut\"; default each in turn")
)

// With FAULTS_TASK set, the test binary is the client that gets broken.
func TestMain(m *testing.M) {
	text := os.Getenv("FAULTS_TASK")
	if text == "" {
		m.Run()
		return
	}
	var t task
	err := json.Unmarshal([]byte(text), &t)
	if err == nil {
		ctx, release := signal.NotifyContext(context.Background(), os.Interrupt)
		_, err = t.run(ctx, "dest")
		release()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (t task) command(ctx context.Context, tb testing.TB) *exec.Cmd {
	text, err := json.Marshal(t)
	require.NoError(tb, err)
	child := exec.CommandContext(ctx, os.Args[0])
	child.Env = append(os.Environ(), "FAULTS_TASK="+string(text), "GORACE=atexit_sleep_ms=0")
	return child
}

// A rig is servers that hold the inputs and each workflow's right results.
type rig struct {
	servers  []*storetest.Server
	disks    []*storetest.Disk // one for each server, unless noDisks says why not
	noDisks  error
	db       *store.Store
	iris     *iristest.Server
	task     task
	messages map[string]int // that an unbroken run of a workflow exchanges
}

func newRig(t *testing.T, kind string, source *iristest.Server, common task) *rig {
	r := &rig{iris: source, task: common, messages: map[string]int{}}
	if kind == "cluster" {
		r.servers, r.task.Cluster = storetest.StartIn(t, r.dataDirs(t, 2)...), storetest.Cluster
	} else {
		r.servers = storetest.StartIn(t, r.dataDirs(t, 1)...)
	}
	if r.task.DSN = r.servers[0].URL(); kind == "native" {
		r.task.DSN = r.servers[0].DSN()
	}
	r.db = storetest.Connect(t, r.task.DSN, store.Options{Cluster: r.task.Cluster})
	for input := range 2 {
		r.fill(t, "fetch", input, inputTable("results", input))
		r.fill(t, "compute", input, inputTable("fies", input))
	}
	for name := range workflows {
		r.fill(t, name, 0, inputTable("want_"+name, 0))
		var messages atomic.Int64
		r.intercept(func() bool { return messages.Add(1) > 0 }, func() *iristest.Fault { return nil })
		r.fill(t, name, 1, inputTable("want_"+name, 1))
		r.intercept(nil, nil)
		r.messages[name] = int(messages.Load())
	}
	return r
}

func (r *rig) fill(t *testing.T, workflow string, input int, table string) {
	task := r.task
	task.Workflow, task.Input, task.Policy = workflow, input, store.Replace
	stats, err := task.run(t.Context(), table)
	require.NoError(t, err)
	require.Positive(t, stats.Written)
}

// intercept calls pass for each message to or from a server, but for the lock's heartbeat.
func (r *rig) intercept(pass func() bool, sourceFault func() *iristest.Fault) {
	for _, server := range r.servers {
		server.Intercept(nil)
		if pass != nil {
			server.Intercept(func(toServer bool, data []byte) bool {
				return !toServer && bytes.Contains(data, []byte("sleep(")) || pass()
			})
		}
	}
	r.iris.Intercept(nil)
	if pass != nil {
		r.iris.Intercept(func(request iristest.Request) iristest.Fault {
			if !pass() {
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

// A trial is one broken run.
type trial struct {
	*rig
	t      *testing.T
	point  int           // the message at which the fault strikes
	lasts  time.Duration // until it heals
	delay  time.Duration
	coin   bool
	ending iristest.Ending
	pid    int

	child          *exec.Cmd
	started, ended chan struct{}
	healing        sync.WaitGroup
	cutOff         atomic.Bool
	sourceFault    atomic.Pointer[iristest.Fault]
}

// breakRun runs a task in a child process, strikes, and returns once all has healed.
func (r *trial) breakRun(task task, f fault) (output string, err error) {
	task.Patience = patience
	var (
		printed  bytes.Buffer
		messages atomic.Int64
		striking sync.RWMutex
	)
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Minute)
	defer cancel()
	r.child = task.command(ctx, r.t)
	r.child.Stderr = &printed
	r.pid, r.started, r.ended = r.victimPID(), make(chan struct{}), make(chan struct{})
	r.intercept(func() bool {
		if messages.Add(1) == int64(r.point) && striking.TryRLock() {
			defer striking.RUnlock()
			return f.strike(r)
		}
		return !r.cutOff.Load()
	}, r.sourceFault.Load)

	require.NoError(r.t, r.child.Start())
	close(r.started)
	err = r.child.Wait()
	close(r.ended)
	striking.Lock() // for good: no fault may strike from now on
	r.healing.Wait()
	r.intercept(nil, nil)
	for _, server := range r.servers {
		server.Restart()
	}
	require.NoError(r.t, ctx.Err(), "the client hung")
	require.NotContains(r.t, printed.String(), "goroutine ", "a panic or a data race")
	return printed.String(), err
}

func pick[T any](rng *rand.Rand, values []T) T { return values[rng.IntN(len(values))] }

// try breaks one run, checks what follows, and names the outcome.
func (r *rig) try(t *testing.T, rng *rand.Rand, faultName string) string {
	if faults[faultName].disks && r.noDisks != nil {
		t.Skip(r.noDisks)
	}
	task := r.task
	task.Input, task.Policy = 1, pick(rng, []store.Policy{store.Fail, store.Append, store.Append, store.Truncate, store.Replace})
	for task.Workflow == "" || faults[faultName].remote && !workflows[task.Workflow].remote {
		task.Workflow = pick(rng, slices.Sorted(maps.Keys(workflows)))
	}
	w, messages := workflows[task.Workflow], r.messages[task.Workflow]
	trial := &trial{
		rig: r, t: t, point: 1 + rng.IntN(messages), coin: rng.IntN(2) == 0, ending: iristest.Ending(1 + rng.IntN(7)),
		lasts: pick(rng, []time.Duration{patience / 10, patience * 3 / 2, time.Hour}), delay: time.Duration(rng.IntN(3000)) * time.Microsecond,
	}
	if rng.IntN(3) == 0 {
		trial.point = messages - rng.IntN(messages/4) // around the commit
	}
	t.Logf("%s, %v: %s at message %d of %d, for %v", task.Workflow, task.Policy, faultName, trial.point, messages, trial.lasts)

	want := []string{inputTable("want_"+task.Workflow, 1)}
	if err := r.db.Drop(t.Context(), "dest"); err != nil {
		require.ErrorIs(t, err, store.ErrNoTable)
	}
	if task.Policy != store.Fail {
		r.fill(t, task.Workflow, 0, "dest")
	}
	if task.Policy == store.Append {
		want = append(want, inputTable("want_"+task.Workflow, 0))
	}
	before, exact := r.signature(t, w, "dest"), r.signature(t, w, want...)

	output, err := trial.breakRun(task, faults[faultName])
	outcome, after := "exact", r.signature(t, w, "dest")
	switch unknown := strings.Contains(output, "outcome is unknown"); {
	case err == nil:
	case w.live:
		r.requirePartOfStream(t, task, before)
		return "part of a stream, each row once"
	case after == exact && !unknown:
		require.Empty(t, output, "an error, although the destination changed")
		outcome = "exact, killed after the commit"
	default:
		if outcome = "unchanged, then exact"; after == exact {
			outcome = "exact, with an error that left it open"
		} else {
			require.Equal(t, before, after, "the destination after: %s", output)
		}
		if after != exact || task.Policy != store.Fail {
			stats, err := task.run(t.Context(), "dest")
			require.NoError(t, err, "the rerun after: %s", output)
			if stats.Counts["chunks resumed from an interrupted run"] > 0 {
				outcome += " (resumed)"
			}
		}
	}
	require.Equal(t, exact, r.signature(t, w, "dest"), "%s: %s", outcome, output)
	if w.sequence != "" {
		require.Equal(t, []string{"0"}, storetest.Rows(t, r.db, "SELECT count() - uniqExact("+w.sequence+") FROM dest"))
	}
	r.requireTidy(t, len(want))
	return outcome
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

// newSources makes the inputs, and a task that can reach them.
func newSources(t *testing.T) (*iristest.Server, task) {
	source, err := iristest.Start(t.Context(), storetest.Start(t).URL(), iristest.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = source.Close() }) // its engine goes too
	common := task{Patience: time.Minute, Warts: wartsFiles(t, 2, 300)}
	account := source.Account(iristest.Ordinary)
	common.Iris.Endpoint, common.Iris.Username, common.Iris.Password = account.Endpoint, account.Username, account.Password
	for input := range common.Measurements {
		common.Measurements[input], err = source.Add(t.Context(), iristest.Measurement{Agents: []iristest.Agent{
			{Data: iristest.Generated{Seed: input, Prefixes: 4 + 20*input}}, {Data: iristest.Generated{Seed: input, Prefixes: 4 + 10*input, Agent: 1, IPv6: true}},
		}})
		require.NoError(t, err)
	}
	return source, common
}

func TestAnotherProcessResumesAKilledRun(t *testing.T) {
	source, common := newSources(t)
	r := newRig(t, "http", source, common)
	for _, name := range []string{"fetch", "compute", "links", "diff"} {
		task := r.task
		task.Workflow, task.Input, task.Policy = name, 1, store.Replace
		ctx, kill := context.WithCancel(t.Context())
		var moves atomic.Int64
		r.servers[0].Intercept(func(_ bool, data []byte) bool {
			if bytes.Contains(data, []byte("MOVE PARTITION")) && moves.Add(1) == 2 { // so one chunk is finished
				kill()
			}
			return ctx.Err() == nil
		})
		require.Error(t, task.command(ctx, t).Run())
		kill()
		r.servers[0].Intercept(nil)
		stats, err := task.run(t.Context(), "dest")
		require.NoError(t, err)
		require.Positive(t, stats.Counts["chunks resumed from an interrupted run"], name)
		require.Equal(t, r.signature(t, workflows[name], inputTable("want_"+name, 1)), r.signature(t, workflows[name], "dest"))
		require.NoError(t, r.db.Drop(t.Context(), "dest"))
	}
}

func TestBrokenRuns(t *testing.T) {
	source, common := newSources(t)
	kinds, names := []string{"http", "native", "cluster"}, slices.Sorted(maps.Keys(faults))
	if *only != "" {
		require.Contains(t, names, *only)
		names = []string{*only}
	}
	rigs, outcomes := map[string]*rig{}, map[string]int{}
	for seed := *first; seed < *first+*runs; seed++ {
		rng := rand.New(rand.NewPCG(uint64(seed), 0))
		kind := pick(rng, kinds)
		if rigs[kind] == nil {
			rigs[kind] = newRig(t, kind, source, common)
		}
		if !t.Run(fmt.Sprint("seed ", seed, " ", kind), func(t *testing.T) { outcomes[rigs[kind].try(t, rng, names[seed%len(names)])]++ }) {
			break // the rig may be spoiled
		}
	}
	t.Log(outcomes)
}
