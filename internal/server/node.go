package server

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A Node is one server. Each of its methods runs its statement once; [Database.Retry] repeats them.
type Node struct {
	conn        driver.Conn
	takesFrames bool
	isNative    bool
	patience    time.Duration
	settings    clickhouse.Settings // of each statement
	queryID     string              // of each statement; empty for a random one
}

func openNode(options clickhouse.Options) (Node, error) {
	conn, err := clickhouse.Open(&options)
	uncompressed := options.Compression == nil || options.Compression.Method == clickhouse.CompressionNone
	return Node{conn: conn, takesFrames: options.Protocol == clickhouse.HTTP && uncompressed, isNative: options.Protocol == clickhouse.Native}, err
}

// Conn is the node's connection pool.
func (n Node) Conn() driver.Conn { return n.conn }

// TakesFrames reports whether [Node.InsertFrames] can be used.
func (n Node) TakesFrames() bool { return n.takesFrames }

// IsNative reports whether the node is reached by ClickHouse's native protocol, and not by HTTP.
func (n Node) IsNative() bool { return n.isNative }

// WithQueryID returns a node whose statements have that id. The server runs only one of them at a time.
func (n Node) WithQueryID(id string) Node {
	n.queryID = id
	return n
}

func (n Node) withSettings(ctx context.Context, more clickhouse.Settings) context.Context {
	settings := clickhouse.Settings{} // a copy, as the driver writes to it
	maps.Copy(settings, n.settings)
	maps.Copy(settings, more)
	return clickhouse.Context(ctx, clickhouse.WithSettings(settings))
}

// Exec runs the statement that fmt.Sprintf makes of its arguments.
func (n Node) Exec(ctx context.Context, format string, args ...any) error {
	return n.watch(ctx, func(ctx context.Context) error { return Failure(n.conn.Exec(ctx, fmt.Sprintf(format, args...))) })
}

// Insert sends one block. The table's name must need no quoting, because the driver parses the statement.
func (n Node) Insert(ctx context.Context, table string, block proto.Input) error {
	inserter, ok := n.conn.(driver.InputInserter)
	if !ok {
		return fmt.Errorf("%T cannot insert column blocks", n.conn)
	}
	ctx, cancel := context.WithTimeout(ctx, n.patience)
	defer cancel()
	return Failure(inserter.InsertInput(n.withSettings(ctx, nil), "INSERT INTO "+table+" "+block.Columns(), block))
}

// InsertFrames sends Native blocks that are already in ClickHouse's compressed frames.
func (n Node) InsertFrames(ctx context.Context, table string, columns []string, frames []byte) error {
	ctx, cancel := context.WithTimeout(ctx, n.patience)
	defer cancel()
	return Failure(n.conn.InsertFormat(n.withSettings(ctx, clickhouse.Settings{"decompress": 1}),
		"Native", "INSERT INTO "+table+" ("+sqltext.Names(columns)+")", bytes.NewReader(frames)))
}

// Row scans the result of a query that returns one row.
func (n Node) Row(ctx context.Context, sql string, into ...any) error {
	return n.watch(ctx, func(ctx context.Context) error { return Failure(n.conn.QueryRow(ctx, sql).Scan(into...)) })
}

// Each reads every row into the same variables, and calls use after each.
func (n Node) Each(ctx context.Context, sql string, use func(), into ...any) error {
	return n.watch(ctx, func(ctx context.Context) error {
		return n.Stream(ctx, sql, func() error { use(); return nil }, into...)
	})
}

// Stream is like [Node.Each], but use may block or fail. It does not time out if the server goes silent.
func (n Node) Stream(ctx context.Context, sql string, use func() error, into ...any) error {
	return n.Scan(ctx, sql, nil, func([]driver.ColumnType) ([]any, error) { return into, nil }, use)
}

// Scan is like [Node.Stream], for a query with arguments. It calls begin with the result's columns, and scans each row
// to the variables that begin returns.
func (n Node) Scan(ctx context.Context, sql string, args []any, begin func([]driver.ColumnType) (into []any, err error), use func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	rows, err := n.conn.Query(ctx, sql, args...)
	if err != nil {
		cancel()
		return Failure(err)
	}
	defer rows.Close()
	defer cancel() // runs before Close, which would otherwise read the result to its end
	into, err := begin(rows.ColumnTypes())
	if err != nil {
		return err
	}
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := use(); err != nil {
			return err
		}
	}
	return Failure(rows.Err())
}

// List returns the values of a query that has one column.
func List[T any](ctx context.Context, n Node, sql string) (values []T, err error) {
	var value T
	err = n.Each(ctx, sql, func() { values = append(values, value) }, &value)
	return values, err
}

// OnEach runs work on all nodes at once.
func OnEach(nodes []Node, work func(i int, n Node) error) error {
	var group errgroup.Group
	for i, n := range nodes {
		group.Go(func() error { return work(i, n) })
	}
	return group.Wait()
}

// Describe returns the names and types of a query's columns, without running it.
func Describe(ctx context.Context, conn driver.Conn, query string) (columns []schema.Column, err error) {
	rows, err := conn.Query(ctx, "DESCRIBE (\n"+query+"\n)")
	if err != nil {
		return nil, Failure(err)
	}
	defer rows.Close()
	cells := make([]any, len(rows.Columns()))
	for i := range cells {
		cells[i] = new(string)
	}
	for rows.Next() {
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		columns = append(columns, schema.Column{Name: *cells[0].(*string), Type: *cells[1].(*string)})
	}
	return columns, Failure(rows.Err())
}

// Describe is [Describe] with the node's settings.
func (n Node) Describe(ctx context.Context, query string) (columns []schema.Column, err error) {
	err = n.watch(ctx, func(ctx context.Context) (err error) {
		columns, err = Describe(ctx, n.conn, query)
		return err
	})
	return columns, err
}
