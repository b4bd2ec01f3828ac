package export

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/server"
)

// A runner runs the steps of one script and writes their results.
type runner struct {
	conn      driver.Conn // runs the statements
	pool      driver.Conn // polls their progress and cancels them
	inSession bool
	out       io.Writer
	format    Format
	results   int // written so far
}

func (r *runner) run(ctx context.Context, s step) error {
	// The driver writes to the settings, so each query gets a copy.
	withOptions := func(ctx context.Context) context.Context {
		settings := clickhouse.Settings{}
		maps.Copy(settings, s.settings)
		return clickhouse.Context(ctx, clickhouse.WithSettings(settings), clickhouse.WithParameters(s.spelled))
	}
	// DESCRIBE is a separate query, so it uses ctx, which does not carry the statement's query id.
	describe := func(query string) (columns []field) {
		described, _ := server.Describe(withOptions(ctx), r.conn, query) // fails if the statement is not a query
		for _, c := range described {
			columns = append(columns, field{c.Name, parseKind(c.Type)})
		}
		return columns
	}
	var read, expected, written int64
	report := func(nowRead, nowExpected int64) {
		mpat.Advance(ctx, nowRead-read, 0)
		mpat.Expect(ctx, nowExpected-expected)
		read, expected = nowRead, nowExpected
	}
	err := server.Follow(ctx, r.pool, report, func(running context.Context) (err error) {
		written, err = r.query(withOptions(running), s, describe)
		return err
	})
	report(written, 0) // the server's final count of rows read is unknown, so report the result's rows instead
	mpat.Advance(ctx, 0, written)
	return err
}

// query sends a statement, and returns the number of rows that it wrote.
func (r *runner) query(ctx context.Context, s step, describe func(query string) []field) (int64, error) {
	if s.silent {
		r = &runner{conn: r.conn, inSession: r.inSession, out: io.Discard, format: Table}
	}
	if r.inSession && !s.IsQuery() {
		// After a statement without a result, Query would close a native connection and so end the session.
		return 0, cmp.Or(r.conn.Exec(ctx, s.sql), r.withoutResult())
	}
	var asTyped []field
	if s.asTyped != "" {
		asTyped = describe(s.asTyped)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, err := r.conn.Query(ctx, s.sql)
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a cut connection
		return 0, r.withoutResult()
	} else if err != nil {
		return 0, err
	}
	defer rows.Close()
	defer cancel() // runs before Close, which would otherwise read the result to its end

	var columns []field
	for _, c := range rows.ColumnTypes() {
		columns = append(columns, field{c.Name(), parseKind(c.DatabaseTypeName())})
	}
	if len(columns) == 0 { // no result, or else an empty one over HTTP
		if err := rows.Close(); err != nil {
			return 0, err
		}
		if s.IsQuery() {
			columns = describe(s.sql)
		}
		if len(columns) == 0 {
			return 0, r.withoutResult()
		}
	}
	if len(asTyped) == len(columns) { // a column without an alias is named after its expression, so undo the rewriting
		for i := range columns {
			columns[i].name = asTyped[i].name
		}
	}
	return r.write(ctx, rows, columns, s.Vertical)
}

func (r *runner) withoutResult() error {
	if r.format == Parquet {
		return errors.New("the statement ran, but has no columns to write as Parquet")
	}
	return nil
}

func (r *runner) write(ctx context.Context, rows driver.Rows, columns []field, vertical bool) (int64, error) {
	format := r.format
	if vertical && format == Table {
		format = Vertical
	}
	buffered := bufio.NewWriterSize(r.out, 256<<10)
	if r.results++; r.results > 1 && format != JSONLines {
		_ = buffered.WriteByte('\n') // Flush reports any error
	}
	e, err := newEncoder(ctx, buffered, format, columns)
	if err != nil {
		return 0, err
	}
	n, err := copyRows(ctx, rows, columns, e)
	if err == nil {
		err = e.finish()
	}
	if err != nil {
		return n, err
	}
	return n, buffered.Flush()
}

func copyRows(ctx context.Context, rows driver.Rows, columns []field, e encoder) (n int64, _ error) {
	var (
		targets []any
		values  []reflect.Value
	)
	for i, c := range rows.ColumnTypes() {
		target := reflect.New(columns[i].scanType(c.ScanType()))
		targets, values = append(targets, target.Interface()), append(values, target.Elem())
	}
	for ; rows.Next(); n++ {
		for _, v := range values {
			v.SetZero() // the driver may leave a target as it is for a NULL
		}
		if err := rows.Scan(targets...); err != nil {
			return n, err
		}
		if err := e.row(values); err != nil {
			return n, fmt.Errorf("row %d: %w", n+1, err)
		}
	}
	if ctx.Err() != nil {
		return n, context.Cause(ctx)
	}
	return n, rows.Err()
}
