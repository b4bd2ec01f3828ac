package iris_test

import (
	"bytes"
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// accepting is a transport that simulates a server which supports only the named encoding.
type accepting string

func (a accepting) RoundTrip(r *http.Request) (*http.Response, error) {
	if r = r.Clone(r.Context()); r.Header.Get("Accept-Encoding") != "" {
		r.Header.Set("Accept-Encoding", string(a))
	}
	return http.DefaultTransport.RoundTrip(r)
}

var endings = map[iristest.Ending]string{
	iristest.Cut:             "unexpected EOF",
	iristest.CleanCut:        "unexpected EOF",
	iristest.BareException:   "Code: 241. DB::Exception: injected fault",
	iristest.MarkedException: "Code: 241. DB::Exception: injected fault",
	iristest.TaggedException: "Code: 241. DB::Exception: injected fault",
	iristest.ProxyTimeout:    `timeout for user "guesthouse" exceeded`,
}

func TestBrokenAnswersNeverPass(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	selection, _ := r.addOne(iristest.Generated{Prefixes: 10})
	for _, encoding := range []accepting{"frames", "zstd", "gzip", "identity"} {
		r.logIn(iristest.Ordinary, func(o *iris.Options) { o.HTTPClient, o.Attempts = &http.Client{Transport: encoding}, 1 })
		if encoding != "frames" {
			r.client.AssumeSlowLink()
		}
		for ending, message := range endings {
			// In the last case, the text is exactly as long as the data that it replaces.
			for _, after := range []int{0, 20_000, -max(1, len(ending.Text()))} {
				r.spoil(1, chunk, iristest.Fault{Ending: ending, After: after})
				rows, err := mpat.Collect(t.Context(), r.client.Results(selection, iris.FetchOptions{}))
				assert.Empty(t, rows)
				require.ErrorIs(t, err, store.ErrIncomplete, "%s, ending %d after %d", encoding, ending, after)
				assert.ErrorContains(t, err, message, "%s, ending %d after %d", encoding, ending, after)
			}
		}
	}
}

func TestChunksAreRetriedWithoutDuplicates(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	selection, table := r.addOne(iristest.Generated{Prefixes: 20})
	faults := []iristest.Fault{{Status: 502}, {Status: 504}, {Status: 429}}
	for ending := range endings {
		faults = append(faults, iristest.Fault{Ending: ending, After: -max(1, len(ending.Text()))})
	}
	for _, fault := range faults {
		r.spoil(2, chunk, fault)
		assert.EqualValues(t, 2, r.fetchExactly(selection, iris.FetchOptions{ChunkRows: 1000}, table).Counts["retried requests"])
	}

	rows := r.count("out")
	r.spoil(100, chunk, iristest.Fault{Ending: iristest.BareException, After: 999})
	_, err := r.fetch(selection, iris.FetchOptions{})
	require.ErrorContains(t, err, "after 5 attempts")
	require.ErrorContains(t, err, "MEMORY_LIMIT_EXCEEDED")
	assert.Equal(t, rows, r.count("out"))
}

func TestCutAfterPartOfAChunkIsStored(t *testing.T) {
	r := newRig(t, iristest.Options{})
	selection, table := r.addOne(iristest.Generated{Prefixes: 4000})
	r.spoil(1, chunk, iristest.Fault{Ending: iristest.CleanCut, After: -1})
	assert.EqualValues(t, 1, r.fetchExactly(selection, iris.FetchOptions{}, table).Counts["retried requests"])
}

// The client's clock moves only when a chunk is requested or inserted, so the speed of the
// machine cannot change the outcome. With one worker, the chunks are timed one after another.
func TestFramesPassThroughUntilTheLinkProvesSlow(t *testing.T) {
	testenv.Slow(t)
	const insertTime = time.Second
	for name, c := range map[string]struct {
		downloadTime time.Duration
		slow         bool
	}{
		"at the threshold":   {4 * insertTime, false},
		"over the threshold": {4*insertTime + 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, iristest.Options{})
			selection, table := r.addOne(iristest.Generated{Prefixes: 50})
			var elapsed, passedOn atomic.Int64
			r.client.SetLinkClock(func() time.Time { return june.Add(time.Duration(elapsed.Load())) })
			r.Intercept(func(request iristest.Request) (none iristest.Fault) {
				if request.IsChunk() {
					elapsed.Add(int64(c.downloadTime))
				}
				return none
			})
			r.engine.Intercept(func(_ bool, data []byte) bool {
				inserts := int64(bytes.Count(data, []byte("decompress=1")))
				passedOn.Add(inserts)
				elapsed.Add(inserts * int64(insertTime))
				return true
			})
			r.fetchExactly(selection, iris.FetchOptions{ChunkRows: 1000, Workers: 1, Full: true}, table)

			chunks := r.requests(chunk)
			require.Greater(t, len(chunks), 2)
			framed := len(chunks)
			if c.slow {
				framed = 2 // the client judges the link after two chunks
			}
			for i, request := range chunks {
				want := "enable_http_compression=1"
				if i < framed {
					want = "compress=1"
				}
				assert.Contains(t, request.URI, want, "chunk %d", i)
			}
			assert.EqualValues(t, framed, passedOn.Load(), "the destination gets the frames as they are")
		})
	}
}

func TestPlanningSurvivesFaults(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	selection, table := r.addOne(iristest.Generated{Prefixes: 20})
	for ending := range endings {
		var n atomic.Int64
		r.Intercept(func(request iristest.Request) (fault iristest.Fault) {
			if request.SQL != "" && !request.IsChunk() && n.Add(1)%2 == 1 {
				fault = iristest.Fault{Ending: ending, After: -5}
			}
			return fault
		})
		assert.EqualValues(t, 6, r.fetchExactly(selection, iris.FetchOptions{ChunkRows: 1000}, table).Counts["retried requests"])
	}
}

func TestRealExceptionAfterStatus200(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{Settings: map[string]string{
		"max_threads": "1", "max_block_size": "8192", "max_result_rows": "150000", "http_response_buffer_size": "0",
	}})
	selection, _ := r.addOne(iristest.Generated{Prefixes: 2000})
	r.logIn(iristest.Ordinary, func(o *iris.Options) { o.Attempts = 1 })
	_, err := r.fetch(selection, iris.FetchOptions{})
	require.ErrorContains(t, err, "the database broke off: Code: 396. DB::Exception: Limit for result exceeded")
}

func TestStallEndsAndSlownessDoesNot(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{Link: iristest.Link{ConnectionBandwidth: 150_000}})
	selection, table := r.addOne(iristest.Generated{Prefixes: 800})
	r.logIn(iristest.Ordinary, func(o *iris.Options) { o.IdleTimeout = 1500 * time.Millisecond })
	r.spoil(1, chunk, iristest.Fault{Ending: iristest.Stall, After: 100})
	stats := r.fetchExactly(selection, iris.FetchOptions{}, table)
	assert.Contains(t, r.noted(), "the server sent nothing for 1.5s")
	assert.Greater(t, stats.Elapsed, 3*time.Second, "the good answer outlasted the timeout too")

	ctx, cancel := context.WithCancel(t.Context())
	r.Intercept(func(iristest.Request) iristest.Fault { cancel(); return iristest.Fault{Ending: iristest.Stall} })
	_, err := mpat.Collect(ctx, r.client.Results(selection, iris.FetchOptions{}))
	require.ErrorIs(t, err, context.Canceled)
}

func TestCredentialsKnownLateAndVoidedEarly(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{NewUserDelay: 300 * time.Millisecond})
	selection, table := r.addOne(iristest.Generated{Prefixes: 50})
	r.logIn(iristest.Ordinary, func(o *iris.Options) { o.Attempts = 1 })
	r.before(3, chunk, func() { r.ExpireCredentials(); r.ExpireTokens() })
	r.fetchExactly(selection, iris.FetchOptions{ChunkRows: 500}, table)
	assert.Len(t, r.requests(containing("/login")), 2)
	assert.Len(t, r.requests(containing("/services")), 3, "the first, one refused for its token, and one for all workers")
}

func TestCredentialsAreRenewedBeforeTheyExpire(t *testing.T) {
	testenv.Slow(t)
	const lifetime = 2 * time.Second
	r := newRig(t, iristest.Options{CredentialLifetime: lifetime})
	selection, _ := r.addOne(iristest.Generated{})
	collect(t, r.client.Results(selection, iris.FetchOptions{}))
	time.Sleep(lifetime)
	before := len(r.Requests())
	collect(t, r.client.Results(selection, iris.FetchOptions{}))
	assert.Contains(t, r.Requests()[before+1].URI, "/services", "no query is sent with the old ones")
}

func TestNoCredentialService(t *testing.T) {
	r := newRig(t, iristest.Options{NoCredentials: true})
	selection, _ := r.addOne(iristest.Generated{})
	_, err := r.fetch(selection, iris.FetchOptions{})
	require.ErrorContains(t, err, "issues no database credentials")
}

func TestUserWhoMayChangeNoSetting(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{NoCompression: true})
	selection, table := r.addOne(iristest.Generated{Prefixes: 20})
	r.fetchExactly(selection, iris.FetchOptions{ChunkRows: 500}, table)
	assert.Len(t, r.requests(containing("enable_http_compression")), 1)
}

func TestDestinationRestartsDuringAFetch(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, iristest.Options{})
	selection, table := r.addOne(iristest.Generated{Prefixes: 40})
	destination := storetest.Start(t)
	r.db = storetest.Connect(t, destination.DSN(), store.Options{})
	r.before(3, chunk, func() { destination.Kill(); destination.Restart() })
	r.fetchExactly(selection, iris.FetchOptions{ChunkRows: 500}, table)
}
