package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mpat-go/mpat/schema"
)

var errChanged = errors.New("another program changed it meanwhile")

// commit puts the staged rows in place. From here on a cancel has no effect, so
// that the result tells what happened.
func (w *write) commit(ctx context.Context, origin Origin) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx = context.WithoutCancel(ctx)
	begun := w.journal.beginning()
	c := commit{
		Record:  Record{Origin: w.dest.Origin.or(origin).shortened(), Policy: w.dest.Policy, Time: begun.Time, Version: version()},
		Table:   w.dest.Table,
		WriteID: begun.WriteID,
	}
	for i := range w.nodes {
		c.Rows += w.journal.staged(i)
	}
	err := w.retry(ctx, w.verify)
	switch {
	case err != nil:
	case w.keepsOldRows() && !w.sharded:
		err = w.moveIn(ctx, c)
	default:
		err = w.persist(ctx, func(ctx context.Context) error { return w.swapIn(ctx, c) })
	}
	w.committed = err == nil
	return err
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
	if err = w.moveOnce(ctx, w.head, w.staging(), c.Table, *c.Before, c.Rows); errors.As(err, new(exhausted)) {
		return unknownOutcome(err)
	}
	return err
}

// swapIn builds the whole new table beside the destination and exchanges the two.
// The staging table stays whole, so a failed attempt can be repeated.
func (w *write) swapIn(ctx context.Context, c commit) error {
	next := w.run + "next" + randomWord()
	limited, cancel := context.WithTimeout(ctx, w.options.Patience)
	defer cancel()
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
	switch {
	case err != nil:
		return unknownOutcome(err)
	case landed:
		return nil
	}
	return takenOver(swapErr)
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
		return true, nil // only the tidying after a commit drops it
	}
	if moved || err != nil {
		return moved, err
	}
	// A table of several partitions can be left with some of them. Give it the rest.
	if left, err := w.head.count(ctx, w.staging()); err != nil || left == c.Rows {
		return false, err
	}
	return true, w.head.move(ctx, w.staging(), c.Table)
}

func unknownOutcome(err error) error {
	return exhausted{fmt.Errorf("the server was lost during the commit at %s, so the table has all of the new rows or none; "+
		"the next write to it finds out: %w", time.Now().Format(time.TimeOnly), err)}
}
