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

// A write is a destination that is locked, and known to take rows of a layout under
// its policy. The two drivers, [finite] and [stream], each hold one.
type write struct {
	db      *server.Database
	dest    Destination
	layout  schema.Table
	target  staging.Target
	staging *staging.Write
}

// begin returns a write whose staging the caller must end.
func (s *Store) begin(ctx context.Context, dest Destination, layout schema.Table) (*write, error) {
	db := s.server
	if err := errors.Join(db.CheckTableName(dest.Table), policyNames.Check(dest.Policy)); err != nil {
		return nil, err
	}
	if db.Engine != "Atomic" {
		return nil, fmt.Errorf("database %s has the engine %s, and only an Atomic one can swap tables, which rules out ClickHouse Cloud "+
			"and replicated databases; choose another database", schema.Quote(db.Name), db.Engine)
	}
	staging.FinishCommits(ctx, db) // an input may be among their tables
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

// inspect refuses a destination that the policy does not allow or the rows do not fit.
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
	case sharded != w.target.Sharded:
		return errors.New("it and the new rows differ in being sharded; replace it, or write another table")
	case !sharded && old.Engine != "MergeTree":
		return fmt.Errorf("its engine is %s, and mpat writes only to MergeTree, which keeps every row", old.Engine)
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

// keptLayout is the layout of the existing table, if the new rows take that.
func (w *write) keptLayout() *schema.Table {
	if !w.target.KeepsLayout {
		return nil
	}
	return &w.target.Old.Table
}

// stage begins the staging. A write with the same job resumes it, if the destination is still the same.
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

// migrate adds to a table from an earlier release the columns that the layout has gained.
// That rewrites no rows, and the old ones read as empty there.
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
	if err == nil && name != old.Name { // the front comes last, so that a migration that was cut short is done again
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

// commit checks the policy once more, since the write may have taken hours.
func (w *write) commit(ctx context.Context, end staging.Commit) error {
	if err := w.db.Retry(ctx, w.checkEmpty); err != nil {
		return err
	}
	return w.staging.Commit(ctx, end)
}

// sendBlocks returns an attempt that holds the blocks exactly once.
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

// checkHeld guards against a server that took rows and did not keep them.
func checkHeld(held, sent uint64) error {
	if held != sent {
		return fmt.Errorf("the server holds %d of the %d rows that it was sent; has the table's TTL expired the others?", held, sent)
	}
	return nil
}
