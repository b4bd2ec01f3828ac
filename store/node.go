package store

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A node is one server. Its methods run one statement, once, and return a
// serverError if that fails.
type node struct {
	conn        driver.Conn
	http        bool
	takesFrames bool // that are compressed already
	patience    time.Duration
	// writeSettings are those that the server knows.
	writeSettings clickhouse.Settings
}

func openNode(config clickhouse.Options) (node, error) {
	conn, err := clickhouse.Open(&config)
	http, plain := config.Protocol == clickhouse.HTTP, config.Compression == nil || config.Compression.Method == clickhouse.CompressionNone
	return node{conn: conn, http: http, takesFrames: http && plain}, err
}

func (n node) writing(ctx context.Context, options ...clickhouse.QueryOption) context.Context {
	settings := maps.Clone(n.writeSettings)
	if n.http {
		settings["wait_end_of_query"] = 1 // the driver overlooks an error that follows the status line
	}
	return clickhouse.Context(ctx, append(options, clickhouse.WithSettings(settings))...)
}

func (n node) exec(ctx context.Context, sql string) error {
	return n.watched(ctx, func(ctx context.Context) error { return failed(n.conn.Exec(ctx, sql)) })
}

// change runs a statement that is part of a write.
func (n node) change(ctx context.Context, format string, args ...any) error {
	return n.exec(n.writing(ctx), fmt.Sprintf(format, args...))
}

func (n node) drop(ctx context.Context, table string) error {
	return n.change(ctx, "DROP TABLE IF EXISTS %s", schema.Quote(table))
}

// insert sends one block. The name must be a plain word, as the driver parses it.
func (n node) insert(ctx context.Context, table string, block proto.Input) error {
	inserter, ok := n.conn.(driver.InputInserter)
	if !ok {
		return fmt.Errorf("%T cannot insert column blocks", n.conn)
	}
	return failed(inserter.InsertInput(n.writing(ctx), "INSERT INTO "+table+" "+block.Columns(), block))
}

func (n node) insertFrames(ctx context.Context, table string, columns []string, frames []byte) error {
	n.writeSettings = maps.Clone(n.writeSettings)
	n.writeSettings["decompress"], n.writeSettings["input_format_skip_unknown_fields"] = 1, 0
	return failed(n.conn.InsertFormat(n.writing(ctx), "Native", "INSERT INTO "+table+" ("+sqltext.Names(columns)+")", bytes.NewReader(frames)))
}

func (n node) row(ctx context.Context, sql string, into ...any) error {
	return n.watched(ctx, func(ctx context.Context) error { return failed(n.conn.QueryRow(ctx, sql).Scan(into...)) })
}

// each is scan, for a use that takes no time.
func (n node) each(ctx context.Context, sql string, use func() error, into ...any) error {
	return n.watched(ctx, func(ctx context.Context) error { return n.scan(ctx, sql, use, into...) })
}

// scan reads every row into the same variables, and calls use after each.
func (n node) scan(ctx context.Context, sql string, use func() error, into ...any) error {
	ctx, cancel := context.WithCancel(ctx)
	rows, err := n.conn.Query(ctx, sql)
	if err != nil {
		cancel()
		return failed(err)
	}
	defer rows.Close()
	defer cancel() // first, or Close would read the result to its end
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := use(); err != nil {
			return err
		}
	}
	return failed(rows.Err())
}

// list returns a result of one column.
func list[T any](ctx context.Context, n node, sql string) ([]T, error) {
	var (
		values []T
		value  T
	)
	err := n.each(ctx, sql, func() error {
		values = append(values, value)
		return nil
	}, &value)
	return values, err
}

func (n node) count(ctx context.Context, table string) (rows uint64, err error) {
	err = n.row(ctx, "SELECT count() FROM "+schema.Quote(table), &rows)
	return rows, err
}

func (n node) partitions(ctx context.Context, table string) ([]string, error) {
	return list[string](ctx, n, "SELECT DISTINCT _partition_id FROM "+schema.Quote(table))
}

// alterPartitions alters a table, with one command for every
// partition of the table from, in one statement.
func (n node) alterPartitions(ctx context.Context, table, from string, command func(id string) string, options ...clickhouse.QueryOption) error {
	ids, err := n.partitions(ctx, from)
	if err != nil || len(ids) == 0 {
		return err
	}
	for i, id := range ids {
		ids[i] = command(sqltext.String(id))
	}
	return n.exec(n.writing(ctx, options...), "ALTER TABLE "+schema.Quote(table)+" "+strings.Join(ids, ", "))
}

// attach adds the rows of one table to another, by hard links.
func (n node) attach(ctx context.Context, from, to string) error {
	return n.alterPartitions(ctx, to, from, func(id string) string {
		return "ATTACH PARTITION ID " + id + " FROM " + schema.Quote(from)
	})
}

// onEach runs work on all nodes at once.
func onEach(nodes []node, work func(i int, n node) error) error {
	var group errgroup.Group
	for i, n := range nodes {
		group.Go(func() error { return work(i, n) })
	}
	return group.Wait()
}
