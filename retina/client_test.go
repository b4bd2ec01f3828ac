package retina_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/retina"
	rt "github.com/mpat-go/mpat/retina/retinatest"
)

type counts = map[string]int64

func serve(t *testing.T, scripts ...rt.Script) *rt.Server {
	server := rt.NewServer(scripts...)
	t.Cleanup(server.Close)
	return server
}

func connect(t *testing.T, endpoint string, options retina.Options) *retina.Client {
	options.Endpoint, options.RetryDelay = endpoint, time.Microsecond
	client, err := retina.NewClient(options)
	require.NoError(t, err)
	return client
}

// read runs a client until it ends, or until it has yielded stopAt FIEs.
func read(t *testing.T, client *retina.Client, stopAt int) (fies []fie.FIE, _ counts, _ error) {
	stopped, stop := context.WithCancel(t.Context())
	defer stop()
	stats, err := client.FIEs().StopOn(stopped.Done()).Run(t.Context(), mpat.SinkFunc[fie.FIE](func(_ context.Context, batch []fie.FIE) error {
		if fies = append(fies, batch...); len(fies) == stopAt {
			stop()
		}
		return nil
	}))
	assert.LessOrEqual(t, len(takeIdentities(t, fies)), 1, "one run is one capture")
	return fies, stats.Counts, err
}

// takeIdentities clears the fields that the client adds to the FIEs, and returns their
// measurement ids.
func takeIdentities(t *testing.T, fies []fie.FIE) map[string]bool {
	captures := map[string]bool{}
	for i := range fies {
		f := &fies[i]
		if f.Platform != "retina" || !captures[f.MeasurementID] {
			require.Equal(t, "retina", f.Platform)
			require.Regexp(t, `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ-[a-z2-7]{6}$`, f.MeasurementID)
		}
		captures[f.MeasurementID] = true
		f.Platform, f.MeasurementID = "", ""
	}
	return captures
}

// shifted returns FIEs with their sequence numbers raised.
func shifted(fies []fie.FIE, by uint64) []fie.FIE {
	fies = slices.Clone(fies)
	for i := range fies {
		fies[i].SequenceNumber += by
	}
	return fies
}

// faulty returns a stream with every fault that a capture survives, and the expected result.
func faulty(t *testing.T) (*rt.Server, []fie.FIE, counts) {
	f := rt.Generate(1, 3000)
	server := serve(t,
		rt.Script{rt.Cut()},
		rt.Script{rt.Status(503)},
		rt.Script{rt.Skip(2), rt.Send(f[:1500]...), rt.Skip(5), rt.Send(f[1500:1600]...), rt.Raw(rt.Line(f[1600])[:200]), rt.Cut()},
		rt.Script{rt.Status(502)},
		rt.Script{rt.Status(404)},
		rt.Script{rt.Raw("back soon\n")},
		rt.Script{rt.Send(f[1600:1700]...), rt.Raw("{}\n\r\n\x00\xff\n" + strings.Repeat("x", 600_000) + "\n"), rt.Send(f[1700:2000]...), rt.Stall()},
		rt.Script{rt.Stall()},
		rt.Script{rt.Skip(10), rt.Send(f[2000:]...)},
	)
	return server, slices.Concat(shifted(f[:1500], 2), shifted(f[1500:2000], 7), shifted(f[2000:], 17)),
		counts{"reconnects": 8, "gaps in the sequence": 3, "FIEs missing in gaps": 17, "cut lines": 1, "malformed lines": 4}
}

func TestFaultsLoseNothingAndAreCounted(t *testing.T) {
	t.Parallel()
	server, want, wantCounts := faulty(t)
	fies, got, err := read(t, connect(t, server.URL, retina.Options{IdleTimeout: time.Second}), 0)
	require.NoError(t, err)
	assert.Equal(t, wantCounts, got)
	assert.Equal(t, want, fies)
}

func TestLinesAreNotChunks(t *testing.T) {
	want := rt.Generate(2, 3)
	var script rt.Script
	for piece := range slices.Chunk([]byte(rt.Line(want[0])+"\n"+rt.Line(want[1])+"\r\n"+rt.Line(want[2])), 7) {
		script = append(script, rt.Raw(string(piece)))
	}
	fies, got, err := read(t, connect(t, serve(t, script).URL, retina.Options{}), 0)
	require.NoError(t, err)
	assert.Equal(t, want, fies)
	assert.Empty(t, got)
}

func TestLineLimit(t *testing.T) {
	f := rt.Generate(2, 2)
	padded := func(f fie.FIE, length int) string { return fmt.Sprintf("%*s\n", length, rt.Line(f)) }
	fies, got, err := read(t, connect(t, serve(t, rt.Script{rt.Raw(padded(f[0], 64<<10) + padded(f[1], 64<<10+1))}).URL, retina.Options{}), 0)
	require.NoError(t, err)
	assert.Equal(t, f[:1], fies)
	assert.Equal(t, counts{"malformed lines": 1}, got)
}

func TestOddLinesAreKept(t *testing.T) {
	want := rt.Generate(2, 4)
	sent := slices.Clone(want)
	sent[2].SequenceNumber, sent[3].SequenceNumber = 0, 1
	sent[1].Near = fie.NewHop(3, want[1].Destination, want[1].Produced, -3*time.Second)
	want[1].Near = fie.NewHop(3, want[1].Destination, want[1].Produced, 0)
	var script rt.Script
	for _, f := range sent {
		script = append(script, rt.Raw(rt.Line(f)+"\n"))
	}
	fies, got, err := read(t, connect(t, serve(t, script).URL, retina.Options{}), 0)
	require.NoError(t, err)
	assert.Equal(t, want, fies)
	assert.Equal(t, counts{"steps back in the sequence": 1, "negative round-trip times stored as 0": 1}, got)
}

func TestFollow(t *testing.T) {
	f := rt.Generate(3, 20)
	for follow, want := range map[bool][]fie.FIE{false: f[:10], true: f} {
		server := serve(t, rt.Script{rt.Send(f[:10]...)}, rt.Script{}, rt.Script{rt.Send(f[10:]...)})
		fies, _, err := read(t, connect(t, server.URL, retina.Options{Follow: follow, BatchSize: 1}), len(f))
		require.NoError(t, err)
		assert.Equal(t, want, fies)
	}
}

func TestADurationOutlastsCleanEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// A proxy that ends each body cleanly, after one FIE and a minute.
		proxy := roundTripper(func(r *http.Request) (*http.Response, error) {
			select {
			case <-time.After(time.Minute):
				return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(rt.Line(rt.Generate(1, 1)[0]) + "\n"))}, nil
			case <-r.Context().Done():
				return nil, r.Context().Err()
			}
		})
		start := time.Now()
		options := retina.Options{Duration: time.Hour, IdleTimeout: 2 * time.Minute, HTTPClient: &http.Client{Transport: proxy}}
		fies, got, err := read(t, connect(t, "http://retina.invalid", options), 0)
		require.NoError(t, err)
		assert.Equal(t, time.Hour, time.Since(start))
		assert.Len(t, fies, 59)
		assert.Equal(t, counts{"reconnects": 59}, got)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestEachRunIsItsOwnCapture(t *testing.T) {
	script := rt.Script{rt.Send(rt.Generate(1, 2)...)}
	pipeline := connect(t, serve(t, script, script).URL, retina.Options{}).FIEs()
	var all []fie.FIE
	for range 2 {
		start := time.Now().Truncate(time.Second)
		fies, err := mpat.Collect(t.Context(), pipeline)
		require.NoError(t, err)
		named, err := time.Parse(time.RFC3339, fies[0].MeasurementID[:20])
		require.NoError(t, err)
		assert.WithinRange(t, named, start, time.Now())
		all = append(all, fies...)
	}
	assert.Len(t, takeIdentities(t, all), 2)
}

func TestACleanEndInTheMiddleOfALineIsACut(t *testing.T) {
	f := rt.Generate(3, 2)
	line := rt.Line(f[1])
	for _, length := range []int{1, 100, len(line) - 1} {
		half := rt.Raw(line[:length])
		server := serve(t, rt.Script{half}, rt.Script{rt.Send(f[0]), half}, rt.Script{rt.Send(f[1])})
		fies, got, err := read(t, connect(t, server.URL, retina.Options{}), 0)
		require.NoError(t, err)
		assert.Equal(t, f, fies)
		assert.Equal(t, counts{"reconnects": 2, "cut lines": 2}, got)
	}
}

func TestHalfALineBetraysACutThroughAnOldProxy(t *testing.T) {
	f := rt.Generate(3, 2)
	bodies := make(chan string, 2)
	bodies <- rt.Line(f[0]) + "\n" + rt.Line(f[1])[:100]
	bodies <- rt.Line(shifted(f[1:], ^uint64(0))[0]) + "\n"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Transfer-Encoding", "identity") // the body ends when the connection does
		fmt.Fprint(w, <-bodies)
	}))
	defer server.Close()
	fies, got, err := read(t, connect(t, server.URL, retina.Options{}), 0)
	require.NoError(t, err)
	assert.Equal(t, f, fies)
	assert.Equal(t, counts{"reconnects": 1, "cut lines": 1}, got)
}

func TestAWrongURLFailsAtOnce(t *testing.T) {
	server := serve(t)
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Swagger</html>") }))
	defer page.Close()
	endpoints := map[string]string{
		"404 Not Found":          strings.Replace(server.URL, "//", "//me:secret@", 1) + "s?key=secret",
		"dial tcp":               "http://" + closed.Addr().String(),
		"HTTP response to HTTPS": strings.Replace(server.URL, "http", "https", 1),
		"not a Retina stream: its content type is text/html": page.URL,
		`line 1: it has no destination`:                      serve(t, rt.Script{rt.Raw(`{"status":"ok"}`)}).URL,
		"not a Retina stream: line 1: invalid":               serve(t, rt.Script{rt.Raw(strings.Repeat("a,b\n", 1000)), rt.Stall()}).URL,
		"line 1: it is over the limit of 64":                 serve(t, rt.Script{rt.Raw(strings.Repeat("x", 65<<20)), rt.Stall()}).URL,
	}
	require.NoError(t, closed.Close())
	for want, endpoint := range endpoints {
		_, got, err := read(t, connect(t, endpoint, retina.Options{Follow: true}), 0)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
		assert.Zero(t, got["reconnects"], want)
	}
}

func TestAnEndpointThatStopsBeingAStreamFailsInTheEnd(t *testing.T) {
	f := rt.Generate(4, 5)
	server := serve(t, append([]rt.Script{{rt.Send(f...), rt.Cut()}}, slices.Repeat([]rt.Script{{rt.Raw("moved\n")}}, 10)...)...)
	fies, _, err := read(t, connect(t, server.URL, retina.Options{}), 0)
	assert.ErrorIs(t, err, retina.ErrNotStream)
	assert.Equal(t, f, fies)
	assert.Equal(t, 11, server.Connections())
}

func TestAServerThatIsGoneIsTriedAgain(t *testing.T) {
	server := serve(t, rt.Script{rt.Send(rt.Generate(4, 1)...), rt.Stall()})
	stats, err := connect(t, server.URL, retina.Options{BatchSize: 1, Attempts: 13}).FIEs().Run(t.Context(), mpat.SinkFunc[fie.FIE](func(context.Context, []fie.FIE) error {
		server.Close()
		return nil
	}))
	assert.ErrorContains(t, err, "after 13 attempts")
	assert.EqualValues(t, 12, stats.Counts["reconnects"])
}

func TestRefusedOptions(t *testing.T) {
	for _, options := range []retina.Options{{Endpoint: "retina.invalid/stream"}, {BatchSize: -1}, {Duration: -1}, {HTTPClient: &http.Client{Timeout: time.Minute}}} {
		_, err := retina.NewClient(options)
		assert.Error(t, err, "%+v", options)
	}
}
