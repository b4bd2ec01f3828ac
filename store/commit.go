package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

var errChanged = errors.New("another program changed it meanwhile")

// commit puts the staged rows in place. From here on a cancel has no effect, so
// that the result tells what happened.
func (w *write) commit(ctx context.Context, provenance Provenance) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx = context.WithoutCancel(ctx)
	begun := w.journal.beginning()
	c := commit{
		Record:  Record{Provenance: w.dest.Provenance.or(provenance).shortened(), Policy: w.dest.Policy, Time: begun.Time, Version: version()},
		Table:   w.dest.Table,
		WriteID: begun.WriteID,
		Job:     begun.Job,
	}
	c.Rows = w.stagedRows()
	var partitions []string
	err := w.retry(ctx, func(ctx context.Context) (err error) {
		if err = w.verify(ctx); err == nil {
			partitions, err = w.nodes[0].partitions(ctx, w.staging())
		}
		return err
	})
	switch {
	case err != nil:
	case w.keepsOldRows() && !w.sharded && len(partitions) <= 1: // a move is atomic for one partition on one server
		err = w.moveIn(ctx, c)
	default:
		err = w.persist(ctx, func(ctx context.Context) error { return w.swapIn(ctx, c) })
	}
	w.committed = err == nil
	return err
}

func (w *write) stagedRows() (rows uint64) {
	for i := range w.nodes {
		rows += w.journal.staged(i)
	}
	return rows
}

func (w *write) keepsOldRows() bool {
	return w.old != nil && (w.dest.Policy == Append || w.dest.Policy == Fail)
}

// verify checks that the staging table and the destination are as the write believes.
func (w *write) verify(ctx context.Context) error {
	for i, n := range w.nodes {
		rows, err := n.count(ctx, w.staging())
		if err != nil {
			return takenOver(err)
		}
		if rows != w.journal.staged(i) {
			return fmt.Errorf("the staging table holds %d rows, not the %d that were written", rows, w.journal.staged(i))
		}
	}
	now, err := w.head.lookup(ctx, w.dest.Table)
	if err != nil {
		return err
	}
	if (now == nil) != (w.old == nil) || now != nil && now.id != w.old.id {
		return errChanged
	}
	return w.checkEmpty(ctx)
}

// moveIn adds the staged rows to the destination itself, so that what other
// programs insert there is not lost.
func (w *write) moveIn(ctx context.Context, c commit) error {
	c.TableID, c.Before = w.old.id, new(uint64)
	err := w.retry(ctx, func(ctx context.Context) (err error) {
		*c.Before, err = w.head.count(ctx, c.Table)
		return err
	})
	if err == nil {
		err = w.journal.add(ctx, entry{Commit: &c})
	}
	if err != nil {
		return err
	}
	if err := w.moveOnce(ctx, w.head, w.staging(), c.Table, *c.Before, c.Rows); err != nil {
		ctx, cancel := context.WithTimeout(ctx, w.options.Patience)
		defer cancel()
		landed, askErr := w.hasLanded(ctx, c)
		return w.outcome(landed, askErr, err)
	}
	return nil
}

// outcome is the result of a commit whose statement failed, once the server has been asked what it did.
func (w *write) outcome(landed bool, askErr, failure error) error {
	switch {
	case askErr != nil:
		w.undecided = true
		return exhausted{fmt.Errorf("the commit's outcome is unknown: the table has all of the new rows or none, "+
			"and the next write to it finds out: %w", askErr)}
	case landed:
		return nil
	}
	return takenOver(failure)
}

// swapIn builds the whole new table beside the destination and exchanges the two.
// The staging table stays whole, so a failed attempt can be repeated.
func (w *write) swapIn(ctx context.Context, c commit) error {
	next := w.run + "next" + randomWord()
	limited, cancel := context.WithTimeout(ctx, w.options.Patience)
	defer cancel()
	carried, err := w.oldVersion(limited)
	if err != nil {
		return err
	}
	if err := w.build(limited, next); err != nil {
		return takenOver(err)
	}
	built, err := w.head.lookup(limited, next)
	if err != nil {
		return err
	}
	if built == nil {
		return errTakenOver
	}
	c.TableID = built.id
	if err := w.record(limited, c); err != nil {
		return err
	}
	if w.keepsOldRows() {
		if err := w.inheritHistory(limited, w.old.id, c.TableID); err != nil {
			return err
		}
	}
	if err := w.journal.add(ctx, entry{Commit: &c}); err != nil {
		return err
	}
	if now, err := w.oldVersion(limited); err != nil || now != carried {
		return cmp.Or(err, failed(errChanged)) // a new attempt carries the change over
	}
	statement := "EXCHANGE TABLES %s AND %s"
	if w.old == nil {
		statement = "RENAME TABLE %s TO %s"
	}
	swapErr := w.head.change(limited, statement, next, schema.Quote(c.Table))
	if swapErr == nil {
		return nil
	}
	// The statement may have run, or may yet. Without its table it cannot, and the destination tells.
	landed := false
	err = w.retry(ctx, func(ctx context.Context) (err error) {
		if err = w.head.drop(ctx, next); err == nil {
			landed, err = w.hasLanded(ctx, c)
		}
		return err
	})
	return w.outcome(landed, err, swapErr)
}

// oldVersion changes with the rows that a swap is to carry over.
func (w *write) oldVersion(ctx context.Context) (v tableVersion, err error) {
	if !w.keepsOldRows() {
		return v, nil
	}
	for _, n := range w.nodes {
		var pending uint64
		err := n.row(ctx, "SELECT count() FROM system.mutations WHERE database = currentDatabase() AND NOT is_done AND table = "+
			sqltext.String(w.model), &pending)
		if err != nil {
			return v, err
		}
		if pending > 0 {
			return v, failed(errors.New("an update or delete is under way in the destination")) // and may end soon
		}
	}
	return versionOf(ctx, w.nodes, w.model, w.old)
}

// build makes the table that is to replace the destination, from hard links.
func (w *write) build(ctx context.Context, next string) error {
	rows := next
	if w.sharded {
		rows = newShardTable(w.dest.Table)
	}
	if old := w.shardTable(w.old); w.sharded || old != "" {
		if err := w.journal.add(ctx, entry{Shards: []string{rows, old}}); err != nil {
			return err
		}
	}
	err := onEach(w.nodes, func(_ int, n node) error {
		if err := w.create(ctx, n, rows); err != nil {
			return err
		}
		if w.keepsOldRows() {
			if err := n.attach(ctx, w.model, rows); err != nil {
				return err
			}
		}
		return n.attach(ctx, w.staging(), rows)
	})
	if err != nil || !w.sharded {
		return err
	}
	return w.createFront(ctx, next, rows, w.layout.Destination)
}

// hasLanded tells whether a commit changed the destination.
func (w *workspace) hasLanded(ctx context.Context, c commit) (bool, error) {
	t, err := w.head.lookup(ctx, c.Table)
	if err != nil || t == nil || t.id != c.TableID {
		return false, err
	}
	if c.Before == nil {
		return true, nil
	}
	moved, err := w.head.hasMoved(ctx, w.staging(), c.Table, *c.Before, c.Rows)
	if hasCode(err, codeUnknownTable) {
		return false, nil // someone has dropped the staging table
	}
	return moved, err
}
