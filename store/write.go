package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/internal/version"
	"github.com/mpat-go/mpat/schema"
)

// A write holds the lock on a destination, which has been checked to accept rows of the layout under its policy. It is
// the code that the two drivers, [finite] and [stream], have in common.
type write struct {
	db      *server.Database
	dest    Destination
	layout  schema.Table
	target  staging.Target
	staging *staging.Write
}

// begin locks and checks a destination. The caller must call End on the write's staging.
func (s *Store) begin(ctx context.Context, dest Destination, layout schema.Table) (*write, error) {
	db := s.server
	if err := errors.Join(db.CheckTableName(dest.Table), policyNames.Check(dest.Policy)); err != nil {
		return nil, err
	}
	if db.Engine != "Atomic" {
		return nil, fmt.Errorf("database %s has the engine %s, and only an Atomic one can swap tables, which rules out ClickHouse Cloud "+
			"and replicated databases; choose another database", schema.Quote(db.Name), db.Engine)
	}
	staging.FinishCommits(ctx, db) // an unfinished commit may be to a table that this write reads
	claimed, err := staging.Claim(ctx, db, dest.Table, dest.Policy == Truncate || dest.Policy == Replace)
	if err != nil {
		return nil, err
	}
	w := &write{db: db, dest: dest, layout: layout, staging: claimed}
	if err := db.Retry(ctx, w.inspect); err != nil {
		claimed.End(ctx)
		return nil, err
	}
	if _, err := staging.Sweep(ctx, db, staging.StaleAfter, 0); err != nil && ctx.Err() == nil {
		mpat.Announce(ctx, fmt.Sprintf("could not clear old staging tables: %v", err))
	}
	return w, nil
}

// inspect looks up the destination and sets w.target. It fails if the policy forbids writing the table, or
// if the new rows do not fit it.
func (w *write) inspect(ctx context.Context) error {
	old, err := w.db.Head.Table(ctx, w.dest.Table)
	w.target = staging.Target{Table: w.dest.Table, Layout: w.layout, Old: old, Sharded: len(w.db.Shards) > 0 && w.layout.Destination != ""}
	if err != nil || old == nil {
		return err
	}
	sharded := w.db.ShardTable(old) != ""
	switch err := checkWritable(old, sharded); {
	case err != nil || w.dest.Policy == Replace:
		return err
	case sharded && !w.target.Sharded:
		return errors.New("it is sharded, but rows of this layout are not; replace it, or write another table")
	case !sharded && w.target.Sharded:
		return errors.New("it is not sharded, but a cluster was named; leave the cluster out, replace the table, or write another")
	case !sharded && old.Engine != "MergeTree":
		return fmt.Errorf("its engine is %s, and mpat writes only to MergeTree, as other engines may not keep every row", old.Engine)
	}
	w.target.KeepsLayout, w.target.KeepsRows = true, w.dest.Policy != Truncate
	if err := w.checkEmpty(ctx); err != nil {
		return err
	}
	return checkFits(w.layout, old.Table)
}

func (w *write) checkEmpty(ctx context.Context) error {
	if w.dest.Policy != Fail || w.target.Old == nil {
		return nil
	}
	rows, err := w.db.Head.Count(ctx, w.dest.Table)
	if err == nil && rows > 0 {
		return ErrNotEmpty
	}
	return err
}

// keptLayout returns the layout of the existing table if the write keeps that layout, and otherwise nil.
func (w *write) keptLayout() *schema.Table {
	if !w.target.KeepsLayout {
		return nil
	}
	return &w.target.Old.Table
}

// stage prepares the staging table. If it can resume an interrupted write, it returns the chunks which that write
// finished. That requires the same job, release of mpat, layout and policy, and a destination that has not been
// replaced or altered.
func (w *write) stage(ctx context.Context, job staging.Job) ([]staging.Chunk, error) {
	if err := w.db.RetryLong(ctx, w.migrate); err != nil {
		return nil, err
	}
	if job.ID != "" {
		job.ID = staging.Digest(job.ID, version.Module(), w.layout.DDL(""), w.dest.Policy.String())
		if old := w.target.Old; old != nil {
			job.ID = staging.Digest(job.ID, old.ID, old.Definition)
		}
	}
	return w.staging.Begin(ctx, w.target, job)
}

// migrate upgrades a table from an earlier release by adding the layout's addable columns. Adding a column rewrites no
// rows; the old rows read as empty in it.
func (w *write) migrate(ctx context.Context) error {
	if !w.target.KeepsLayout {
		return nil
	}
	old := w.target.Old
	var names, commands []string
	for _, column := range w.layout.Columns {
		if column.Addable && !old.Has(column.Name) {
			names, commands = append(names, column.Name), append(commands, "ADD COLUMN IF NOT EXISTS "+column.String())
		}
	}
	if len(commands) == 0 {
		return nil
	}
	add := strings.Join(commands, ", ")
	nodes, name := w.db.Storage(old)
	err := server.OnEach(nodes, func(_ int, n server.Node) error {
		return n.Exec(ctx, "ALTER TABLE %s %s, MODIFY SETTING %s", schema.Quote(name), add, server.DurableSettings)
	})
	// The Distributed table is altered after the shards. The missing columns are found by looking at it, so an
	// interrupted migration is repeated by the next write.
	if err == nil && name != old.Name {
		err = w.db.Head.Exec(ctx, "ALTER TABLE %s %s", schema.Quote(old.Name), add)
	}
	if err != nil {
		return err
	}
	if old, err = w.db.RequireTable(ctx, old.Name); err == nil {
		w.target.Old = old
		mpat.Announce(ctx, fmt.Sprintf("added the columns %s to %s; they are empty in its old rows", strings.Join(names, ", "), schema.Quote(old.Name)))
	}
	return err
}

// commit commits the staged rows. Under [Fail] it first checks again that the table is empty, because the
// write may have taken hours.
func (w *write) commit(ctx context.Context, end staging.Commit) error {
	if err := w.db.Retry(ctx, w.checkEmpty); err != nil {
		return err
	}
	return w.staging.Commit(ctx, end)
}

// sendBlocks inserts the blocks into a new attempt and returns it. Each retry starts from an empty attempt,
// so no row is stored twice.
func sendBlocks[T any](ctx context.Context, w *write, blocks ...*block[T]) (a *staging.Attempt, err error) {
	var rows uint64
	for _, b := range blocks {
		rows += uint64(b.rows)
	}
	err = w.db.RetryLong(ctx, func(ctx context.Context) (err error) {
		a, err = w.staging.Fill(ctx, nil, func(a *staging.Attempt) error {
			for _, b := range blocks {
				if b.rows == 0 {
					continue
				}
				if err := w.db.Head.Insert(ctx, a.Front, b.input); err != nil {
					return err
				}
			}
			return nil
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return a, checkHeld(a.Rows(), rows)
}

// checkHeld fails if the server acknowledged rows but did not keep all of them.
func checkHeld(held, sent uint64) error {
	if held != sent {
		return fmt.Errorf("the server holds %d of the %d rows that it was sent; has the table's TTL expired the others?", held, sent)
	}
	return nil
}
