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
)

// DefaultDatabase is used when neither the options nor the DSN name one.
const DefaultDatabase = "mpat"

// Options configures a [Store]. The zero value works.
type Options struct {
	Database string        // default the DSN's, else DefaultDatabase; created if missing
	Cluster  string        // shard new tables over this cluster of the server's; default none
	Patience time.Duration // how long a write waits for a server that is gone or silent, default 2 minutes
	Tunnel   Tunnel        // default a direct connection
}

// A Tunnel carries the connections to the DSN's server. The store closes it,
// also when [Open] fails.
type Tunnel interface {
	Dial(ctx context.Context, address string) (net.Conn, error)
	Close() error
}

// A Store is one database of a ClickHouse server. A table's name is taken as it
// is, dots and all, and names a table in that database. It is safe for
// concurrent use.
type Store struct {
	options Options
	head    node   // the DSN's server
	locks   node   // the same, through connections that may be busy for weeks
	shards  []node // of Options.Cluster
	id      string // the database's UUID
	engine  string // the database's
}

// Open connects to a server through any DSN that clickhouse-go accepts, native
// or HTTP. Unless the DSN sets read_timeout, a query may take an hour. Settings
// that would cut a result short without an error are turned off.
func Open(ctx context.Context, dsn string, options Options) (_ *Store, err error) {
	s := &Store{options: options}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	config, err := clickhouse.ParseDSN(dsn)
	if err != nil {
		return nil, fmt.Errorf("the DSN is not like clickhouse://user:password@host:9000/database: %w", err)
	}
	if options.Patience < 0 {
		return nil, fmt.Errorf("patience %v is negative", options.Patience)
	}
	s.options.Patience = cmp.Or(options.Patience, 2*time.Minute)
	s.options.Database = cmp.Or(options.Database, config.Auth.Database, DefaultDatabase)
	config.Auth.Database = s.options.Database
	config.ReadTimeout = cmp.Or(config.ReadTimeout, time.Hour)
	config.MaxIdleConns = cmp.Or(config.MaxIdleConns, 16)
	config.MaxOpenConns = cmp.Or(config.MaxOpenConns, max(128, config.MaxIdleConns))

	direct := *config
	if options.Tunnel != nil {
		config.DialContext = options.Tunnel.Dial
	}
	// Staging tables and locks are on one server, so all connections must prefer the same one.
	config.ConnOpenStrategy = clickhouse.ConnOpenInOrder
	if s.head, err = s.connect(ctx, config); err != nil {
		return nil, err
	}
	if s.locks, err = openLockPool(*config); err != nil {
		return nil, err
	}
	err = s.head.row(ctx, "SELECT toString(uuid), engine FROM system.databases WHERE name = currentDatabase()", &s.id, &s.engine)
	if err == nil && options.Cluster != "" {
		err = s.connectShards(ctx, direct)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Database is the name of the store's database.
func (s *Store) Database() string { return s.options.Database }

// Conn is the connection pool, for your own SQL. Its current database is the
// store's. Quote names with [schema.Quote], and leave closing to the store.
func (s *Store) Conn() driver.Conn { return s.head.conn }

// Close releases the connections. Writes must have ended.
func (s *Store) Close() error {
	var errs []error
	for _, n := range append([]node{s.head, s.locks}, s.shards...) {
		if n.conn != nil {
			errs = append(errs, n.conn.Close())
		}
	}
	if s.options.Tunnel != nil {
		errs = append(errs, s.options.Tunnel.Close())
	}
	return errors.Join(errs...)
}
