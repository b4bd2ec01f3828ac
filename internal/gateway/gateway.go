// Package gateway is a proxy that protects the HTTP port of the embedded engine, which crashes on a
// malformed request. The gateway checks the password, reads the whole request, and only then builds a
// new request and sends it to the engine.
package gateway

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/mpat-go/mpat/internal/engine"
)

// Limits on the size of a request. They are lower than the engine's own limits.
const (
	MaxHeaderBytes = 512 << 10 // for the http.Server; includes the URL, which may hold a query
	maxHeaderValue = 16 << 10
	maxParameters  = 900
)

// passedHeaders are the only client headers that are forwarded to the engine.
var passedHeaders = []string{
	"Accept-Encoding", "Content-Encoding", "Content-Type", "User-Agent",
	"X-ClickHouse-Database", "X-ClickHouse-Format",
}

// A Gateway is an [http.Handler] for ClickHouse's HTTP interface. A URL's path names the database.
type Gateway struct {
	User, Password string // the credentials that clients must send
	Database       string // the default for a request that names no database

	Account string // the engine's user under which requests run
	// Locate returns the engine's address, and restarts the engine if it has died.
	Locate func(ctx context.Context) (engine.Address, error)

	mu     sync.RWMutex // read-locked by each request that uses the engine
	closed bool
}

// Close waits for the requests that are using the engine, and stops any more from reaching it. The
// caller must close the clients' connections first.
func (g *Gateway) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
}

// ServeHTTP checks a request and forwards it to the engine.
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
	// url.ParseQuery refuses a semicolon, but ClickHouse treats it as text, and users often end a
	// query with one.
	parameters, err := url.ParseQuery(strings.ReplaceAll(r.URL.RawQuery, ";", "%3B"))
	if !g.admits(r, parameters) {
		w.Header().Set("WWW-Authenticate", `Basic realm="mpat"`)
		w.Header().Set("X-ClickHouse-Exception-Code", "516")
		http.Error(w, "Code: 516. DB::Exception: wrong user or password; use those in the DSN that serve printed. (AUTHENTICATION_FAILED)",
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
	defer body.close()
	g.mu.RLock()
	defer g.mu.RUnlock()
	if !g.closed {
		g.forward(w, r, parameters, body)
	}
}

// admits reports whether a request has the right credentials. Like ClickHouse, it accepts them in the
// X-ClickHouse headers, as basic authentication, or as URL parameters.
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
