// Package gateway stands between other programs and the HTTP port of the embedded
// engine, which crashes on a malformed request. The gateway checks the password, reads
// a request to its end, and only then sends the engine a new one that it built itself.
package gateway

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
)

// Limits on a request, below those at which the engine gives up on it.
const (
	MaxHeaderBytes = 512 << 10 // for the http.Server; includes the URL, which may hold a query
	maxHeaderValue = 16 << 10
	maxParameters  = 900
)

// passedHeaders are all that the engine sees of a client's headers.
var passedHeaders = []string{
	"Accept-Encoding", "Content-Encoding", "Content-Type", "User-Agent",
	"X-ClickHouse-Database", "X-ClickHouse-Format", "X-ClickHouse-Query-Id",
}

// A Gateway is an [http.Handler] for ClickHouse's HTTP interface. A URL's path names the database.
type Gateway struct {
	User, Password string // what clients must send
	Database       string // for a request that names none

	// Dial connects to the engine, and Account says as whom requests run there.
	Dial    func(ctx context.Context) (net.Conn, error)
	Account func(ctx context.Context) (*url.Userinfo, error)
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead && r.Method != http.MethodPost {
		w.Header().Set("Allow", "GET, HEAD, POST")
		http.Error(w, "use GET or POST", http.StatusMethodNotAllowed)
		return
	}
	if r.URL.Path == "/ping" { // as on any ClickHouse server, it needs no password
		fmt.Fprintln(w, "Ok.")
		return
	}
	// ClickHouse takes a semicolon in a URL as text, and people end their queries with one.
	parameters, err := url.ParseQuery(strings.ReplaceAll(r.URL.RawQuery, ";", "%3B"))
	if !g.admits(r, parameters) {
		w.Header().Set("WWW-Authenticate", `Basic realm="mpat"`)
		w.Header().Set("X-ClickHouse-Exception-Code", "516")
		http.Error(w, "Code: 516. DB::Exception: the user or the password is not that of the DSN which serve printed. (AUTHENTICATION_FAILED)",
			http.StatusUnauthorized)
		return
	}
	if err == nil {
		err = checkSize(r.Header, parameters)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	body, err := readBody(r)
	if err != nil {
		http.Error(w, "nothing was run, as the request could not be read to its end: "+err.Error(), http.StatusBadRequest)
		return
	}
	defer body.Close()
	g.forward(w, r, parameters, body)
}

// admits looks for the login in each of the three places where ClickHouse takes it.
func (g *Gateway) admits(r *http.Request, parameters url.Values) bool {
	user, password, _ := r.BasicAuth()
	user = cmp.Or(r.Header.Get("X-ClickHouse-User"), user, parameters.Get("user"))
	password = cmp.Or(r.Header.Get("X-ClickHouse-Key"), password, parameters.Get("password"))
	return user == g.User && subtle.ConstantTimeCompare([]byte(password), []byte(g.Password)) == 1
}

func checkSize(header http.Header, parameters url.Values) error {
	for _, name := range passedHeaders {
		if len(header.Get(name)) > maxHeaderValue {
			return fmt.Errorf("the header %s is longer than %d bytes", name, maxHeaderValue)
		}
	}
	count := 0
	for _, values := range parameters {
		count += len(values)
	}
	// Encoding may triple the length of what the client sent.
	if count > maxParameters || len(parameters.Encode()) > MaxHeaderBytes {
		return errors.New("the URL is too long; send the query as the body of a POST")
	}
	return nil
}

func (g *Gateway) forward(w http.ResponseWriter, r *http.Request, parameters url.Values, body *body) {
	fail := func(w http.ResponseWriter, _ *http.Request, err error) {
		http.Error(w, "the embedded ClickHouse did not answer: "+err.Error(), http.StatusBadGateway)
	}
	account, err := g.Account(r.Context())
	if err != nil {
		fail(w, r, err)
		return
	}
	parameters.Del("user")
	parameters.Del("password")
	if parameters.Get("database") == "" && r.Header.Get("X-ClickHouse-Database") == "" {
		parameters.Set("database", cmp.Or(strings.Trim(r.URL.Path, "/"), g.Database))
	}
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out = (&http.Request{
				Method: r.Method, URL: &url.URL{Scheme: "http", Host: "127.0.0.1", Path: "/", RawQuery: parameters.Encode()},
				Header: http.Header{}, Body: body.reader(), ContentLength: body.size,
			}).WithContext(p.Out.Context())
			for _, name := range passedHeaders {
				if value := r.Header.Get(name); value != "" {
					p.Out.Header.Set(name, value)
				}
			}
			password, _ := account.Password()
			p.Out.SetBasicAuth(account.Username(), password)
		},
		// A connection for each request is cheap on loopback, and is never one to an engine that has died.
		// With DisableKeepAlives, the engine would reset it in place of explaining why it refused a long insert.
		Transport: &http.Transport{
			DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return g.Dial(ctx) },
			MaxIdleConnsPerHost: -1, DisableCompression: true,
		},
		ErrorHandler: fail,
		ErrorLog:     log.New(io.Discard, "", 0), // the client sees that its answer was cut
	}
	proxy.ServeHTTP(w, r)
}
