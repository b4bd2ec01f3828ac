package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/mpat-go/mpat/internal/engine"
	"github.com/mpat-go/mpat/internal/gateway"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/store"
)

// The first time that a directory is served, it gets the first free port in this range. The range lies below the
// system's ephemeral ports, so the port is likely to be free next time too.
const firstPort, portsTried = 18123, 100

// ServeOptions configures [Serve]. The zero value works.
type ServeOptions struct {
	Port     int    // on 127.0.0.1; default the port that the directory last used, or else the first free one from 18123
	Database string // in the DSN, default store.DefaultDatabase; created if missing
	ReadOnly bool   // clients cannot change any table
}

// A Server lets other software, such as a notebook, use a directory's engine through
// ClickHouse's HTTP interface.
type Server struct {
	engine  *Engine
	http    *http.Server
	gateway gateway.Gateway
	dsn     string
}

// Serve starts or joins the engine of a directory, and accepts clients until the server
// is closed. Other programs can use the directory meanwhile.
//
// Unlike [Engine.DSN], the server's DSN stays the same when the engine restarts, and the next time that the directory
// is served. Malformed requests, which could crash the engine, are not passed on to it.
//
// Clients can read and change tables. They have no grant to use table functions such as file and url, or to create
// databases and dictionaries. This is not a sandbox, though: chDB lets any account read a file with SELECT
// file('PATH'), so keep the DSN as secret as your own login.
func Serve(ctx context.Context, dir string, options ServeOptions) (_ *Server, err error) {
	if options.Port < 0 || options.Port > 65535 {
		return nil, fmt.Errorf("port %d is not between 1 and 65535", options.Port)
	}
	e, err := Start(ctx, dir)
	if err != nil {
		return nil, err
	}
	s := &Server{engine: e, http: &http.Server{
		ReadHeaderTimeout: time.Minute, MaxHeaderBytes: gateway.MaxHeaderBytes, ErrorLog: log.New(io.Discard, "", 0),
	}}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	account, database := engine.Writer, cmp.Or(options.Database, store.DefaultDatabase)
	if options.ReadOnly {
		account = engine.Reader
	}
	if err := e.prepare(ctx, account, database); err != nil {
		return nil, err
	}
	login := engine.LoadLogin(e.dir)
	listener, err := listen(ctx, cmp.Or(options.Port, login.Port))
	if err != nil {
		return nil, err
	}
	login.Port = listener.Addr().(*net.TCPAddr).Port
	if err := login.Save(e.dir); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s.dsn = (&url.URL{Scheme: "http", User: url.UserPassword(engine.User, login.Password), Host: listener.Addr().String(), Path: database}).String()
	s.gateway.User, s.gateway.Password, s.gateway.Database = engine.User, login.Password, database
	s.gateway.Account, s.gateway.Locate = account, e.handle.Address
	// Refuse cross-site requests: a browser that remembers the password would otherwise run SQL for any web page.
	s.http.Handler = http.NewCrossOriginProtection().Handler(&s.gateway)
	go func() { _ = s.http.Serve(listener) }() // runs until Close, and retries a temporary failure of Accept
	return s, nil
}

// DSN is the server's address, with its password and database, such as
// http://mpat:PASSWORD@127.0.0.1:18123/mpat.
func (s *Server) DSN() string { return s.dsn }

// Close disconnects the clients, and then releases the engine as [Engine.Close] does.
func (s *Server) Close() error {
	err := s.http.Close()
	s.gateway.Close()
	return errors.Join(err, s.engine.Close())
}

// prepare creates the database, and checks that the engine has the clients' account.
func (e *Engine) prepare(ctx context.Context, account, database string) error {
	const authenticationFailed = 516
	owner, client := e.address.URL(), e.address.URLOf(account)
	for _, dsn := range []string{owner, client} {
		db, err := store.Open(ctx, dsn, store.Options{Database: database})
		if server.HasCode(err, authenticationFailed) {
			return fmt.Errorf("a program of an earlier release has started the engine in %s; try again when it has ended", e.dir)
		} else if err != nil {
			return err
		}
		if err := db.Close(); err != nil {
			return err
		}
	}
	return nil
}

func listen(ctx context.Context, port int) (listener net.Listener, err error) {
	first, last := port, port
	if port == 0 {
		first, last = firstPort, firstPort+portsTried-1
	}
	for port = first; port <= last; port++ {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", port))
		if !errors.Is(err, syscall.EADDRINUSE) {
			return listener, err
		}
	}
	return nil, fmt.Errorf("port %d is in use, perhaps by another serve; stop that, or choose another port", last)
}
