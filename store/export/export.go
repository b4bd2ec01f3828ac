package export

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/enum"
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
	Vertical                // a line for each column, for people who read wide rows
)

var formatNames = enum.Names[Format]{"table", "csv", "jsonl", "parquet", "vertical"}

// String is the format's name: table, csv, jsonl, parquet or vertical.
func (f Format) String() string { return formatNames.String(f) }

// MarshalText implements [encoding.TextMarshaler].
func (f Format) MarshalText() ([]byte, error) { return []byte(f.String()), formatNames.Check(f) }

// UnmarshalText reads a format's name.
func (f *Format) UnmarshalText(text []byte) error { return formatNames.Parse(f, text) }

// FormatOf returns the format that [File] writes to a path. The path must end in .csv, .jsonl or .ndjson, optionally
// followed by .gz, or in .parquet.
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

// File runs a query and replaces a file with its result. It is [Script.File] without parameters.
func File(ctx context.Context, db *store.Store, query, path string) (mpat.Stats, error) {
	return Script{SQL: query}.File(ctx, db, path)
}

// Write runs a statement of any kind and writes its result. It is [Script.Write] without parameters.
func Write(ctx context.Context, db *store.Store, statement string, out io.Writer, format Format) (mpat.Stats, error) {
	return Script{SQL: statement}.Write(ctx, db, out, format)
}

// An encoder writes the rows of one result. It must not retain the values that it is given, as the next row reuses them.
type encoder interface {
	row(values []reflect.Value) error
	finish() error
}

func newEncoder(ctx context.Context, out *bufio.Writer, format Format, columns []field) (encoder, error) {
	switch format {
	case Table:
		return newTable(out, columns), nil
	case Vertical:
		return newVertical(out, columns), nil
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
