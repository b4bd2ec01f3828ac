package staging

import (
	"context"
	"fmt"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
)

// A Live write adds rows straight to its destination, after a first commit.
type Live struct {
	w       *Write
	table   string // the table that holds the destination's rows on each node
	record  catalog.Record
	batches int
}

// GoLive must follow a successful [Write.Commit]. The write keeps its lock and its journal,
// so that it notices if another run takes over.
func (w *Write) GoLive(ctx context.Context) (*Live, error) {
	l := &Live{w: w, record: w.journal.openCommit().Record}
	t, err := w.db.RequireTable(ctx, w.target.Table)
	if err != nil {
		return nil, err
	}
	_, l.table = w.db.Storage(t)
	if err := w.journal.add(ctx, entry{Closed: true}); err != nil {
		return nil, err
	}
	return l, w.db.Retry(ctx, w.dropScratch)
}

// Extend moves an attempt's rows into the destination, each exactly once.
func (l *Live) Extend(ctx context.Context, a *Attempt) error {
	w, rows, snapshot := l.w, a.Rows(), ""
	err := w.db.Retry(ctx, w.journal.checkOwned)
	if err == nil && w.target.Layout.Sequence == "" {
		snapshot, err = w.takeSnapshot(ctx, a.Table, l.table)
	}
	if err != nil {
		return err
	}
	l.batches++
	err = w.empty(ctx, a, func(node int) *move {
		return &move{node: w.nodes[node], id: w.moveID(fmt.Sprint("live", l.batches)), from: a.Table, to: l.table, snapshot: snapshot}
	})
	if err != nil {
		return err
	}
	if l.record.Rows += rows; snapshot == "" {
		return nil
	}
	return w.db.RetryOnEach(ctx, w.nodes, func(ctx context.Context, _ int, n server.Node) error { return n.Drop(ctx, snapshot) })
}

// Record brings the number of rows in the destination's history up to date.
func (l *Live) Record(ctx context.Context) error {
	ctx, cancel := l.w.cleanupContext(ctx)
	defer cancel()
	return l.w.db.RetryLong(ctx, func(ctx context.Context) error { return l.record.Save(ctx, l.w.db) })
}
