package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqlscript"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// Source reads a table, or a view, in no particular order. The table's column types may be wider or narrower than the
// layout's, but a value that does not fit its field is an error. If the table lacks an optional column, as mp's tables
// do, its field stays zero.
func (c Codec[T]) Source(db *Store, table string) mpat.Source[T] {
	return c.Select(db, table, SelectOptions{})
}

// SelectOptions says which rows of a table are read, and in what order. The zero
// value reads all of them, in no particular order.
type SelectOptions struct {
	Where   string   // an SQL condition on the table's columns, with addresses as in [Query]; it is not escaped
	OrderBy []string // names of columns, each ascending
}

// Select is [Codec.Source] for some of the rows, or for rows in order. An order that
// begins with the table's sorting key is the cheapest. For any other, the server
// sorts on disk what does not fit in 128 MB.
func (c Codec[T]) Select(db *Store, table string, options SelectOptions) mpat.Source[T] {
	return mpat.SourceFunc[T](func(ctx context.Context, emit func([]T) error) error {
		t, err := db.Describe(ctx, table)
		if err != nil {
			return err
		}
		if err := schema.CheckReadable(c.layout, t); err != nil {
			return err
		}
		var (
			selected []string
			bindings []binding[T]
		)
		for _, b := range c.bindings {
			if _, present := t.Column(b.name); present && b.reader != nil {
				selected, bindings = append(selected, fmt.Sprintf(cmp.Or(b.selectAs, "%s"), schema.Quote(b.name))), append(bindings, b)
			}
		}
		from := " FROM " + schema.Quote(table)
		count := "SELECT coalesce(total_rows, 0) FROM system.tables WHERE database = currentDatabase() AND name = " + sqltext.String(table)
		if options.Where != "" {
			from += " WHERE (" + sqlscript.UnmapAddresses(options.Where, nil) + "\n)" // the condition may end in a comment
			count = "SELECT count()" + from
		}
		var total uint64
		if err := db.Conn().QueryRow(ctx, count).Scan(&total); err != nil {
			return fmt.Errorf("reading %s: %w", schema.Quote(table), err)
		}
		mpat.Expect(ctx, int64(total))
		order, err := db.orderClause(ctx, options.OrderBy)
		if err != nil {
			return err
		}
		bind := func(columns []resultColumn) (readers []columnReader[T], err error) {
			readers = make([]columnReader[T], len(columns))
			for i := 0; i < len(columns) && err == nil; i++ {
				readers[i], err = bindings[i].reader(columns[i])
			}
			return readers, err
		}
		if err := readRows(ctx, db, "SELECT "+strings.Join(selected, ", ")+from+order, nil, bind, emit); err != nil {
			return fmt.Errorf("reading %s: %w", schema.Quote(table), err)
		}
		return nil
	})
}

// sortSettings bound the memory of a sort. The first makes the server spill to disk at 128 MB. The second is for recent
// servers, which otherwise spill only once a share of their memory is full. The third turns off reading ahead in every
// data part of a table that is already sorted, which triples the memory for each part.
const sortSettings = "map('max_bytes_before_external_sort', '128000000', 'max_bytes_ratio_before_external_sort', '0', 'read_in_order_use_buffering', '0')"

// orderClause returns an ORDER BY clause, followed by those of sortSettings that the server knows and lets the user change.
func (s *Store) orderClause(ctx context.Context, columns []string) (string, error) {
	if len(columns) == 0 {
		return "", nil
	}
	var settings string
	err := s.Conn().QueryRow(ctx, "WITH "+sortSettings+` AS wanted SELECT arrayStringConcat(groupArray(concat(name, ' = ', wanted[name])), ', ')
		FROM system.settings WHERE mapContains(wanted, name) AND NOT readonly`).Scan(&settings)
	if settings != "" {
		settings = " SETTINGS " + settings
	}
	return " ORDER BY " + sqltext.Names(columns) + settings, err
}
