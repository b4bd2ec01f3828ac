package store

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

const sourceBatchRows = 8192

// A resultColumn is a column of a query's result.
type resultColumn struct {
	name, kind string
	scanned    reflect.Type // the Go type that the driver scans the column to
}

// A columnReader moves one column's values into rows. The driver scans each value to the pointer into, and store then
// copies it from there to the row.
type columnReader[T any] struct {
	into  any
	store func(*T) error
}

// scansTo reports whether the driver can scan every value of the column straight to the type.
func (c resultColumn) scansTo(to reflect.Type) bool {
	switch to {
	case addrType:
		return c.kind == "IPv6" || c.kind == "IPv4"
	case timeType:
		return strings.HasPrefix(c.kind, "DateTime") && !isDateTime64(c.kind)
	}
	return c.scanned == to && to.Kind() != reflect.Slice
}

// convertTo returns a pointer for the driver to scan the column to, and a function that converts the scanned value and
// stores it in a value of the type to.
func (c resultColumn) convertTo(to reflect.Type) (into any, set func(reflect.Value) error, err error) {
	convert := newConversion(to, c.kind)
	if convert == nil {
		return nil, nil, fmt.Errorf("column %s is a %s, which a %s cannot hold", c.name, c.kind, to)
	}
	if c.scanned == nil { // a bare NULL
		c.scanned = reflect.TypeFor[*any]()
	}
	scanned := reflect.New(c.scanned)
	from := scanned.Elem()
	return scanned.Interface(), func(to reflect.Value) error {
		err := convert(to, from)
		from.SetZero() // the driver does not clear every type for a NULL
		return err
	}, nil
}

// readRows runs a query, and emits its rows in batches. It asks bind for a reader for each column.
func readRows[T any](ctx context.Context, db *Store, query string, arguments []any,
	bind func([]resultColumn) ([]columnReader[T], error), emit func([]T) error,
) error {
	var (
		columns []resultColumn
		readers []columnReader[T]
		batch   []T
		room    = 16 // the capacity of the next batch; small at first, as most results are small
	)
	begin := func(types []driver.ColumnType) (into []any, err error) {
		for _, t := range types {
			columns = append(columns, resultColumn{t.Name(), t.DatabaseTypeName(), t.ScanType()})
		}
		if len(columns) > 0 { // over HTTP, an empty result has none
			readers, err = bind(columns)
		}
		for _, r := range readers {
			into = append(into, r.into)
		}
		return into, err
	}
	err := db.server.Reader.Scan(ctx, query, arguments, begin, func() error {
		if batch == nil {
			batch = make([]T, 0, room)
		}
		var zero T
		batch = append(batch, zero)
		for i, r := range readers {
			if err := r.store(&batch[len(batch)-1]); err != nil {
				return fmt.Errorf("column %s: %w", columns[i].name, err)
			}
		}
		if len(batch) < sourceBatchRows {
			return nil
		}
		full := batch
		batch, room = nil, sourceBatchRows
		return emit(full)
	})
	if err != nil {
		return err
	}
	return emit(batch)
}
