package staging

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

var (
	errChanged = errors.New("another program changed it meanwhile")
	errGone    = errors.New("the table with the new rows is gone")
)

// A Commit describes the end of a write.
type Commit struct {
	// Record goes into the table's history. The commit fills in the table, the rows and the time.
	Record catalog.Record
	// Contents are the destination's after the commit, or nil if they are not tracked.
	Contents *catalog.Contents
	// Checksum, if given, lets a rerun recognise the rows in case this run never learns that it succeeded.
	Checksum string
	// Replaced, if given, is a condition for old rows that the new ones replace.
	Replaced string
}

// Commit puts the staged rows into the destination. Once it has begun, it ignores cancellation,
// so that its result says whether the destination changed.
func (w *Write) Commit(ctx context.Context, end Commit) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx = context.WithoutCancel(ctx)
	if err := w.db.Retry(ctx, w.verify); err != nil {
		return err
	}
	c := &commit{Record: end.Record, Contents: end.Contents, Checksum: end.Checksum, Move: w.target.KeepsRows, Replaced: end.Replaced}
	c.Table, c.WriteID, c.Time, c.Rows = w.target.Table, w.journal.beginning().WriteID, w.Began(), w.Rows()
	commit := w.commitBySwap
	if c.Move {
		commit = w.commitByMove
	}
	err := commit(ctx, c)
	switch {
	case err == nil:
		w.state = finished
	case w.state == committing:
		return fmt.Errorf("the commit's outcome is unknown; the next run that opens the database "+
			"leaves the table with all of the new rows or none: %w", err)
	}
	return err
}

// verify checks that the staging table and the destination are as the write believes.
func (w *Write) verify(ctx context.Context) error {
	_, staged := w.journal.staged(len(w.nodes))
	for i, n := range w.nodes {
		rows, err := n.Count(ctx, w.Table())
		if err == nil && w.merging {
			err = n.Exec(ctx, "ALTER TABLE %s MODIFY SETTING %s", w.Table(), stopMerges)
		}
		if err != nil {
			return takenOver(err)
		}
		if rows != staged[i] {
			return fmt.Errorf("the staging table holds %d rows, not the %d that were written", rows, staged[i])
		}
	}
	old := w.target.Old
	now, err := w.db.Head.Table(ctx, w.target.Table)
	switch {
	case err != nil, now == nil && old == nil:
		return err
	case now == nil, old == nil, now.ID != old.ID, w.target.KeepsRows && !slices.Equal(now.Columns, old.Columns):
		return errChanged
	}
	return nil
}

// commitByMove adds the staged rows to the destination. Once the commit is in the journal,
// this run or a later one finishes it, unless the server refuses it before a row has changed.
func (w *Write) commitByMove(ctx context.Context, c *commit) error {
	c.TableID, c.Numbered = w.target.Old.ID, w.target.Layout.Sequence != ""
	_, table := w.db.Storage(w.target.Old)
	if c.Replaced == "" {
		if err := w.prepareMove(ctx, c, table); err != nil {
			return err
		}
	}
	w.state = committing
	if err := w.journal.add(ctx, entry{Commit: c}); err != nil {
		return err
	}
	err := w.finishMove(ctx, c, table, false)
	if err == nil {
		return w.record(ctx, c)
	}
	refused := !server.IsTemporary(err) && c.Replaced == "" && w.nothingMoved(ctx, table, c)
	if refused && w.journal.add(ctx, entry{Closed: true}) == nil {
		w.state = finished
	}
	return err
}

// prepareMove deletes the replaced rows and takes the snapshot. table holds the destination's rows on each node.
func (w *Write) prepareMove(ctx context.Context, c *commit, table string) (err error) {
	if c.Replaced != "" {
		err = w.db.RetryOnEach(ctx, w.nodes, func(ctx context.Context, _ int, n server.Node) error {
			return w.deleteRows(ctx, n, table, c.Replaced)
		})
	}
	if err == nil && !c.Numbered && w.Rows() > 0 {
		c.Snapshot, err = w.takeSnapshot(ctx, w.Table(), table)
	}
	c.Ready = err == nil
	return err
}

// finishMove carries out a journaled move. table holds the destination's rows on each node.
func (w *Write) finishMove(ctx context.Context, c *commit, table string, recovering bool) error {
	if !c.Ready && c.Before == nil {
		err := w.prepareMove(ctx, c, table)
		if err == nil {
			err = w.journal.add(ctx, entry{Commit: c})
		}
		if err != nil {
			return err
		}
	}
	return takenOver(server.OnEach(w.nodes, func(_ int, n server.Node) error {
		m := w.commitMove(n, table, c)
		m.begun = recovering
		return m.run(ctx, w.db)
	}))
}

func (w *Write) commitMove(n server.Node, table string, c *commit) *move {
	m := &move{node: n, id: w.moveID("commit"), from: w.Table(), to: table, snapshot: c.Snapshot}
	if c.Before != nil {
		m.rowsAfter = new(*c.Before + c.Rows)
	}
	return m
}

// nothingMoved reports whether all staged rows are known to be in the staging table and not in the destination.
func (w *Write) nothingMoved(ctx context.Context, table string, c *commit) bool {
	_, staged := w.journal.staged(len(w.nodes))
	for i, n := range w.nodes {
		rows, err := n.Count(ctx, w.Table())
		if err != nil || rows != staged[i] {
			return false
		}
		if arrived, err := w.commitMove(n, table, c).arrived(ctx); err != nil || len(arrived) > 0 {
			return false
		}
	}
	return true
}

// commitBySwap puts a table of the staged rows in the destination's place.
func (w *Write) commitBySwap(ctx context.Context, c *commit) error {
	return w.db.RetryLong(ctx, func(ctx context.Context) error {
		err := w.swap(ctx, c)
		if err == nil {
			err = w.record(ctx, c)
		}
		if errors.Is(err, errGone) {
			return server.Failure(err) // a power cut has undone the swap, so it is tried again
		}
		return err
	})
}

// swap builds the whole new table beside the destination and exchanges the two.
// The staging table stays whole, so a failed try can be repeated.
func (w *Write) swap(ctx context.Context, c *commit) error {
	next := w.NewName("next")
	built, err := w.build(ctx, next)
	if err != nil {
		return takenOver(err)
	}
	c.TableID = built.ID
	if err := w.journal.add(ctx, entry{Commit: c}); err != nil {
		return err
	}
	statement := "EXCHANGE TABLES %s AND %s"
	if w.target.Old == nil {
		statement = "RENAME TABLE %s TO %s"
	}
	w.state = committing
	swapErr := w.db.Head.Exec(ctx, statement, next, schema.Quote(c.Table))
	if swapErr == nil {
		return nil
	}
	// The EXCHANGE may still be on its way to the server. Dropping the new table stops it;
	// the destination's UUID then shows whether it happened.
	var swapped *server.Table
	err = w.db.Retry(ctx, func(ctx context.Context) (err error) {
		if err = w.db.Head.Drop(ctx, next); err == nil {
			swapped, err = w.destination(ctx, c)
		}
		return err
	})
	if err != nil || swapped != nil {
		return err
	}
	w.state = staging
	return takenOver(swapErr)
}

// build makes the table that is to replace the destination, from hard links to the staged rows.
func (w *Write) build(ctx context.Context, next string) (*server.Table, error) {
	table := next
	if w.target.Sharded {
		table = server.NewShardTable(w.target.Table)
	}
	if old := w.db.ShardTable(w.target.Old); w.target.Sharded || old != "" {
		if err := w.journal.add(ctx, entry{Shards: []string{table, old}}); err != nil {
			return nil, err
		}
	}
	err := server.OnEach(w.nodes, func(_ int, n server.Node) error {
		if err := w.createLikeTarget(ctx, n, table); err != nil {
			return err
		}
		partitions, err := n.Partitions(ctx, w.Table())
		if err != nil {
			return err
		}
		if err := n.LinkPartitions(ctx, w.Table(), table, partitions); err != nil || !w.target.Sharded {
			return err
		}
		return n.MakeDurable(ctx, table) // a shard without rows has no insert that would sync the new table
	})
	if err == nil && w.target.Sharded {
		err = w.db.CreateFront(ctx, next, table, w.target.Layout.Destination)
	}
	if err != nil {
		return nil, err
	}
	return w.db.RequireTable(ctx, next)
}

// destination returns the table that a commit is for, even if a user has renamed it since.
// It is nil if the table is gone, or was never swapped in.
func (w *Write) destination(ctx context.Context, c *commit) (*server.Table, error) {
	names, err := server.List[string](ctx, w.db.Head, fmt.Sprintf("SELECT name FROM system.tables WHERE database = currentDatabase() "+
		"AND toString(uuid) = %s AND NOT startsWith(name, '%s')", sqltext.String(c.TableID), server.ReservedPrefix))
	if len(names) == 0 {
		return nil, err
	}
	return w.db.Head.Table(ctx, names[0])
}

// record saves the history and the contents of a commit whose rows are in place.
//
// ClickHouse does not sync an EXCHANGE. On a journaling file system, the synced insert into the
// history makes the EXCHANGE durable too. A power cut before that insert may undo the EXCHANGE,
// and record then returns errGone.
func (w *Write) record(ctx context.Context, c *commit) error {
	return w.db.Retry(ctx, func(ctx context.Context) error {
		if err := c.Save(ctx, w.db); err != nil {
			return err
		}
		t, err := w.destination(ctx, c)
		if err == nil && t == nil {
			return errGone
		}
		if err != nil || c.Contents == nil {
			return err
		}
		now, err := w.db.VersionOf(ctx, t)
		if err != nil {
			return err
		}
		c.Contents.WriteID, c.Contents.Marks = c.WriteID, now.Marks
		return c.Contents.Save(ctx, w.db, c.TableID)
	})
}
