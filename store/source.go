package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

const sourceBatchRows = 8192

// Source reads a table, or a view, in no particular order. Its columns may be
// wider or narrower than the layout's, but a value that does not fit its field
// is an error. Fields whose optional column is missing, as in mp's tables, stay zero.
func (c Codec[T]) Source(db *Store, table string) mpat.Source[T] {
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
			into     []any
			stores   []func(*T)
		)
		for _, b := range c.bindings {
			if _, present := t.Column(b.name); present && b.reader != nil {
				expression, value, store := b.reader(schema.Quote(b.name))
				selected, into, stores = append(selected, expression), append(into, value), append(stores, store)
			}
		}
		var total uint64
		err = db.head.row(ctx, "SELECT coalesce(total_rows, 0) FROM system.tables WHERE database = currentDatabase() AND name = "+sqltext.String(table), &total)
		if err != nil {
			return err
		}
		mpat.Expect(ctx, int64(total))

		var batch []T
		err = db.head.scan(ctx, "SELECT "+strings.Join(selected, ", ")+" FROM "+schema.Quote(table), func() error {
			if batch == nil {
				batch = make([]T, 0, sourceBatchRows)
			}
			batch = batch[:len(batch)+1]
			for _, store := range stores {
				store(&batch[len(batch)-1])
			}
			if len(batch) < sourceBatchRows {
				return nil
			}
			full := batch
			batch = nil
			return emit(full)
		}, into...)
		if err != nil {
			return fmt.Errorf("reading %s: %w", schema.Quote(table), err)
		}
		return emit(batch)
	})
}
