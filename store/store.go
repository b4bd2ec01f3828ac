package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/staging"
)

// DefaultDatabase is used when neither the options nor the DSN name a database.
const DefaultDatabase = "mpat"

// Options configures a [Store]. The zero value works.
type Options struct {
	Database string        // default is the DSN's database, or else DefaultDatabase; created if missing
	Cluster  string        // a cluster in the server's configuration, over which new tables are sharded; default none
	Patience time.Duration // how long a write retries a server that is unreachable or silent, default 2 minutes
	Tunnel   Tunnel        // default a direct connection
	// MustExist makes Open return [ErrNoDatabase] instead of creating a missing database. Set it in a program that only
	// reads, so that a mistyped name does not create a database.
	MustExist bool
}

// A Tunnel carries the connections to the DSN's server. The store closes it,
// also when [Open] fails.
type Tunnel interface {
	Dial(ctx context.Context, address string) (net.Conn, error)
	Close() error
}

// A Store is one database of a ClickHouse server. It is safe for concurrent use.
//
// Its methods take a table's name literally: "a.b" is a table in the store's database whose name contains a dot.
type Store struct {
	server *server.Database
	tunnel Tunnel // may be nil
}

// Open connects to a server through any DSN that clickhouse-go accepts, native
// or HTTP. Unless the DSN sets read_timeout, a query may take an hour. Settings
// that would cut a result short without an error are turned off. A server older
// than ClickHouse 24.3 is refused.
//
// If a crash has interrupted a commit in this database, Open finishes the commit.
func Open(ctx context.Context, dsn string, options Options) (_ *Store, err error) {
	s := &Store{tunnel: options.Tunnel}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	parsed, err := clickhouse.ParseDSN(dsn)
	if err != nil {
		return nil, fmt.Errorf("the DSN is not valid (an example is clickhouse://user:password@host:9000/database): %w", err)
	}
	if options.Patience < 0 {
		return nil, fmt.Errorf("patience %v is negative", options.Patience)
	}
	parsed.Auth.Database = cmp.Or(options.Database, parsed.Auth.Database, DefaultDatabase)
	config := server.Config{Options: *parsed, Cluster: options.Cluster, Patience: cmp.Or(options.Patience, 2*time.Minute), MustExist: options.MustExist}
	if options.Tunnel != nil {
		config.Dial = options.Tunnel.Dial
	}
	if s.server, err = server.Open(ctx, config); err != nil {
		return nil, err
	}
	staging.FinishCommits(ctx, s.server)
	return s, nil
}

// Database is the name of the store's database.
func (s *Store) Database() string { return s.server.Name }

// Conn returns the connection pool, for your own SQL. Its current database is the store's. Quote names with
// [schema.Quote]. Do not close the pool; [Store.Close] does.
func (s *Store) Conn() driver.Conn { return s.server.Head.Conn() }

// Session opens a connection of your own, on which temporary tables last from one
// statement to the next. It runs one statement at a time. Close it before the store.
func (s *Store) Session() (driver.Conn, error) { return s.server.OpenSession() }

// Close releases the connections. Call it only after all writes have ended.
func (s *Store) Close() (err error) {
	if s.server != nil {
		err = s.server.Close()
	}
	if s.tunnel != nil {
		err = errors.Join(err, s.tunnel.Close())
	}
	return err
}

// Sweep drops the staging tables of every interrupted run in the database, and returns the number of those runs. They
// can then no longer resume. Sweep also drops what killed runs left under a [Lease], such as look-ups. It never touches
// the tables of a run that is still alive.
//
// Even without Sweep, each write drops the staging tables of runs that ended over a week ago.
func (s *Store) Sweep(ctx context.Context) (int, error) {
	swept, err := staging.Sweep(ctx, s.server, 0, server.LockWait)
	if err != nil {
		return swept, err
	}
	return swept, sweepLeases(ctx, s.server, server.LockWait)
}
