package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"log"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/engine"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/sqltext"
)

// transport opens a new connection for each request. That is cheap on loopback, and avoids reusing a
// connection to an engine that has died. DisableKeepAlives is not set, because the engine would then
// reset the connection when it refuses a long insert, and its error message would be lost.
var transport = &http.Transport{MaxIdleConnsPerHost: -1, DisableCompression: true}

// killTimeout limits the wait for KILL QUERY, and so how long an abandoned query can delay [Gateway.Close].
const killTimeout = 5 * time.Second

func (g *Gateway) forward(w http.ResponseWriter, r *http.Request, parameters url.Values, body *body) {
	fail := func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, "the embedded ClickHouse did not answer: "+err.Error(), http.StatusBadGateway)
	}
	address, err := g.liveEngine(r.Context())
	if err != nil {
		fail(w, r, err)
		return
	}
	parameters.Del("user")
	parameters.Del("password")
	if parameters.Get("database") == "" && r.Header.Get("X-ClickHouse-Database") == "" {
		parameters.Set("database", cmp.Or(strings.Trim(r.URL.Path, "/"), g.Database))
	}
	queryID := cmp.Or(parameters.Get("query_id"), r.Header.Get("X-ClickHouse-Query-Id"), rand.Text())
	parameters.Set("query_id", queryID)
	finished := false
	defer func() { // deferred, because the proxy panics if the response is cut short
		if !finished {
			g.stopSelect(address, queryID)
		}
	}()
	ctx, cancel := cancelAfterUpload(r.Context())
	defer cancel()
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out = g.request(ctx, address, r.Method, parameters)
			p.Out.Body, p.Out.ContentLength = body.reader(), body.size
			for _, name := range passedHeaders {
				if value := r.Header.Get(name); value != "" {
					p.Out.Header.Set(name, value)
				}
			}
		},
		Transport:    transport,
		ErrorHandler: fail,
		ErrorLog:     log.New(io.Discard, "", 0), // the client already sees that its response was cut short
	}
	proxy.ServeHTTP(w, r)
	finished = r.Context().Err() == nil
}

// cancelAfterUpload returns the context for a request to the engine. It ends when the client has left, but
// not before the whole request is sent, because the engine would keep the first rows of a truncated insert.
func cancelAfterUpload(client context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(client))
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(httptrace.WroteRequestInfo) { context.AfterFunc(client, cancel) },
	}), cancel
}

func (g *Gateway) request(ctx context.Context, address engine.Address, method string, parameters url.Values) *http.Request {
	request := &http.Request{
		Method: method, Header: http.Header{},
		URL: &url.URL{Scheme: "http", Host: address.Host(), Path: "/", RawQuery: parameters.Encode()},
	}
	request.SetBasicAuth(g.Account, address.Password)
	return request.WithContext(ctx)
}

// liveEngine returns the address of an engine that has just answered a ping. A dying engine still
// appears to be running for a moment. The ping can be retried until a new engine is up, but the
// client's request cannot, since it may have changed a table.
func (g *Gateway) liveEngine(ctx context.Context) (address engine.Address, err error) {
	var lasting error
	err = retry.Policy{
		Attempts: 20, Delay: 10 * time.Millisecond, MaxDelay: 500 * time.Millisecond, Permanent: func(error) bool { return lasting != nil },
	}.Do(ctx, func() error {
		if address, lasting = g.Locate(ctx); lasting != nil {
			return lasting
		}
		return send(g.request(ctx, address, http.MethodGet, nil))
	})
	return address, err
}

// stopSelect kills the SELECT of a client that has disconnected, as when a notebook cell is
// interrupted. Otherwise the engine would run the query to its end. Other statements keep running, as
// they would on a server, because a killed insert would leave some of its rows.
func (g *Gateway) stopSelect(address engine.Address, queryID string) {
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	kill := "KILL QUERY WHERE query_id = " + sqltext.String(queryID) + " AND query_kind = 'Select' AND user = currentUser()"
	_ = send(g.request(ctx, address, http.MethodPost, url.Values{"query": {kill}})) // the client is gone, so there is nowhere to report an error
}

func send(request *http.Request) error {
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
