package export

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/enum"
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/store"
)

// A Format is a way to write rows.
type Format uint8

// The formats.
const (
	Table     Format = iota // aligned columns, for people
	CSV                     // with a header
	JSONLines               // an object for each row
	Parquet                 // compressed with zstd
)

var formatNames = enum.Names[Format]{"table", "csv", "jsonl", "parquet"}

// String is the format's name: table, csv, jsonl or parquet.
func (f Format) String() string { return formatNames.String(f) }

// MarshalText implements [encoding.TextMarshaler].
func (f Format) MarshalText() ([]byte, error) { return []byte(f.String()), formatNames.Check(f) }

// UnmarshalText reads a format's name.
func (f *Format) UnmarshalText(text []byte) error { return formatNames.Parse(f, text) }

// FormatOf is the format that [File] writes to a path: .csv, .jsonl or .ndjson,
// each of which .gz may follow, or .parquet.
func FormatOf(path string) (Format, error) {
	name, gzipped := strings.CutSuffix(strings.ToLower(path), ".gz")
	switch suffix := filepath.Ext(name); {
	case suffix == ".csv":
		return CSV, nil
	case suffix == ".jsonl" || suffix == ".ndjson":
		return JSONLines, nil
	case suffix == ".parquet" && !gzipped:
		return Parquet, nil
	}
	return 0, fmt.Errorf("%s: the name must end in .csv, .csv.gz, .jsonl, .jsonl.gz or .parquet", path)
}

// File runs a query and replaces a file with its result, in the format that
// [FormatOf] gives. After an error or a cancel, the file is as it was.
func File(ctx context.Context, db *store.Store, query, path string) (mpat.Stats, error) {
	format, err := FormatOf(path)
	if err != nil {
		return mpat.Stats{}, err
	}
	return mpat.Measure(ctx, func(ctx context.Context) error {
		file, err := files.Create(path)
		if err != nil {
			return err
		}
		out, finish := io.Writer(file), func() error { return nil }
		if strings.EqualFold(filepath.Ext(path), ".gz") {
			compressor := files.NewGzipWriter(file)
			out, finish = compressor, compressor.Close
		}
		if err = errors.Join(write(ctx, db, query, out, format), finish()); err != nil {
			return errors.Join(err, file.Abort())
		}
		return file.Commit()
	})
}

// Write runs a statement of any kind, once, and writes its result. One that has
// none, such as CREATE TABLE, writes nothing, which for Parquet is an error.
// Cancelling ctx stops the statement in the server too.
func Write(ctx context.Context, db *store.Store, statement string, out io.Writer, format Format) (mpat.Stats, error) {
	if err := formatNames.Check(format); err != nil {
		return mpat.Stats{}, err
	}
	return mpat.Measure(ctx, func(ctx context.Context) error { return write(ctx, db, statement, out, format) })
}

// An encoder writes the rows of one result. It keeps none of the values that it is given.
type encoder interface {
	row(values []reflect.Value) error
	finish() error
}

// formatClause would make an HTTP server answer in a way that the driver cannot read.
var formatClause = regexp.MustCompile(`(?is)\sFORMAT\s+(?:CSV|TSV|TSKV|TabSep|JSON|NDJSON|Pretty|Vertical|Markdown|Parquet|Arrow|Avro|ORC|` +
	`Values|RowBinary|Raw|XML|SQLInsert|MsgPack|Custom|LineAs)\w*(?:\s+SETTINGS\s.*)?$`)

func write(ctx context.Context, db *store.Store, statement string, out io.Writer, format Format) error {
	statement = strings.TrimRight(statement, "; \t\r\n")
	if clause := formatClause.FindString(statement); clause != "" {
		return fmt.Errorf("leave out %q; the format is chosen outside the statement", strings.TrimSpace(clause))
	}
	return server.Cancellable(ctx, db.Conn(), func(running context.Context) error {
		return run(running, db, statement, out, format, func() []field { return describe(ctx, db, statement) })
	})
}

// run calls columnsOf for an answer without columns. That is a query of its own, so it cannot share ctx's query id.
func run(ctx context.Context, db *store.Store, statement string, out io.Writer, format Format, columnsOf func() []field) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, err := db.Conn().Query(ctx, statement)
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a cut connection
		return withoutResult(format)
	} else if err != nil {
		return err
	}
	defer rows.Close()
	defer cancel() // first, or Close would read the result to its end

	var columns []field
	for _, c := range rows.ColumnTypes() {
		columns = append(columns, field{c.Name(), parseKind(c.DatabaseTypeName())})
	}
	if len(columns) == 0 {
		if err := rows.Close(); err != nil {
			return err
		}
		if columns = columnsOf(); len(columns) == 0 {
			return withoutResult(format)
		}
	}
	buffered := bufio.NewWriterSize(out, 256<<10)
	e, err := newEncoder(ctx, buffered, format, columns)
	if err == nil {
		err = copyRows(ctx, rows, columns, e)
	}
	if err == nil {
		err = e.finish()
	}
	if err != nil {
		return err
	}
	return buffered.Flush()
}

func withoutResult(format Format) error {
	if format == Parquet {
		return errors.New("the statement ran, but has no columns to write as Parquet")
	}
	return nil
}

// describe finds the columns of a query, which an empty answer over HTTP leaves
// out. It finds none for a statement that is no query.
func describe(ctx context.Context, db *store.Store, statement string) (columns []field) {
	described, _ := server.Describe(ctx, db.Conn(), statement) // fails for a statement that is no query
	for _, c := range described {
		columns = append(columns, field{c.Name, parseKind(c.Type)})
	}
	return columns
}

func newEncoder(ctx context.Context, out *bufio.Writer, format Format, columns []field) (encoder, error) {
	switch format {
	case Table:
		return newTable(out, columns), nil
	case CSV:
		return newCSV(ctx, out, columns)
	}
	seen := map[string]bool{}
	for _, c := range columns {
		if seen[c.name] {
			return nil, fmt.Errorf("two columns are named %s; rename one with AS", c.name)
		}
		seen[c.name] = true
	}
	if format == JSONLines {
		return &jsonLines{out: out, columns: columns}, nil
	}
	return newParquet(out, columns), nil
}

func copyRows(ctx context.Context, rows driver.Rows, columns []field, e encoder) error {
	const step = 4096
	var (
		targets []any
		values  []reflect.Value
		n       int64
	)
	for i, c := range rows.ColumnTypes() {
		target := reflect.New(columns[i].scanType(c.ScanType()))
		targets, values = append(targets, target.Interface()), append(values, target.Elem())
	}
	defer func() { mpat.Advance(ctx, n%step, n%step) }()
	for rows.Next() {
		for _, v := range values {
			v.SetZero() // the driver may leave a target as it is for a NULL
		}
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := e.row(values); err != nil {
			return fmt.Errorf("row %d: %w", n+1, err)
		}
		if n++; n%step == 0 {
			mpat.Advance(ctx, step, step)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return rows.Err()
}
