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

// Widen adds and widens columns so that a table, such as one that mp made, can hold rows of the layout. It runs the statements
// in [schema.MismatchError.Widen]. The old rows get zeros in the new columns. A table that is wide enough is left alone.
func (s *Store) Widen(ctx context.Context, name string, layout schema.Table) error {
	return s.withWriteLock(ctx, name, false, func(t *server.Table) error {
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

// Drop removes a table, together with its shard tables on the store's cluster and the staging tables of any
// interrupted write to it.
func (s *Store) Drop(ctx context.Context, name string) error {
	return s.withWriteLock(ctx, name, true, func(t *server.Table) error {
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

// withWriteLock calls work on an existing table that no run is writing. For discardsRows, see [staging.Claim].
func (s *Store) withWriteLock(ctx context.Context, name string, discardsRows bool, work func(*server.Table) error) error {
	claimed, err := staging.Claim(ctx, s.server, name, discardsRows)
	if err != nil {
		return fmt.Errorf("table %s: %w", schema.Quote(name), err)
	}
	defer claimed.End(ctx)
	t, err := s.server.RequireTable(ctx, name)
	if err == nil {
		if err = work(t); err == nil {
			claimed.Abandon() // an interrupted write must not resume, as its chunks were made for the old table
		}
	}
	return err
}
