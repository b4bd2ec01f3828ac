package atlasapi_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie/traces"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/ripe/atlasapi"
	"github.com/mpat-go/mpat/ripe/atlasapi/atlastest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var appending = store.Destination{Table: "fetched", Policy: store.Append}

// mustHold compares the table "fetched" with the same results loaded from a file, trace by trace.
func mustHold(t *testing.T, db *store.Store, want []atlas.Result) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "want.json")
	_, err := mpat.From(mpat.Items(want...)).Run(t.Context(), atlas.NewFile(path))
	require.NoError(t, err)
	_, err = traces.Load(t.Context(), db, []string{path}, store.Destination{Table: "want", Policy: store.Replace}, traces.Options{})
	require.NoError(t, err)
	digest := func(table string) []string {
		return storetest.Rows(t, db, "SELECT count(), sum(cityHash64(rows)) FROM (SELECT sum(cityHash64(* EXCEPT trace_id)) AS rows FROM "+table+" GROUP BY trace_id)")
	}
	require.Equal(t, digest("want"), digest("fetched"))
}

func TestAnAppendAddsOnlyNewAndLateResults(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	second := atlastest.Measurement{ID: 5004, Start: monday, Stop: monday.Add(time.Hour), Probes: 3}
	server, client := serve(t, atlastest.Options{Measurements: []atlastest.Measurement{mesh, second}})
	db, results := storetest.Open(t), append(mesh.Generate(1), second.Generate(1)...)
	selection := atlasapi.Selection{Measurements: []int{mesh.ID, second.ID}, To: monday.Add(70 * time.Minute)}
	options := inTurn(time.Hour)
	fetch := func() mpat.Stats {
		stats, err := client.Fetch(t.Context(), db, selection, appending, options)
		require.NoError(t, err)
		return stats
	}
	offline := func(r atlas.Result) bool { return r.ProbeID == 2 }
	uploaded := slices.DeleteFunc(slices.Clone(results), offline)

	assert.Zero(t, fetch().Written, "no result has been uploaded yet")
	server.Add(uploaded...)
	server.Fail(atlastest.Cut(190), atlastest.Throttle(0))
	fetch()
	mustHold(t, db, slices.DeleteFunc(slices.Clone(uploaded), func(r atlas.Result) bool { return r.Start.After(selection.To) }))
	assert.Zero(t, fetch().Written)

	server.Add(slices.DeleteFunc(slices.Clone(results), func(r atlas.Result) bool { return !offline(r) })...)
	selection.To = time.Time{}
	fetch()
	mustHold(t, db, results)

	selection.Probes, options.Window = []int{1, 2}, 0
	assert.Zero(t, fetch().Written, "other windows hold the same traces")
	history, err := db.History(t.Context(), "fetched")
	require.NoError(t, err)
	assert.Contains(t, history[0].Source, server.URL)
	assert.Equal(t, "measurements 5001,5004 to 2026-06-01T01:10:00Z", history[0].Selection)

	requests := len(server.Requests())
	_, err = client.Fetch(t.Context(), db, selection, store.Destination{Table: "fetched"}, options)
	require.ErrorIs(t, err, store.ErrNotEmpty)
	assert.Len(t, server.Requests(), requests, "a refused destination costs no download")
}

func TestAFetchResumesButReadsRecentWindowsAgain(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	recent := atlastest.Measurement{ID: 1, Start: time.Now().Truncate(time.Hour).Add(-3 * time.Hour), Probes: 2}
	recent.Stop = recent.Start.Add(2*time.Hour - time.Second)
	server, client := serve(t, atlastest.Options{Measurements: []atlastest.Measurement{recent, mesh}})
	db, results := storetest.Open(t), append(recent.Generate(1), mesh.Generate(1)...)
	server.Add(results[1:]...)
	fetch := func(faults ...atlastest.Fault) (requested [][2]int64, err error) {
		before := len(server.Requests())
		server.Fail(faults...)
		_, err = client.Fetch(t.Context(), db, atlasapi.Selection{Measurements: []int{recent.ID, mesh.ID}}, appending, inTurn(time.Hour))
		return boundsOf(server)[before:], err
	}
	fine, refusal, start := atlastest.Fault{}, atlastest.Status(http.StatusBadRequest), recent.Start.Unix()-monday.Unix()
	recentWindows := [][2]int64{{start, start + 3600}, {start + 3600, start + 7200}}

	_, err := fetch(fine, atlastest.Cut(190), refusal) // some of the second window's results have been passed on
	require.ErrorContains(t, err, "measurement 5001, 2026-06-01T01:00:00Z")
	requested, err := fetch(fine, fine, fine, refusal)
	require.ErrorContains(t, err, "measurement 1,")
	assert.Equal(t, append([][2]int64{{3600, 7200}, {7200, 7201}}, recentWindows...), requested)
	_, err = db.Describe(t.Context(), "fetched")
	require.ErrorIs(t, err, store.ErrNoTable)

	server.Add(results[0]) // late
	requested, err = fetch()
	require.NoError(t, err)
	assert.Equal(t, recentWindows, requested)
	mustHold(t, db, results)
}

func TestSmallWindowsThatShareACheckpointAreRepeatedTogether(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server, client := serve(t, atlastest.Options{})
	db, options := storetest.Open(t), inTurn(10*time.Minute)
	server.Fail(append(make([]atlastest.Fault, 11), atlastest.Status(http.StatusBadRequest))...)
	_, err := client.Fetch(t.Context(), db, all, appending, options)
	require.ErrorContains(t, err, "2026-06-01T01:50:00Z to ")
	_, err = client.Fetch(t.Context(), db, all, appending, options)
	require.NoError(t, err)
	assert.Equal(t, [][2]int64{{6000, 6600}, {6600, 7200}, {7200, 7201}}, boundsOf(server)[12:])
	mustHold(t, db, mesh.Generate(1))
}

func TestThePrograms(t *testing.T) {
	t.Parallel()
	engine := storetest.Start(t)
	private := mesh
	private.Private = true
	server, _ := serve(t, atlastest.Options{Measurements: []atlastest.Measurement{private}, Key: "0f1e-secret"})
	server.Add(mesh.Generate(1)...)
	run := func(code int, program, args string) string {
		t.Helper()
		command := exec.Command(program, strings.Fields(args)...)
		command.Dir = t.TempDir()
		command.Env = append(os.Environ(), "MPAT_CLICKHOUSE="+engine.DSN(), "MPAT_DATABASE=", "MPAT_ATLAS_ENDPOINT="+server.URL, "ATLAS_API_KEY=0f1e-secret")
		out, _ := command.CombinedOutput()
		require.Equal(t, code, command.ProcessState.ExitCode(), "%s: %s", args, out)
		assert.NotContains(t, string(out), "secret")
		return string(out)
	}

	fetch := testenv.Build(t, "fetch-atlas-results")
	server.Fail(atlastest.Throttle(0), atlastest.Cut(3))
	run(0, fetch, "fetched --measurement 5001 --probes 1,2 --probes 3 --from 2026-06-01T01:00 --to 2026-06-01 --retry-delay 0")
	mustHold(t, storetest.Connect(t, engine.DSN(), store.Options{}),
		slices.DeleteFunc(mesh.Generate(1), func(r atlas.Result) bool { return r.ProbeID > 3 || r.Start.Before(monday.Add(time.Hour)) }))
	assert.Contains(t, run(1, fetch, "other --measurement 5001,7"), "measurement 7: there is no such measurement")
	for _, args := range []string{"other", "other --measurement x", "other --measurement 1 --window 1s", "other --measurement 1 --from 2026-06-02 --to 2026-06-01"} {
		run(2, fetch, args)
	}

	export := testenv.Build(t, "traces-to-atlas")
	assert.Contains(t, run(0, export, "fetched out --where agent_name!='atlas-3'"), "8 results written to "+filepath.Join("out", "fetched.json.gz"))
	run(2, export, "fetched out --public-address 10.0.4.2")
}
