package iris_test

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/local"
	"github.com/mpat-go/mpat/store/storetest"
)

// A program is a built example program, with the environment in which it runs.
type program struct {
	t    *testing.T
	path string
	env  []string
}

func newProgram(t *testing.T, name string, env ...string) program {
	clean := []string{"MPAT_CLICKHOUSE=", "MPAT_DATABASE=", "MPAT_DATA_DIR=" + t.TempDir()}
	return program{t, testenv.Build(t, name), append(append(os.Environ(), clean...), env...)}
}

func (p program) with(env ...string) program {
	p.env = append(slices.Clip(p.env), env...)
	return p
}

func (p program) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), p.path, strings.Fields(line)...)
	cmd.Env = p.env
	return cmd
}

// run runs the program and requires the given exit code.
func (p program) run(code int, line string) (stdout, stderr string) {
	p.t.Helper()
	var out, errs bytes.Buffer
	cmd := p.command(line)
	cmd.Stdout, cmd.Stderr = &out, &errs
	_ = cmd.Run() // the exit code is checked below
	require.Equal(p.t, code, cmd.ProcessState.ExitCode(), "%s: %s", line, &errs)
	return out.String(), errs.String()
}

func TestFetchProgram(t *testing.T) {
	r := newRig(t, iristest.Options{})
	first := r.add(iristest.Measurement{Created: june, Tags: []string{"zeph-gcp-daily.json"}, Agents: []iristest.Agent{
		{Data: iristest.Generated{Prefixes: 10}}, {Data: iristest.Generated{Prefixes: 20, IPv6: true}}, {State: iris.Canceled},
	}})
	second := r.add(iristest.Measurement{Created: june.Add(time.Hour), Tags: []string{"ipv6-hitlist.json"}, Agents: []iristest.Agent{
		{State: iris.Canceled, Data: iristest.Generated{Prefixes: 5, IPv6: true}},
	}})
	rows := func(condition string) string {
		return storetest.Rows(t, r.Store(), "SELECT count() FROM merge('^results__') WHERE "+condition)[0]
	}
	inFirst := "_table != '" + r.tables(second)[0] + "'"
	const day = "--from 2026-06-01T02:00:00+02:00 --to 2026-06-01T01:00:00Z"
	fetch := newProgram(t, "fetch-iris-results", r.Env(iristest.Ordinary)...)

	t.Run("through a DSN", func(t *testing.T) {
		fetch := fetch.with("MPAT_CLICKHOUSE=" + r.engine.DSN())
		fetch.t = t
		for flags, want := range map[string]string{
			"--table " + r.tables(second)[0]:          rows("NOT " + inFirst),
			"--measurement " + first.String():         rows(inFirst),
			day:                                       rows(inFirst),
			day + " --state any":                      rows("1"),
			day + " --state any --tag ^ipv6":          rows("NOT " + inFirst),
			"--date 2026-06-01 --kind zeph --index 0": rows("probe_protocol = 1"),
			"--date 2026-06-01 --kind zeph --index 0 --filter-source=false": rows(inFirst),
			"--date 2026-06-01 --kind ipv6 --index 0 --state canceled":      rows("NOT " + inFirst),
		} {
			stdout, _ := fetch.run(0, "out --policy replace "+flags)
			assert.Equal(t, want+" rows written to out\n", stdout, flags)
			assert.Equal(t, want, r.count("out"), flags)
		}
		_, stderr := fetch.run(1, "out "+day)
		assert.Contains(t, stderr, "already has rows")
		_, stderr = fetch.run(1, "out --policy replace --date 2026-06-01 --kind zeph --index 1")
		assert.Contains(t, stderr, "this account sees 1 in state finished")
		_, stderr = fetch.with("IRIS_PASSWORD=wrong-secret").run(1, "other "+day)
		assert.Contains(t, stderr, "username or password is wrong")
		assert.NotContains(t, stderr, "wrong-secret")
	})

	t.Run("on the embedded engine, killed and resumed", func(t *testing.T) {
		dir := t.TempDir()
		fetch := fetch.with("MPAT_DATA_DIR=" + dir)
		fetch.t = t
		line := "out --database lab --lite=false --chunk-size 500 --workers 1 --ewma-alpha 0.5 --from 2026-06-01" // each run has its own end
		killed, started := fetch.command(line), make(chan struct{})
		r.before(3, chunk, func() { <-started; _ = killed.Process.Kill() })
		require.NoError(t, killed.Start())
		close(started)
		require.Error(t, killed.Wait())

		_, stderr := fetch.run(0, line)
		assert.Contains(t, stderr, "has no results table and is skipped")
		assert.Contains(t, stderr, "2 tables, 6 chunks, "+rows(inFirst)+" rows")
		assert.Contains(t, stderr, "chunks resumed from an interrupted run: 2")
		db, err := local.Open(t.Context(), dir, store.Options{Database: "lab"})
		require.NoError(t, err)
		defer func() { require.NoError(t, db.Close()) }()
		const sum = "SELECT count(), sum(cityHash64(toString(tuple(* EXCEPT (agent_name, platform, measurement_id, agent_address))))) FROM "
		assert.Equal(t, storetest.Rows(t, r.Store(), sum+"merge('^results__') WHERE "+inFirst), storetest.Rows(t, db, sum+"out"))
	})

	before := len(r.Requests())
	for flags, message := range map[string]string{
		"":                              "exactly one of",
		"--table t " + day:              "exactly one of",
		"--to 2026-06-01":               "exactly one of",
		"--table t --to 2026-06-01":     "--to does not go with --table",
		"--date 2026-06-01 --kind zeph": "--index is missing",
		"--date 2026-06-01 --kind zeph --index 0 --tag x": "--tag does not go with --date",
		"--table t --state ongoing":                       "--state does not go with --table",
		"--date 2026-06-01 --kind v4 --index 0":           "not one of zeph, ipv6",
		"--date 01/06/2026 --kind zeph --index 0":         "--date",
		"--measurement 123":                               "--measurement",
		day + " --tag (":                                  "--tag",
		"--table t --chunk-size 0":                        "must be positive",
	} {
		_, stderr := fetch.run(2, "out "+flags)
		assert.Contains(t, stderr, message)
	}
	assert.Len(t, r.Requests(), before)
}

func TestListProgram(t *testing.T) {
	r := newRig(t, iristest.Options{})
	done := r.add(iristest.Measurement{Created: june, Tags: []string{"zeph", "a\x1b\tb"}, Agents: inStates(iris.Finished, iris.Canceled)}).String()
	running := r.add(iristest.Measurement{Created: june.Add(time.Hour), Agents: inStates(iris.Ongoing)}).String()
	list := newProgram(t, "list-measurements", r.Env(iristest.Ordinary)...)
	stdout, _ := list.run(0, "")
	assert.Contains(t, stdout, done+`  2026-06-01T00:00:00Z  finished  diamond-miner  2       ["zeph" "a\x1b\tb"]`+"\n"+running)
	for flags, want := range map[string]string{
		"--state ongoing": running, "--tag ^z": done, "--from 2026-06-01T01:00:00Z": running, "--to 2026-06-01T00:00:00Z": done,
	} {
		stdout, _ := list.run(0, flags)
		assert.Regexp(t, `^UUID .*\n`+want+`.*\n$`, stdout, flags)
	}
	list.run(2, "--from 2026-06-02T00:00:00Z --to 2026-06-01T00:00:00Z")
	_, stderr := list.with("IRIS_USERNAME=").run(1, "")
	assert.Contains(t, stderr, "IRIS_USERNAME")
}
