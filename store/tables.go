package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/schema"
)

// Describe returns a table's columns, engine and keys, or [ErrNoTable].
func (s *Store) Describe(ctx context.Context, name string) (schema.Table, error) {
	t, err := s.server.RequireTable(ctx, name)
	if err != nil {
		return schema.Table{}, err
	}
	return t.Table, nil
}

// Widen applies the statements in [schema.MismatchError.Widen], so that a table,
// such as one that mp made, can hold the layout. Its old rows get zeros in the
// new columns. A table that is wide enough is left alone.
func (s *Store) Widen(ctx context.Context, name string, layout schema.Table) error {
	return s.alone(ctx, name, false, func(t *server.Table) error {
		err := schema.CheckSubset(layout, t.Table)
		mismatch, ok := errors.AsType[*schema.MismatchError](err)
		if !ok || len(mismatch.Widen) == 0 {
			return err
		}
		if t.Engine == "Distributed" {
			return fmt.Errorf("a sharded table must be altered on each shard: %w", err)
		}
		for _, statement := range mismatch.Widen {
			if err := s.server.Head.Exec(ctx, "%s", statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
		return nil
	})
}

// Drop removes a table, its rows on the shards of the store's cluster, and what an interrupted write to it left.
func (s *Store) Drop(ctx context.Context, name string) error {
	return s.alone(ctx, name, true, func(t *server.Table) error {
		shardTable := s.server.ShardTable(t)
		if t.Engine == "Distributed" && shardTable == "" && t.LooksSharded() {
			return fmt.Errorf("%s is sharded; name its cluster, or its rows would stay on the shards", schema.Quote(name))
		}
		kind := "TABLE"
		if t.Engine == "Dictionary" {
			kind = "DICTIONARY"
		}
		// The shards go first, so that a drop that was cut short can be repeated.
		if err := s.server.DropShardTable(ctx, shardTable, name); err != nil {
			return err
		}
		return s.server.Head.Exec(ctx, "DROP %s %s SYNC", kind, schema.Quote(name))
	})
}

// alone works on an existing table while no run writes it.
func (s *Store) alone(ctx context.Context, name string, discardsRows bool, work func(*server.Table) error) error {
	claimed, err := staging.Claim(ctx, s.server, name, discardsRows)
	if err != nil {
		return fmt.Errorf("table %s: %w", schema.Quote(name), err)
	}
	defer claimed.End(ctx)
	t, err := s.server.RequireTable(ctx, name)
	if err == nil {
		if err = work(t); err == nil {
			claimed.Abandon() // its chunks were made for the table as it was
		}
	}
	return err
}
