package ripe_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/ripe/ripetest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var announced = map[uint32][]string{
	3356: {"4.0.0.0/9", "2001:1900::/32", "4.0.0.0/8", "4.0.0.0/8", "0.0.0.0/0", "::/0", "10.0.0.0/8", "4.2.2.2/32"},
	174:  {"38.0.0.0/8", "4.0.0.0/9"},
}

// stored is what a fetch of both ASes at dawn leaves in a table.
var stored = []string{
	"174 ::ffff:4.0.0.0 9 4 2026-06-01 08:00:00", "174 ::ffff:38.0.0.0 8 4 2026-06-01 08:00:00",
	"3356 ::ffff:4.0.0.0 8 4 2026-06-01 08:00:00", "3356 ::ffff:4.0.0.0 9 4 2026-06-01 08:00:00", "3356 2001:1900:: 32 6 2026-06-01 08:00:00",
}

func rowsOf(t *testing.T, db *store.Store, table string) []string {
	return storetest.Rows(t, db, "SELECT asn, network, prefix_len, ip_version, toTimeZone(query_time, 'UTC') FROM "+table+" ORDER BY ALL")
}

func serve(t *testing.T, options ripetest.Options) (*ripetest.Server, *ripe.Client) {
	if options.Prefixes == nil {
		options.Prefixes = announced
	}
	server := ripetest.NewServer(options)
	t.Cleanup(server.Close)
	client, err := ripe.NewClient(ripe.Options{Endpoint: server.URL + "/", Attempts: 3, RetryDelay: time.Millisecond})
	require.NoError(t, err)
	return server, client
}

func TestFetch(t *testing.T) {
	db := storetest.Open(t)
	server, client := serve(t, ripetest.Options{})
	stats, err := client.ASNs(3356, 174, 3356, 64500).On(dawn, ripe.Dawn).Fetch(t.Context(), db, store.Destination{Table: "prefixes"})
	require.NoError(t, err)
	assert.Equal(t, stored, rowsOf(t, db, "prefixes"))
	assert.Equal(t, map[string]int64{"ASes without prefixes": 1}, stats.Counts)
	assert.Len(t, server.Requests(), 3)
	assert.Contains(t, server.Requests(), url.Values{
		"resource": {"AS174"}, "query_time": {"2026-06-01T08:00:00"}, "list_prefixes": {"true"},
		"types": {"o"}, "af": {"v4,v6"}, "noise": {"filter"}, "sourceapp": {"mpat"},
	})
	history, err := db.History(t.Context(), "prefixes")
	require.NoError(t, err)
	assert.Equal(t, "the snapshot 2026-06-01T08:00:00Z of AS3356, AS174, AS64500", history[0].Selection)
	assert.Equal(t, []string{"[174,3356]", "[3356]"}, lookUp(t, db, dictionary(t, db, "prefixes", ripe.DictionaryOptions{}), "4.0.0.1", "4.128.0.1"))
}

func TestSnapshotTimes(t *testing.T) {
	_, client := serve(t, ripetest.Options{RefuseTimes: true, Latest: dawn.AddDate(0, 1, 0)})
	query, tokyo := client.ASNs(174), time.FixedZone("", 9*3600)
	for want, q := range map[string]ripe.Query{
		"2026-06-01T08:00:00Z": query.On(time.Date(2026, 6, 1, 0, 0, 0, 0, tokyo), ripe.Dawn),
		"2026-06-01T16:00:00Z": query.On(dawn, ripe.Day),
		"2026-07-01T00:00:00Z": query.On(dawn.AddDate(0, 0, 29), ripe.Night),
		"2026-06-02T08:00:00Z": query.At(time.Date(2026, 6, 2, 15, 59, 59, 0, time.UTC)),
		"2026-06-02T16:00:00Z": query.At(time.Date(2026, 6, 3, 1, 0, 0, 0, tokyo)),
		"2026-07-01T08:00:00Z": query,
	} {
		prefixes, err := mpat.Collect(t.Context(), q)
		require.NoError(t, err)
		assert.Equal(t, want, prefixes[0].Snapshot.Format(time.RFC3339))
	}
}

func TestAnotherSnapshotIsRefused(t *testing.T) {
	for refuse, want := range map[bool]string{false: "it offers 2020-07-09T00:00:00 to 2026-06-01T08:00:00", true: "400 Bad Request: There is no data"} {
		for _, at := range []time.Time{dawn.Add(8 * time.Hour), dawn.AddDate(-10, 0, 0)} {
			server, client := serve(t, ripetest.Options{Latest: dawn, RefuseTimes: refuse})
			_, err := mpat.Collect(t.Context(), client.ASNs(174).At(at))
			require.ErrorContains(t, err, want)
			assert.Equal(t, !refuse, errors.Is(err, ripe.ErrNoSnapshot))
			assert.Len(t, server.Requests(), 1, "asking again cannot help")
		}
	}
}

func TestTheNewestSnapshotIsPinned(t *testing.T) {
	server, client := serve(t, ripetest.Options{Latest: dawn})
	ctx := mpat.WithProgress(t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) {
		if p.Note != "" { // the first answer
			server.Publish(dawn.Add(8 * time.Hour))
		}
	}})
	stats, err := mpat.From(client.ASNs(3356, 174)).Run(ctx, mpat.SinkFunc[ripe.Prefix](func(_ context.Context, batch []ripe.Prefix) error {
		assert.Equal(t, dawn, batch[0].Snapshot)
		return nil
	}))
	require.NoError(t, err)
	assert.EqualValues(t, len(stored), stats.Written)
}

func TestFaultsAreRetriedAndNeverStored(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	data := func(text string) ripetest.Fault {
		return ripetest.Body(`{"status":"ok","data":{"query_time":"2026-06-01T08:00:00",` + text + `}}`)
	}
	for want, fault := range map[string]ripetest.Fault{
		"in maintenance":                   ripetest.Maintenance(),
		"was cut":                          ripetest.Cut(),
		"502 Bad Gateway":                  ripetest.Status(502),
		"429 Too Many":                     ripetest.Status(429),
		"not RIPEstat's JSON":              ripetest.Body("<html>Outage</html>"),
		"lists none":                       ripetest.EmptyLists(),
		"no prefix lists":                  data(`"resource":"174","prefixes":{}`),
		`is about another resource, "175"`: data(`"resource":"175","prefixes":{"v4":{"originating":[]}}`),
		`"2001:db8::/32" as an I`:          data(`"resource":"174","prefixes":{"v4":{"originating":["2001:db8::/32"]}}`),
		`status is "error"`:                ripetest.Body(`{"status":"error","status_code":500,"data":{}}`),
	} {
		server, client := serve(t, ripetest.Options{})
		query, dest := client.ASNs(3356, 174).At(dawn), store.Destination{Table: "prefixes", Policy: store.Replace}
		server.Fail(174, fault, fault)
		stats, err := query.Fetch(t.Context(), db, dest)
		require.NoError(t, err, want)
		assert.EqualValues(t, 2, stats.Counts["retried requests"], want)

		server.Fail(174, fault, fault, fault)
		_, err = query.Fetch(t.Context(), db, dest)
		require.ErrorContains(t, err, want)
		failure, _ := errors.AsType[*ripe.ASError](err)
		assert.EqualValues(t, 174, failure.ASN)
		assert.Equal(t, stored, rowsOf(t, db, "prefixes"), want)
	}
}

func TestOneFailureEndsTheOtherRequests(t *testing.T) {
	server, client := serve(t, ripetest.Options{})
	server.Fail(3356, ripetest.Slow(time.Hour))
	server.Fail(174, ripetest.OtherSnapshot(dawn.Add(-8*time.Hour)))
	_, err := mpat.Collect(t.Context(), client.ASNs(3356, 174).At(dawn))
	require.ErrorIs(t, err, ripe.ErrNoSnapshot)
	assert.ErrorContains(t, err, "AS174: ")
}

func TestQueriesShareTheServicesLimit(t *testing.T) {
	server, client := serve(t, ripetest.Options{Latency: 50 * time.Millisecond})
	var queries sync.WaitGroup
	for range 2 {
		queries.Go(func() {
			_, err := mpat.Collect(t.Context(), client.Tier1().At(dawn))
			assert.NoError(t, err)
		})
	}
	queries.Wait()
	assert.Len(t, server.Requests(), 32)
	assert.LessOrEqual(t, server.Peak(), 8)
}

// A service is a fake transport that needs no network, so that tests can run on synctest's
// clock.
type service func(*http.Request) (code int, header http.Header, body string)

func (s service) RoundTrip(r *http.Request) (*http.Response, error) {
	code, header, body := s(r)
	return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(strings.NewReader(body)), Request: r}, r.Context().Err()
}

func (s service) client(t *testing.T) *ripe.Client {
	client, err := ripe.NewClient(ripe.Options{Endpoint: "http://ripestat.invalid", HTTPClient: &http.Client{Transport: s}})
	require.NoError(t, err)
	return client
}

func listing(r *http.Request, prefixes string) string {
	return `{"status":"ok","data":{"query_time":"2026-06-01T08:00:00","resource":"` + r.URL.Query().Get("resource")[2:] +
		`","prefixes":{"v4":{"originating":[` + prefixes + `]}}}}`
}

func TestSixteenSlowAnswersTakeTwoRounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		prefixes, err := mpat.Collect(t.Context(), service(func(r *http.Request) (int, http.Header, string) {
			time.Sleep(3 * time.Minute)
			return 200, nil, listing(r, `"192.0.2.0/24","0.0.0.0/0"`)
		}).client(t).Tier1().At(dawn))
		require.NoError(t, err)
		assert.Len(t, prefixes, 16, "a default route is left out even if the service sends it")
		assert.Equal(t, 6*time.Minute, time.Since(start))
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int64
		start := time.Now()
		_, err := mpat.Collect(t.Context(), service(func(r *http.Request) (int, http.Header, string) {
			if requests.Add(1) == 1 {
				return 429, http.Header{"Retry-After": {"90"}}, ""
			}
			return 200, nil, listing(r, "")
		}).client(t).ASNs(174))
		require.NoError(t, err)
		assert.Equal(t, 90*time.Second, time.Since(start))
	})
}

func TestAnswerOverTheLimit(t *testing.T) {
	testenv.Slow(t)
	_, err := mpat.Collect(t.Context(), service(func(*http.Request) (int, http.Header, string) {
		return 200, nil, strings.Repeat(" ", 64<<20+1)
	}).client(t).ASNs(174))
	assert.EqualError(t, err, "AS174: the answer is over the limit of 64 MiB")
}

func TestRecordedAnswersWithoutPrefixesFail(t *testing.T) {
	for name, want := range map[string]string{
		"maintenance.json": "in maintenance: This data is currently unavailable", "ris-prefixes-counts.json": "no prefix lists", "time-warning.json": "no prefix lists",
	} {
		body, err := os.ReadFile(testenv.Shared(t, "data/ripestat/"+name))
		require.NoError(t, err)
		server, client := serve(t, ripetest.Options{})
		fault := ripetest.Body(string(bytes.TrimSpace(body)))
		server.Fail(3333, fault, fault, fault)
		_, err = mpat.Collect(t.Context(), client.ASNs(3333))
		assert.ErrorContains(t, err, want)
	}
}

func TestParseASNs(t *testing.T) {
	for _, text := range []string{"3356,174", "AS3356, as174", " as 3356;ASN174,3356,", "3356\n174\r\n", "AS\u00a03356 174"} {
		asns, err := ripe.ParseASNs(text)
		require.NoError(t, err, text)
		assert.Equal(t, []uint32{3356, 174}, asns, text)
	}
	for _, text := range []string{"", " , ", "AS", "Lumen", "-1", "4294967296", "3.10", "174-180", "AS174AS3356", "174&types=t"} {
		_, err := ripe.ParseASNs(text)
		assert.Error(t, err, text)
	}
}

func TestRefusedOptionsAndQueries(t *testing.T) {
	for _, options := range []ripe.Options{{Endpoint: "stat.invalid"}, {Workers: 9}, {SourceApp: "my app"}, {Attempts: -1}} {
		_, err := ripe.NewClient(options)
		assert.Error(t, err, "%+v", options)
	}
	server, client := serve(t, ripetest.Options{})
	for _, query := range []ripe.Query{client.ASNs(), client.ASNs(174).On(dawn, 3), {}} {
		_, err := mpat.Collect(t.Context(), query)
		assert.Error(t, err)
	}
	assert.Empty(t, server.Requests())
}

func TestAListShorterThanItsCountIsReported(t *testing.T) {
	testenv.Slow(t)
	server := ripetest.NewServer(ripetest.Options{})
	defer server.Close()
	server.Fail(1, ripetest.Body(`{"status":"ok","data":{"resource":"1","query_time":"2026-06-01T08:00:00",
		"prefixes":{"v4":{"originating":["4.0.0.0/9"]}},"counts":{"v4":{"originating":3}}}}`))
	client, err := ripe.NewClient(ripe.Options{Endpoint: server.URL})
	require.NoError(t, err)
	stats, err := client.ASNs(1).At(dawn).Fetch(t.Context(), storetest.Open(t), store.Destination{Table: "prefixes"})
	require.NoError(t, err)
	assert.EqualValues(t, 1, stats.Written)
	assert.Equal(t, map[string]int64{"prefixes that RIPEstat counted but did not list": 2}, stats.Counts)
}
