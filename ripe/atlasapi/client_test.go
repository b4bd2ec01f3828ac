package atlasapi_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/ripe/atlasapi"
	"github.com/mpat-go/mpat/ripe/atlasapi/atlastest"
)

var (
	monday = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	// mesh has 400 results, which fill more than two batches. The results of probe 1 fall
	// exactly on the ends of windows.
	mesh = atlastest.Measurement{ID: 5001, Start: monday, Stop: monday.Add(2 * time.Hour), Probes: 50}
	all  = atlasapi.Selection{Measurements: []int{mesh.ID}}
)

// serve starts a fake, by default with mesh and its results, and a client that retries without
// delay.
func serve(t *testing.T, options atlastest.Options) (*atlastest.Server, *atlasapi.Client) {
	t.Helper()
	var results []atlas.Result
	if options.Measurements == nil {
		options.Measurements, results = []atlastest.Measurement{mesh}, mesh.Generate(1)
	}
	server := atlastest.NewServer(options)
	t.Cleanup(server.Close)
	server.Add(results...)
	return server, connect(t, atlasapi.Options{Endpoint: server.URL})
}

func connect(t *testing.T, options atlasapi.Options) *atlasapi.Client {
	t.Helper()
	options.RetryDelay = time.Microsecond
	client, err := atlasapi.NewClient(options)
	require.NoError(t, err)
	return client
}

// inTurn returns options with one worker, so that the requests meet the server's faults in
// order. A window of 0 selects the default.
func inTurn(window time.Duration) atlasapi.FetchOptions {
	return atlasapi.FetchOptions{Window: window, Workers: 1}
}

// texts converts results to a form that is quick to compare and independent of their order.
func texts(results []atlas.Result) []string {
	var lines []string
	for _, r := range results {
		lines = append(lines, string(r.AppendJSON(nil)))
	}
	slices.Sort(lines)
	return lines
}

func download(t *testing.T, client *atlasapi.Client, selection atlasapi.Selection, window time.Duration) (_ []string, counts map[string]int64, _ error) {
	t.Helper()
	var results []atlas.Result
	stats, err := mpat.From(client.Results(selection, inTurn(window))).Run(t.Context(), mpat.SinkFunc[atlas.Result](func(_ context.Context, batch []atlas.Result) error {
		results = append(results, batch...)
		return nil
	}))
	return texts(results), stats.Counts, err
}

func mustGet(t *testing.T, want []atlas.Result, client *atlasapi.Client, selection atlasapi.Selection, window time.Duration) (counts map[string]int64) {
	t.Helper()
	got, counts, err := download(t, client, selection, window)
	require.NoError(t, err)
	require.Len(t, got, len(want))
	require.True(t, slices.Equal(texts(want), got), "other results than the server has")
	return counts
}

func boundsOf(server *atlastest.Server) (bounds [][2]int64) {
	for _, r := range server.Requests() {
		start, _ := strconv.ParseInt(r.Parameters.Get("start"), 10, 64)
		stop, _ := strconv.ParseInt(r.Parameters.Get("stop"), 10, 64)
		bounds = append(bounds, [2]int64{start - monday.Unix(), stop - monday.Unix()})
	}
	return bounds
}

func TestEachResultArrivesOnceThroughAFault(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]atlastest.Fault{
		"a cut within a result":     atlastest.Cut(300),
		"a cut between results":     atlastest.EndEarly(300),
		"only the bracket is lost":  atlastest.EndEarly(400),
		"a cut before any result":   atlastest.EndEarly(0),
		"an error in the list":      atlastest.ErrorInList(300),
		"throttling":                atlastest.Throttle(0),
		"a server error":            atlastest.Status(http.StatusServiceUnavailable),
		"an error that is not JSON": atlastest.Body(http.StatusBadGateway, "<h1>Bad Gateway</h1>"),
		"a portal's page":           atlastest.Body(http.StatusOK, "<h1>Log in</h1>"),
		"an error with status 200":  atlastest.Body(http.StatusOK, `{"error":{"status":500}}`),
		"a blank answer":            atlastest.Body(http.StatusOK, "\n"),
	} {
		t.Run(name, func(t *testing.T) {
			server, client := serve(t, atlastest.Options{})
			server.Fail(fault)
			counts := mustGet(t, mesh.Generate(1), client, all, 0)
			assert.Equal(t, [][2]int64{{0, 7201}, {0, 7201}}, boundsOf(server), "the window is repeated whole")
			assert.Zero(t, counts["results that Atlas sent twice"])
		})
	}
}

func TestASilentAnswerIsRepeatedAndASlowReaderIsNot(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server, _ := serve(t, atlastest.Options{})
	server.Fail(atlastest.Stall(300))
	client := connect(t, atlasapi.Options{Endpoint: server.URL, IdleTimeout: 500 * time.Millisecond})
	assert.Positive(t, mustGet(t, mesh.Generate(1), client, all, 0)["retried requests"])

	var got int
	for batch, err := range client.Results(all, inTurn(0)).Batches(t.Context()) {
		require.NoError(t, err)
		if got == 0 {
			time.Sleep(time.Second)
		}
		got += len(batch)
	}
	assert.Equal(t, 400, got)
}

func TestLeavingEndsAStalledRequest(t *testing.T) {
	t.Parallel()
	server, _ := serve(t, atlastest.Options{})
	server.Fail(atlastest.Stall(300))
	for batch, err := range connect(t, atlasapi.Options{Endpoint: server.URL, IdleTimeout: time.Hour}).Results(all, inTurn(0)).Batches(t.Context()) {
		require.NoError(t, err)
		assert.NotEmpty(t, batch, "results are passed on before their answer has ended")
		break
	}
	assert.Len(t, server.Requests(), 1)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	server, client := serve(t, atlastest.Options{})
	server.FailLookups(atlastest.Throttle(time.Second), atlastest.Cut(0), atlastest.Body(http.StatusOK, "{}"))
	start := time.Now()
	assert.EqualValues(t, 3, mustGet(t, mesh.Generate(1), client, all, 0)["retried requests"])
	assert.GreaterOrEqual(t, time.Since(start), time.Second)
}

func TestAnAnswerThatIsTooLargeIsAskedForInHalves(t *testing.T) {
	t.Parallel()
	for _, status := range []int{0, http.StatusRequestEntityTooLarge, http.StatusGatewayTimeout} {
		_, client := serve(t, atlastest.Options{MaxResults: 150, TooManyStatus: status})
		assert.EqualValues(t, 2, mustGet(t, mesh.Generate(1), client, all, 0)["requests cut in half"])
	}
}

func TestFailuresNameTheWindowAndTheCause(t *testing.T) {
	t.Parallel()
	const detailed = `{"error":{"status":400,"title":"Bad Request","detail":"Invalid input","errors":[{"source":{"parameter":"stop"},"detail":"too late"}]}}`
	for _, c := range []struct {
		fault    atlastest.Fault
		requests int
		want     string
	}{
		{atlastest.Body(http.StatusBadRequest, detailed), 1, "400 Bad Request: Invalid input (stop: too late)"},
		{atlastest.Body(http.StatusGone, `{"status":410,"detail":"Removed."}`), 1, "410 Gone: Removed."},
		{atlastest.Body(http.StatusOK, `[{"timestamp":1},{"timestamp":1,"from":"nowhere"}]`), 1, `result 2: key "from"`},
		{atlastest.Body(http.StatusOK, `[{"`+strings.Repeat("x", 17<<20)), 1, "the limit of 16 MiB"},
		{atlastest.Throttle(0), 10, "after 10 attempts"},
		{atlastest.Cut(0), 2*7 + 10, "the answer broke off: line 1, result 1"}, // halved down to a minute
	} {
		server, client := serve(t, atlastest.Options{})
		server.Fail(slices.Repeat([]atlastest.Fault{c.fault}, 100)...)
		_, _, err := download(t, client, all, 0)
		require.ErrorContains(t, err, "measurement 5001, 2026-06-01T00:00:00Z to ")
		require.ErrorContains(t, err, c.want)
		assert.Len(t, server.Requests(), c.requests, c.want)
	}
}

func TestWindowsShareNoResultAndLoseNone(t *testing.T) {
	t.Parallel()
	from, to := monday.Add(15*time.Minute), monday.Add(90*time.Minute)
	want := slices.DeleteFunc(mesh.Generate(1), func(r atlas.Result) bool { return r.Start.Before(from) || r.Start.After(to) })
	for _, exclusive := range []bool{false, true} {
		server, client := serve(t, atlastest.Options{ExclusiveStop: exclusive})
		selection := atlasapi.Selection{Measurements: []int{mesh.ID, mesh.ID}, From: from.Add(-time.Millisecond), To: to}
		assert.Empty(t, mustGet(t, want, client, selection, 30*time.Minute))
		assert.Equal(t, [][2]int64{{900, 1800}, {1800, 3600}, {3600, 5400}, {5400, 5401}}, boundsOf(server), "the grid does not depend on From")
	}
}

func TestSmallWindowsAreRequestedAheadAndArriveInOrder(t *testing.T) {
	t.Parallel()
	server, one := serve(t, atlastest.Options{})
	four := connect(t, atlasapi.Options{Endpoint: server.URL, IdleTimeout: time.Hour})
	ahead := atlasapi.FetchOptions{Window: 10 * time.Minute, Workers: 4}

	// The second window stalls forever, so five requests arrive only if the client reads
	// ahead. Cancelling must end them all.
	server.Fail(atlastest.Fault{}, atlastest.Stall(0), atlastest.Stall(0), atlastest.Stall(0), atlastest.Stall(0))
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		assert.Eventually(t, func() bool { return len(server.Requests()) == 5 }, time.Minute, time.Millisecond)
	}()
	_, err := mpat.Collect(ctx, four.Results(all, ahead))
	require.ErrorIs(t, err, context.Canceled)

	want, err := mpat.Collect(t.Context(), one.Results(all, inTurn(ahead.Window)))
	require.NoError(t, err)
	server.Fail(atlastest.Fault{}, atlastest.Cut(3), atlastest.Throttle(0), atlastest.EndEarly(5))
	got, err := mpat.Collect(t.Context(), four.Results(all, ahead))
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestBoundsOnTheTimeOfStorageAreNoticed(t *testing.T) {
	t.Parallel()
	_, client := serve(t, atlastest.Options{BoundStored: true})
	_, _, err := download(t, client, all, 30*time.Minute)
	require.ErrorContains(t, err, "by when they were stored")
}

func TestOnlyTrueCopiesAreLeftOut(t *testing.T) {
	t.Parallel()
	server, client := serve(t, atlastest.Options{})
	again, sameSecond := mesh.Generate(1)[7], mesh.Generate(2)[7]
	again.Stored = again.Stored.Add(time.Hour)
	server.Add(again, sameSecond)
	server.Fail(atlastest.Cut(0))
	assert.EqualValues(t, 1, mustGet(t, append(mesh.Generate(1), sameSecond), client, all, 0)["results that Atlas sent twice"])
}

func TestProbesAreSelected(t *testing.T) {
	t.Parallel()
	want := slices.DeleteFunc(mesh.Generate(1), func(r atlas.Result) bool { return r.ProbeID != 3 && r.ProbeID != 40 })
	server, client := serve(t, atlastest.Options{})
	selection := atlasapi.Selection{Measurements: all.Measurements, Probes: []int{40, 3, 40}}
	mustGet(t, want, client, selection, 0)
	for id := range 2000 {
		selection.Probes = append(selection.Probes, 1_000_000+id)
	}
	mustGet(t, want, client, selection, 0)
	assert.Equal(t, "3,40", server.Requests()[0].Parameters.Get("probe_ids"))
	assert.False(t, server.Requests()[1].Parameters.Has("probe_ids"), "so long a list would not fit in a URL")
}

func TestRequestsStayWithinTheMeasurementsLife(t *testing.T) {
	t.Parallel()
	ongoing := atlastest.Measurement{ID: 1, Start: time.Now().Add(-time.Hour)}
	scheduled := atlastest.Measurement{ID: 2, Start: time.Now().Add(time.Hour)}
	busy := atlastest.Measurement{ID: 3, Start: monday, Stop: monday.Add(time.Hour - time.Second), Probes: 12_000, Interval: 30 * time.Minute}
	oneOff := atlastest.Measurement{ID: 4, Start: monday, Stop: monday.Add(10 * time.Minute), Probes: 3, OneOff: true}
	for _, blank := range []bool{false, true} {
		server, client := serve(t, atlastest.Options{Measurements: []atlastest.Measurement{ongoing, scheduled, busy, oneOff}, BlankWhenEmpty: blank})
		server.Add(oneOff.Generate(1)...)
		var notes []string
		ctx := mpat.WithProgress(t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) { notes = append(notes, p.Note) }})
		selection := atlasapi.Selection{Measurements: []int{4, 3, 2, 1}, From: monday.AddDate(-5, 0, 0), To: time.Now().AddDate(5, 0, 0)}
		results, err := mpat.Collect(ctx, client.Results(selection, inTurn(0)))
		require.NoError(t, err)
		assert.Len(t, results, 3)
		assert.Contains(t, strings.Join(notes, "\n"), "measurement 2 did not run in the selected time")

		bounds := slices.Compact(boundsOf(server)) // a blank answer is asked for twice
		last := len(bounds) - 3
		assert.Equal(t, [][2]int64{{0, 1800}, {1800, 3600}, {0, 601}}, bounds[last:], "the busy one gets short windows")
		assert.Equal(t, ongoing.Start.Unix(), monday.Unix()+bounds[0][0])
		assert.LessOrEqual(t, monday.Unix()+bounds[last-1][1], time.Now().Unix()+1)
	}
}

func TestEveryMeasurementIsCheckedBeforeAnyDownload(t *testing.T) {
	t.Parallel()
	for _, denied := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		server, client := serve(t, atlastest.Options{
			Measurements: []atlastest.Measurement{mesh, {ID: 6001, Type: "ping"}, {ID: 6002, Private: true}},
			Key:          "secret", DeniedStatus: denied, FlatErrors: denied == http.StatusForbidden,
		})
		for id, want := range map[int]error{6001: atlasapi.ErrNotTraceroute, 6002: atlasapi.ErrDenied, 6003: atlasapi.ErrNotFound} {
			_, counts, err := download(t, client, atlasapi.Selection{Measurements: []int{mesh.ID, id}}, 0)
			require.ErrorIs(t, err, want)
			require.ErrorContains(t, err, fmt.Sprint("measurement ", id))
			assert.NotContains(t, err.Error(), "{", "the reason is taken out of its object")
			assert.Empty(t, counts, "nothing is retried")
		}
		assert.Empty(t, server.Requests())
	}
}

func TestTheKeyGoesOnlyToItsHost(t *testing.T) {
	const key = "0f1e2d3c-secret"
	private := mesh
	private.Private = true
	server, _ := serve(t, atlastest.Options{Measurements: []atlastest.Measurement{private}, Key: key})
	other, _ := serve(t, atlastest.Options{})
	t.Setenv("MPAT_ATLAS_ENDPOINT", server.URL+"/api/v2/")
	t.Setenv("ATLAS_API_KEY", key+"\n")
	client := connect(t, atlasapi.OptionsFromEnv())

	server.Fail(atlastest.Redirect(server.URL), atlastest.Redirect(other.URL))
	mustGet(t, mesh.Generate(1), client, all, 0)
	require.Len(t, server.Requests(), 2)
	for _, request := range server.Requests() {
		assert.Equal(t, "Key "+key, request.Authorization)
		assert.NotContains(t, request.Parameters.Encode(), key)
	}
	assert.Empty(t, other.Requests()[0].Authorization)

	server.Fail(atlastest.Body(http.StatusBadRequest, "bad header Authorization: Key "+key))
	_, _, err := download(t, client, all, 0)
	require.ErrorContains(t, err, "Authorization: Key [hidden]")

	_, _, err = download(t, connect(t, atlasapi.Options{Endpoint: server.URL, Key: "expired"}), all, 0)
	require.ErrorIs(t, err, atlasapi.ErrDenied)
	_, err = atlasapi.NewClient(atlasapi.Options{Endpoint: server.URL, Key: "Key " + key})
	require.Error(t, err)
	assert.NotContains(t, err.Error(), key)
}

func TestBadSelectionsAreRefused(t *testing.T) {
	t.Parallel()
	server, client := serve(t, atlastest.Options{Measurements: []atlastest.Measurement{{ID: 1}}})
	for want, selection := range map[string]atlasapi.Selection{
		"no measurement":    {},
		"must be positive":  {Measurements: []int{1}, Probes: []int{0}},
		"ends before":       {Measurements: []int{1}, From: monday, To: monday.Add(-time.Second)},
		"1000000 windows; ": {Measurements: []int{1}},
	} {
		_, _, err := download(t, client, selection, time.Minute)
		require.ErrorContains(t, err, want)
	}
	assert.Empty(t, server.Requests())

	ids, err := atlasapi.ParseIDs(" 5001, #5004;7\r\n")
	require.NoError(t, err)
	assert.Equal(t, []int{5001, 5004, 7}, ids)
	for _, list := range []string{"", " ,", "0", "-1", "1-5", "5001/../1"} {
		_, err := atlasapi.ParseIDs(list)
		require.Error(t, err, list)
	}
	_, _, err = download(t, client, all, time.Second)
	assert.ErrorContains(t, err, "at least 1m0s")
}

func TestRecordedResultsArriveOnce(t *testing.T) {
	t.Parallel()
	recording := testenv.Shared(t, "data/atlas-api/msm-23449934.txt.gz")
	want, err := mpat.Collect(t.Context(), atlas.Files(recording))
	require.NoError(t, err)
	require.Len(t, want, 1000)
	file, err := os.Open(recording)
	require.NoError(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	text, err := io.ReadAll(unzipped)
	require.NoError(t, err)

	m := atlastest.Measurement{ID: 23449934, Start: time.Unix(1574867110, 0), Stop: time.Unix(1574868278, 0)}
	server, client := serve(t, atlastest.Options{Measurements: []atlastest.Measurement{m}})
	require.NoError(t, server.AddJSON(slices.Collect(strings.Lines(string(text)))...))
	server.Fail(atlastest.Cut(150), atlastest.Throttle(0), atlastest.Fault{}, atlastest.EndEarly(200), atlastest.ErrorInList(130))
	mustGet(t, want, client, atlasapi.Selection{Measurements: []int{m.ID}}, 330*time.Second)
}

func TestRecordedMeasurementsAreDescribed(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(testenv.Shared(t, "data/atlas-api/measurements-page.json"))
	require.NoError(t, err)
	var page struct{ Results []json.RawMessage }
	require.NoError(t, json.Unmarshal(text, &page))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i, _ := strconv.Atoi(path.Base(r.URL.Path))
		_, _ = w.Write(page.Results[i])
	}))
	defer server.Close()

	client, types := connect(t, atlasapi.Options{Endpoint: server.URL, Attempts: 1}), map[string]int{}
	for i := range page.Results {
		m, err := client.Measurement(t.Context(), i)
		require.NoError(t, err)
		if types[m.Type]++; m.Type == "traceroute" && types[m.Type] == 1 {
			assert.Equal(t, []any{6, "ICMP", "Ongoing", int64(1589992453), true, 15 * time.Minute, 595, 57120},
				[]any{m.Family, m.Protocol, m.Status, m.Start.Unix(), m.Stop.IsZero(), m.Interval, m.Probes, m.ResultsPerDay})
		}
	}
	assert.Equal(t, map[string]int{"traceroute": 118, "ping": 118, "http": 118}, types)
}
