// Package server talks to ClickHouse: it connects to a server and its shards, runs and retries statements, and looks
// tables up. Making a write all or nothing is the job of package staging.
//
// A node is one server. The head is the node that the DSN names, and the shards are the nodes of its cluster, if there
// is one. The patience is how long a server may be unreachable or silent before a step fails.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// oldestVersion is the first release of ClickHouse that has all the SQL and settings that mpat uses.
var oldestVersion = []int{24, 3}

// exactSettings override the server's profile and the DSN in every query, because any other value could change a result
// without an error. They are ClickHouse's defaults, so even a read-only user may send them.
var exactSettings = clickhouse.Settings{
	"read_overflow_mode": "throw", "read_overflow_mode_leaf": "throw", "group_by_overflow_mode": "throw", "sort_overflow_mode": "throw",
	"result_overflow_mode": "throw", "timeout_overflow_mode": "throw", "timeout_overflow_mode_leaf": "throw", "set_overflow_mode": "throw",
	"join_overflow_mode": "throw", "transfer_overflow_mode": "throw", "distinct_overflow_mode": "throw",
	"limit": 0, "offset": 0, "skip_unavailable_shards": 0, "use_query_cache": 0, "extremes": 0, "join_use_nulls": 0,
	"empty_result_for_aggregation_by_empty_set": 0, "aggregate_functions_null_for_empty": 0, "prefer_column_name_to_alias": 0,
}

// writeSettings override the profile and the DSN in the statements of a write, whose guarantees depend on them.
var writeSettings = clickhouse.Settings{
	"async_insert":                    0,
	"insert_deduplicate":              0,
	"insert_null_as_default":          0, // a NULL must not become a zero
	"distributed_foreground_insert":   1,
	"mutations_sync":                  1,
	"fsync_metadata":                  1,
	"check_table_dependencies":        0, // a dictionary that reads the destination must not prevent replacing it
	"max_table_size_to_drop":          0,
	"max_partition_size_to_drop":      0,
	"max_partitions_per_insert_block": 0,
	"max_query_size":                  1 << 30, // a table's contents, or a condition, may list very many measurements

	"input_format_defaults_for_omitted_fields": 1,
	"input_format_skip_unknown_fields":         0,
}

// newerLimits lifts limits that only later releases of ClickHouse have. Each is sent only to a server that knows the setting.
var newerLimits = clickhouse.Settings{"max_parts_to_move": 1_000_000}

// ErrNoDatabase means that the database does not exist, and [Config.MustExist] forbids creating it.
var ErrNoDatabase = errors.New("no such database")

// Config says how to reach a database.
type Config struct {
	Options   clickhouse.Options // with the database in Auth.Database
	Cluster   string
	Patience  time.Duration
	MustExist bool
	Dial      func(ctx context.Context, address string) (net.Conn, error) // to the head; nil for a direct connection
}

// A Database is one database on a server, the head, and on the shards of its cluster.
type Database struct {
	Name, Cluster string
	ID, Engine    string // the database's UUID and engine on the head
	Patience      time.Duration

	Head   Node
	Reader Node   // the head without writeSettings, which a read-only user may not send
	Shards []Node // empty without a cluster
	locks  Node   // the head, through a separate pool for lock queries, which may run for weeks

	options clickhouse.Options // of the head
}

// Open connects to the head and to each shard.
func Open(ctx context.Context, config Config) (_ *Database, err error) {
	options := config.Options
	options.ReadTimeout = cmp.Or(options.ReadTimeout, time.Hour)
	options.MaxIdleConns = cmp.Or(options.MaxIdleConns, 16)
	options.MaxOpenConns = cmp.Or(options.MaxOpenConns, max(128, options.MaxIdleConns))
	// The native driver sends its buffer after each column that fills it, and every connection keeps that buffer.
	options.MaxCompressionBuffer = cmp.Or(options.MaxCompressionBuffer, 256<<10)
	options.TransportFunc = newDiscreetTransport
	direct := options
	if config.Dial != nil {
		options.DialContext = config.Dial
	}
	// Staging tables and locks are on one server, so all connections must prefer the same one.
	options.ConnOpenStrategy = clickhouse.ConnOpenInOrder

	d := &Database{Name: options.Auth.Database, Cluster: config.Cluster, Patience: config.Patience}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.Close())
		}
	}()
	if d.Head, err = d.connect(ctx, &options, config.MustExist); err != nil {
		return nil, err
	}
	d.Reader, d.options = d.Head, options
	d.Reader.settings = nil
	if d.locks, err = openLockPool(options); err != nil {
		return nil, err
	}
	err = d.Reader.Row(ctx, "SELECT toString(uuid), engine FROM system.databases WHERE name = currentDatabase()", &d.ID, &d.Engine)
	if err == nil && d.Cluster != "" {
		err = d.connectShards(ctx, direct)
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

// Close releases the connections.
func (d *Database) Close() error {
	var errs []error
	for _, n := range append(d.Everywhere(), d.locks) {
		if n.conn != nil {
			errs = append(errs, n.conn.Close())
		}
	}
	return errors.Join(errs...)
}

// connect checks one server and returns its node. It adds exactSettings to options.
func (d *Database) connect(ctx context.Context, options *clickhouse.Options, mustExist bool) (Node, error) {
	limited, cancel := context.WithTimeout(ctx, d.Patience)
	defer cancel()
	known, err := prepare(limited, *options, mustExist)
	if err != nil {
		return Node{}, fmt.Errorf("connecting to ClickHouse at %s: %w", strings.Join(options.Addr, ", "), err)
	}
	settings := clickhouse.Settings{}
	maps.Copy(settings, options.Settings)
	maps.Copy(settings, exactSettings)
	options.Settings = settings
	n, err := openNode(*options)
	n.patience, n.settings = d.Patience, maps.Clone(writeSettings)
	for name, value := range newerLimits {
		if slices.Contains(known, name) {
			n.settings[name] = value
		}
	}
	if options.Protocol == clickhouse.HTTP {
		n.settings["wait_end_of_query"] = 1 // the driver misses an error that comes after the HTTP status line
	}
	return n, err
}

// prepare refuses a server that mpat cannot use, creates the database if necessary, and returns the names of the server's
// settings. It sends CREATE DATABASE only if the database is missing, so that a user without that grant can connect.
func prepare(ctx context.Context, options clickhouse.Options, mustExist bool) (settings []string, err error) {
	database := options.Auth.Database
	options.Auth.Database = ""
	n, err := openNode(options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, n.conn.Close()) }()
	var (
		version string
		found   uint64
	)
	err = n.Row(ctx, "SELECT version(), (SELECT groupArray(name) FROM system.settings), count() FROM system.databases WHERE name = "+
		sqltext.String(database)+" SETTINGS limit = 0, offset = 0", &version, &settings, &found)
	if err == nil {
		err = checkServer(version, settings)
	}
	switch {
	case err != nil || found > 0:
		return settings, err
	case mustExist:
		return nil, fmt.Errorf("%s: %w", sqltext.Name(database), ErrNoDatabase)
	}
	return settings, n.Exec(ctx, "CREATE DATABASE IF NOT EXISTS %s", sqltext.Name(database))
}

func checkServer(version string, settings []string) error {
	var year, month int
	if _, err := fmt.Sscanf(version, "%d.%d", &year, &month); err != nil || slices.Compare([]int{year, month}, oldestVersion) < 0 {
		return fmt.Errorf("it is ClickHouse %s, and mpat needs %d.%d or later", version, oldestVersion[0], oldestVersion[1])
	}
	for _, needed := range []clickhouse.Settings{exactSettings, writeSettings} {
		for _, name := range slices.Sorted(maps.Keys(needed)) {
			if !slices.Contains(settings, name) {
				return fmt.Errorf("ClickHouse %s lacks the setting %s, without which mpat cannot promise exact results", version, name)
			}
		}
	}
	return nil
}
