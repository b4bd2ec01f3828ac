package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// exactSettings overrule the server's profile and the DSN in every query. They are
// ClickHouse's defaults, which even a read-only user may restate; any other value
// could change a result without an error.
var exactSettings = clickhouse.Settings{
	"read_overflow_mode": "throw", "read_overflow_mode_leaf": "throw", "group_by_overflow_mode": "throw", "sort_overflow_mode": "throw",
	"result_overflow_mode": "throw", "timeout_overflow_mode": "throw", "timeout_overflow_mode_leaf": "throw", "set_overflow_mode": "throw",
	"join_overflow_mode": "throw", "transfer_overflow_mode": "throw", "distinct_overflow_mode": "throw",
	"limit": 0, "offset": 0, "skip_unavailable_shards": 0, "use_query_cache": 0, "extremes": 0, "join_use_nulls": 0,
	"empty_result_for_aggregation_by_empty_set": 0, "aggregate_functions_null_for_empty": 0, "prefer_column_name_to_alias": 0,
}

// writeSettings do the same in the statements of a write, whose guarantees rest on them.
var writeSettings = clickhouse.Settings{
	"async_insert":                  0,
	"insert_deduplicate":            0,
	"distributed_foreground_insert": 1,
	"mutations_sync":                1,
	"check_table_dependencies":      0, // a dictionary on a destination must not pin its old rows
	"max_table_size_to_drop":        0,
	"max_parts_to_move":             1_000_000,
}

// connect creates the database if the server lacks it, and adds the exact settings to config.
func (s *Store) connect(ctx context.Context, config *clickhouse.Options) (node, error) {
	limited, cancel := context.WithTimeout(ctx, s.options.Patience)
	defer cancel()
	known, err := prepare(limited, *config)
	if err != nil {
		return node{}, fmt.Errorf("connecting to ClickHouse at %s: %w", strings.Join(config.Addr, ", "), err)
	}
	only := func(settings clickhouse.Settings) clickhouse.Settings {
		settings = maps.Clone(settings)
		maps.DeleteFunc(settings, func(name string, _ any) bool { return !slices.Contains(known, name) })
		return settings
	}
	config.Settings = maps.Clone(config.Settings)
	maps.Copy(config.Settings, only(exactSettings))
	n, err := openNode(*config)
	n.writeSettings, n.patience = only(writeSettings), s.options.Patience
	return n, err
}

// prepare returns the names of the server's settings. It looks for the database
// before it creates it, so that a user without that right can read.
func prepare(ctx context.Context, config clickhouse.Options) (settings []string, err error) {
	database := config.Auth.Database
	config.Auth.Database = ""
	n, err := openNode(config)
	if err != nil {
		return nil, err
	}
	var found uint64
	err = n.row(ctx, "SELECT (SELECT groupArray(name) FROM system.settings), count() FROM system.databases WHERE name = "+
		sqltext.String(database)+" SETTINGS limit = 0, offset = 0", &settings, &found)
	if err == nil && found == 0 {
		err = n.exec(ctx, "CREATE DATABASE IF NOT EXISTS "+schema.Quote(database))
	}
	return settings, errors.Join(err, n.conn.Close())
}
