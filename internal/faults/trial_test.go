//go:build linux

package faults

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"regexp"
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

// commitStatements are the steps of a commit at which a fault can be aimed. A commit begins with the journal's insert.
var commitStatements = map[string]*regexp.Regexp{
	"journal's insert": regexp.MustCompile(`\{"Commit":`),
	"DELETE":           regexp.MustCompile(`DELETE WHERE`),
	"MOVE":             regexp.MustCompile(`MOVE PARTITION`),
	"EXCHANGE":         regexp.MustCompile(`(EXCHANGE TABLES|RENAME TABLE) \w+_next`),
	"history's insert": regexp.MustCompile(`INSERT INTO _mpat_history`),
	"contents' insert": regexp.MustCompile(`INSERT INTO _mpat_contents`),
	"tidy-up's DROP":   regexp.MustCompile(`DROP TABLE .*_(journal|rows)`),
}

// A trial is one broken run.
type trial struct {
	*rig
	t     *testing.T
	task  task
	fault string

	point    int    // the message at which the fault strikes, unless it is aimed
	aim      string // one of the commitStatements, or empty
	atAnswer bool   // it strikes at that statement's answer

	lasts  time.Duration // until it heals
	delay  time.Duration
	coin   bool
	ending iristest.Ending
	server int // the victim
	pid    int // the victim's, if the fault needs it

	aiming              sync.Mutex
	seen                int // messages
	inCommit, aimPassed bool
	struck              bool

	child          *exec.Cmd
	started, ended chan struct{}
	healing        sync.WaitGroup
	cutOff         atomic.Bool
	sourceFault    atomic.Pointer[iristest.Fault]
}

func pick[T any](rng *rand.Rand, values []T) T { return values[rng.IntN(len(values))] }

// newTrial makes the random choices of a seed. The caller has already chosen the rig and the fault.
func (r *rig) newTrial(t *testing.T, rng *rand.Rand, fault string, aimed bool) *trial {
	task := r.task
	task.Input, task.Policy = 1, pick(rng, []store.Policy{store.Fail, store.Append, store.Append, store.Append, store.Truncate, store.Replace})
	for task.Workflow == "" || faults[fault].remote && !workflows[task.Workflow].remote {
		task.Workflow = pick(rng, slices.Sorted(maps.Keys(workflows)))
	}
	w := workflows[task.Workflow]
	if w.deletes { // under another policy it is like the other workflows
		task.Policy = store.Append
	}
	r.prepare(t, task.Workflow)
	trial := &trial{
		rig: r, t: t, task: task, fault: fault, point: 1 + int(rng.Float64()*float64(r.messages[task.Workflow])),
		coin: rng.IntN(2) == 0, ending: iristest.Ending(1 + rng.IntN(7)), server: rng.IntN(len(r.servers)),
		lasts: pick(rng, []time.Duration{patience / 10, patience * 3 / 2, time.Hour}), delay: time.Duration(rng.IntN(6000)) * time.Microsecond,
	}
	at := fmt.Sprint("message ", trial.point, " of about ", r.messages[task.Workflow])
	if aimed {
		trial.aim, trial.atAnswer = pick(rng, aims(w, task.Policy)), rng.IntN(3) == 0
		at = fmt.Sprint("the ", trial.aim, map[bool]string{true: "'s answer"}[trial.atAnswer])
	}
	t.Logf("%s, %v: %s at %s, for %v", task.Workflow, task.Policy, fault, at, trial.lasts)
	return trial
}

// aims lists the statements of a workflow's commit. Those that change the destination are repeated, to be picked more often.
func aims(w workflow, policy store.Policy) []string {
	aims := []string{"journal's insert", "history's insert"}
	if !w.live {
		aims = append(aims, "contents' insert", "tidy-up's DROP")
	}
	if w.deletes {
		aims = append(aims, "DELETE", "DELETE", "DELETE")
	}
	switch {
	case policy != store.Append:
		aims = append(aims, "EXCHANGE", "EXCHANGE", "EXCHANGE")
	case w.change == nil:
		aims = append(aims, "MOVE", "MOVE", "MOVE")
	}
	return aims
}

// isTarget reports whether the fault strikes at a message. It is true at most once in a trial.
func (r *trial) isTarget(m message) bool {
	r.aiming.Lock()
	defer r.aiming.Unlock()
	r.seen++
	r.inCommit = r.inCommit || m.toServer && commitStatements["journal's insert"].Match(m.data)
	switch {
	case r.struck:
		return false
	case r.aim == "":
		r.struck = r.seen == r.point
	case r.aimPassed:
		r.struck = !m.toServer && m.server == r.server
	case r.inCommit && m.toServer && commitStatements[r.aim].Match(m.data):
		r.server, r.aimPassed, r.struck = m.server, true, !r.atAnswer
	}
	return r.struck
}

// breakRun runs the task in a child process, strikes, and returns once all has healed.
func (r *trial) breakRun() (output string, err error) {
	task, f := r.task, faults[r.fault]
	task.Patience = patience
	var (
		printed  bytes.Buffer
		striking sync.RWMutex
	)
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Minute)
	defer cancel()
	r.child = task.command(ctx, r.t)
	r.child.Stderr = &printed
	if f.pid {
		r.pid = r.victimPID()
	}
	r.started, r.ended = make(chan struct{}), make(chan struct{})
	r.intercept(func(m message) bool {
		if striking.TryRLock() {
			defer striking.RUnlock()
			if r.isTarget(m) {
				return f.strike(r)
			}
		}
		return !r.cutOff.Load()
	}, r.sourceFault.Load)

	require.NoError(r.t, r.child.Start())
	close(r.started)
	err = r.child.Wait()
	close(r.ended)
	striking.Lock() // never unlocked: no fault may strike from now on
	r.healing.Wait()
	r.intercept(nil, nil)
	for _, server := range r.servers {
		server.Restart()
	}
	require.NoError(r.t, ctx.Err(), "the client hung")
	require.NotContains(r.t, printed.String(), "goroutine ", "a panic or a data race")
	return printed.String(), err
}

// try breaks the run, checks what follows, and names the outcome.
func (r *trial) try() string {
	t, task, w := r.t, r.task, workflows[r.task.Workflow]
	if err := r.db.Drop(t.Context(), "dest"); err != nil {
		require.ErrorIs(t, err, store.ErrNoTable)
	}
	var before signature
	if task.Policy != store.Fail {
		r.fill(t, task.Workflow, 0, "dest")
		before = r.right[task.Workflow][0]
	}
	exact, writes, drops := r.right[task.Workflow][1], 1, r.delayedDrops(t)
	if task.Policy == store.Append {
		if writes++; !w.cumulative {
			exact = exact.plus(before)
		}
	}

	output, err := r.breakRun()
	storetest.Connect(t, task.DSN, store.Options{Cluster: task.Cluster}) // which finishes an open commit
	if err != nil && w.live {
		r.requirePartOfStream(t, task, before)
		return "part of a stream, each row once"
	}
	outcome, after, unknown := "exact", r.signature(t, w, "dest"), strings.Contains(output, "outcome is unknown")
	switch {
	case err == nil:
		require.Equal(t, exact, after, "the destination after a success")
	case after != exact:
		require.Equal(t, before, after, "the destination after: %s", output)
		outcome = "unchanged, then exact"
	case unknown:
		outcome = "exact after an unknown outcome"
	default:
		require.Empty(t, output, "an error, although the destination changed")
		outcome = "exact after a kill"
	}
	if after != exact || task.Policy == store.Append && (!w.given || unknown) {
		stats, err := task.run(t.Context(), "dest")
		require.NoError(t, err, "the rerun after: %s", output)
		if stats.Counts["chunks resumed from an interrupted run"] > 0 {
			outcome += " (resumed)"
		}
		require.Equal(t, exact, r.signature(t, w, "dest"), "the rerun, %s: %s", outcome, output)
	}
	if w.sequence != "" {
		require.Equal(t, []string{"0"}, storetest.Rows(t, r.db, "SELECT count() - uniqExact("+w.sequence+") FROM dest"))
	}
	r.requireTidy(t, writes)
	// A server that crashes during a DROP turns it into a delayed drop when it restarts.
	require.LessOrEqual(t, r.delayedDrops(t)-drops, map[bool]int{true: 2}[faults[r.fault].crashes], "delayed drops")
	return outcome
}
