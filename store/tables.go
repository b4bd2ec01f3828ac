package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A table is an existing table, as the server describes it.
type table struct {
	schema.Table
	id         string // its UUID, which a rename keeps and a swap changes
	ddl        string
	engineFull string
	views      []string // materialized views that are fed by it
}

// lookup returns nil if there is no such table. It reads the server's catalogue
// and not the DDL, so that no unusual clause makes a table unusable.
func (n node) lookup(ctx context.Context, name string) (*table, error) {
	t := &table{Table: schema.Table{Name: name}}
	var key string
	err := n.row(ctx, `SELECT toString(uuid), engine, engine_full, sorting_key, create_table_query, dependencies_table
		FROM system.tables WHERE database = currentDatabase() AND name = `+sqltext.String(name),
		&t.id, &t.Engine, &t.engineFull, &key, &t.ddl, &t.views)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	t.OrderBy, _ = sqltext.Arguments("("+key+")", "")

	var column, kind, filled, expression, codec string
	return t, n.each(ctx, `SELECT name, type, default_kind, default_expression, compression_codec FROM system.columns
		WHERE database = currentDatabase() AND table = `+sqltext.String(name)+` ORDER BY position`, func() error {
		c := schema.Column{Name: column, Type: kind, Codec: strings.TrimSuffix(strings.TrimPrefix(codec, "CODEC("), ")")}
		switch filled {
		case "MATERIALIZED":
			c.Materialized = expression
		case "ALIAS":
			c.Alias = expression
		default:
			c.Default = expression
		}
		t.Columns = append(t.Columns, c)
		return nil
	}, &column, &kind, &filled, &expression, &codec)
}

// find is lookup, with retries.
func (s *Store) find(ctx context.Context, name string) (t *table, err error) {
	err = s.retry(ctx, func(ctx context.Context) (err error) {
		t, err = s.head.lookup(ctx, name)
		return err
	})
	return t, err
}

// require is find, for a table that must exist.
func (s *Store) require(ctx context.Context, name string) (*table, error) {
	t, err := s.find(ctx, name)
	if t == nil && err == nil {
		err = fmt.Errorf("%s in database %s: %w", schema.Quote(name), schema.Quote(s.Database()), ErrNoTable)
	}
	return t, err
}

// Describe returns a table's columns, engine and sorting key, or [ErrNoTable].
func (s *Store) Describe(ctx context.Context, name string) (schema.Table, error) {
	t, err := s.require(ctx, name)
	if err != nil {
		return schema.Table{}, err
	}
	return t.Table, nil
}

// Widen applies the statements in [schema.MismatchError.Widen], so that a table,
// such as one that mp made, can hold the layout. Its old rows get zeros in the
// new columns. A table that is wide enough is left alone.
func (s *Store) Widen(ctx context.Context, name string, layout schema.Table) error {
	return s.alone(ctx, name, func(t *table) error {
		err := schema.CheckSubset(layout, t.Table)
		mismatch, ok := errors.AsType[*schema.MismatchError](err)
		if !ok || len(mismatch.Widen) == 0 {
			return err
		}
		if t.Engine == "Distributed" {
			return fmt.Errorf("a sharded table must be altered on each shard: %w", err)
		}
		for _, statement := range mismatch.Widen {
			if err := s.head.change(ctx, "%s", statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
		return nil
	})
}

// Drop removes a table, and its rows on the shards of the store's cluster.
func (s *Store) Drop(ctx context.Context, name string) error {
	return s.alone(ctx, name, func(t *table) error {
		if err := s.head.exec(ctx, "DROP TABLE "+schema.Quote(name)); err != nil {
			return err
		}
		return s.dropUnusedShards(ctx, s.shardTable(t))
	})
}

// alone works on an existing table while no run writes it.
func (s *Store) alone(ctx context.Context, name string, work func(*table) error) error {
	lock, err := s.lock(ctx, s.area(name), lockWait)
	if err != nil {
		return fmt.Errorf("table %s: %w", schema.Quote(name), err)
	}
	defer lock.release()
	t, err := s.require(ctx, name)
	if err != nil {
		return err
	}
	return work(t)
}
