package iristest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/mpat-go/mpat/internal/web"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// Options configures a [Server]. The zero value is a healthy Iris on a fast link.
type Options struct {
	Link               Link
	CredentialLifetime time.Duration     // how long a database user is valid, default 3 hours
	NewUserDelay       time.Duration     // time until the proxy accepts a new database user; default none
	NoCredentials      bool              // the deployment has no credential service
	NoCompression      bool              // database users may not even set enable_http_compression
	Settings           map[string]string // ClickHouse settings for every query of a database user
}

// A Role is one of the server's accounts.
type Role uint8

// The accounts.
const (
	Ordinary   Role = iota // may probe, and so has measurements of its own
	Superuser              // sees every measurement and reads every table
	Guest                  // may not probe, and sees only public measurements
	Unverified             // can log in and do nothing else
)

var usernames = []string{"ordinary@example.org", "superuser@example.org", "guest@example.org", "unverified@example.org"}

// A Server is a running fake. Its methods may be called from any goroutine.
type Server struct {
	options    Options
	engine     *url.URL
	db         *store.Store
	upstream   *http.Transport
	api, proxy *httptest.Server
	password   string
	bandwidth  pacer
	closing    context.Context
	close      context.CancelFunc

	mu           sync.Mutex
	measurements []Measurement // newest first
	tokens       map[string]token
	users        map[string]databaseUser
	maintenance  bool
	intercept    func(Request) Fault
	requests     []Request
}

// Start starts a fake Iris, with its tables in a new database. EngineURL is the HTTP URL of a
// ClickHouse, such as local.Engine.DSN returns. The URL's account must be able to create
// databases.
func Start(ctx context.Context, engineURL string, options Options) (*Server, error) {
	engine, err := web.ParseEndpoint(engineURL)
	if err != nil {
		return nil, fmt.Errorf("iristest: %w", err)
	}
	db, err := store.Open(ctx, engineURL, store.Options{Database: "iris_" + strings.ToLower(rand.Text()[:10])})
	if err != nil {
		return nil, err
	}
	options.CredentialLifetime = cmp.Or(options.CredentialLifetime, 3*time.Hour)
	s := &Server{
		options:   options,
		engine:    &url.URL{Scheme: engine.Scheme, User: engine.User, Host: engine.Host},
		db:        db,
		upstream:  &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: 2 * time.Second},
		password:  rand.Text(),
		bandwidth: pacer{bytesPerSecond: options.Link.Bandwidth},
		tokens:    map[string]token{},
		users:     map[string]databaseUser{},
	}
	s.closing, s.close = context.WithCancel(context.Background())
	s.proxy = s.listen(http.HandlerFunc(s.serveProxy))
	s.api = s.listen(s.apiHandler())
	return s, nil
}

// Close stops the server and drops its database.
func (s *Server) Close() error {
	s.close()
	s.api.Close()
	s.proxy.Close()
	s.upstream.CloseIdleConnections()
	return errors.Join(s.db.Conn().Exec(context.Background(), "DROP DATABASE "+schema.Quote(s.db.Database())), s.db.Close())
}

// Account gives the options with which a client logs in to this server.
func (s *Server) Account(role Role) iris.Options {
	return iris.Options{Endpoint: s.api.URL, Username: usernames[role], Password: s.password}
}

// Env returns [Server.Account] as the environment variables that [iris.OptionsFromEnv] reads,
// for a child process.
func (s *Server) Env(role Role) []string {
	return []string{"IRIS_ENDPOINT=" + s.api.URL, "IRIS_USERNAME=" + usernames[role], "IRIS_PASSWORD=" + s.password}
}

// Store returns the database behind the proxy, so that a test can read or change the source
// tables. [Server.Close] closes it.
func (s *Server) Store() *store.Store { return s.db }

// ExpireTokens invalidates every API token, so that clients must log in again.
func (s *Server) ExpireTokens() { s.locked(func() { clear(s.tokens) }) }

// ExpireCredentials invalidates every database user, as a restart of the proxy does.
func (s *Server) ExpireCredentials() { s.locked(func() { clear(s.users) }) }

// SetMaintenance suspends or resumes logins. Tokens keep working.
func (s *Server) SetMaintenance(on bool) { s.locked(func() { s.maintenance = on }) }

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}
