//go:build linux

// Package faults holds only tests, which break each workflow at random points. A broken run must
// either give the exact result, or fail with the destination unchanged and give the exact result
// when it is run again.
package faults

import (
	"bytes"
	"cmp"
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
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var (
	runs  = flag.Int("runs", 16, "number of broken runs")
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

func TestAnotherProcessResumesAKilledRun(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := newRig(t, "http", storetest.Start(t))
	for _, name := range []string{"fetch", "compute", "links", "diff", "load with repeats"} {
		r.prepare(t, name)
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
		require.Equal(t, r.right[name][1], r.signature(t, workflows[name], "dest"))
		require.NoError(t, r.db.Drop(t.Context(), "dest"))
	}
}

// aimedFaults are used in turn for the seeds whose fault strikes inside the commit.
var aimedFaults = []string{"engine killed", "power cut", "client killed", "power cut", "engine killed", "network down", "stall"}

// faultOf gives the even seeds a fault inside the commit, and the odd ones each fault in turn at any message.
func faultOf(seed int) (name string, aimed bool) {
	names := slices.Sorted(maps.Keys(faults))
	if aimed = seed%2 == 0; aimed {
		names = aimedFaults
	}
	name = cmp.Or(*only, names[seed/2%len(names)])
	return name, aimed && slices.Contains(aimedFaults, name)
}

// A report counts the runs that passed.
type report struct {
	mu    sync.Mutex
	lines map[string]int
}

func (r *report) add(t *trial, outcome string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lines := []string{"all runs", "server: " + t.kind, "workflow: " + t.task.Workflow, "outcome: " + outcome}
	switch {
	case !t.struck:
		lines = append(lines, "fault: none, as the run ended first")
	case t.aim != "":
		lines = append(lines, "fault: "+t.fault, "inside the commit", "inside the commit: "+t.fault+" at the "+t.aim)
	default:
		lines = append(lines, "fault: "+t.fault)
	}
	for _, line := range lines {
		r.lines[line]++
	}
}

func (r *report) String() (text string) {
	for _, line := range slices.Sorted(maps.Keys(r.lines)) {
		text += fmt.Sprintf("\n%5d  %s", r.lines[line], line)
	}
	return text
}

// Each kind of server has a rig of its own, and -parallel of them run at once.
func TestBrokenRuns(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	if *only != "" {
		require.Contains(t, faults, *only)
	}
	irisEngine, passed := storetest.Start(t), &report{lines: map[string]int{}}
	t.Cleanup(func() { t.Log(passed) })
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			var r *rig
			for seed := *first; seed < *first+*runs && !t.Failed(); seed++ { // a failure may spoil the rig
				rng := rand.New(rand.NewPCG(uint64(seed), 0))
				if pick(rng, kinds) != kind {
					continue
				}
				if r == nil {
					r = newRig(t, kind, irisEngine)
				}
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					fault, aimed := faultOf(seed)
					if faults[fault].disks && r.noDisks != nil {
						t.Skip(r.noDisks)
					}
					trial := r.newTrial(t, rng, fault, aimed)
					passed.add(trial, trial.try())
				})
			}
		})
	}
}
