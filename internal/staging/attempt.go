package staging

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A staging table starts to merge after this many chunks or rows, which is below
// the number of data parts at which ClickHouse slows inserts down.
const (
	unmergedChunks = 450
	unmergedRows   = 225_000_000
)

// errUndone is temporary, so the chunk is tried again in another attempt.
var errUndone = server.Failure(errors.New("the server has lost a change to a staging table, as after a power cut"))

// An Attempt is a table that holds one try at one or a few chunks. A failed attempt is dropped
// whole, so a retry never repeats a row. An attempt is never reused: moving its rows out leaves
// empty data parts behind, and every later move would carry those along.
type Attempt struct {
	Table     string   // on each node
	Front     string   // on the head: the table itself, or a Distributed one that spreads rows over the shards
	rows      []uint64 // on each node
	constants map[string]string
}

// Rows is the number of rows that the server holds in the attempt.
func (a *Attempt) Rows() uint64 { return sum(a.rows) }

// Fill makes an empty attempt, calls insert to fill it, and counts its rows. If any of that fails, it
// drops the attempt. constants maps columns that the insert leaves out to the value that all rows get.
func (w *Write) Fill(ctx context.Context, constants map[string]string, insert func(*Attempt) error) (*Attempt, error) {
	a, err := w.newAttempt(ctx)
	if err != nil {
		w.Drop(ctx, a)
		return nil, err
	}
	if err := w.Add(ctx, a, constants, insert); err != nil {
		return nil, err
	}
	return a, nil
}

// Add is [Write.Fill] for an attempt that holds rows already. If it fails, it drops those too.
func (w *Write) Add(ctx context.Context, a *Attempt, constants map[string]string, insert func(*Attempt) error) error {
	err := w.setConstants(ctx, a, constants)
	if err == nil {
		err = insert(a)
	}
	if err == nil && len(constants) > 0 {
		err = w.checkConstants(ctx, a)
	}
	if err == nil {
		err = w.db.RetryOnEach(ctx, w.nodes, func(ctx context.Context, i int, n server.Node) (err error) {
			a.rows[i], err = n.Count(ctx, a.Table)
			return err
		})
	}
	if err != nil {
		w.Drop(ctx, a)
		if server.IsMissingTable(err) && strings.Contains(err.Error(), w.run) {
			err = errTakenOver
		}
	}
	return err
}

// newAttempt returns the attempt even with an error, so that the caller can drop what was created.
func (w *Write) newAttempt(ctx context.Context) (*Attempt, error) {
	name := w.NewName("attempt")
	a := &Attempt{Table: name, Front: name, rows: make([]uint64, len(w.nodes))}
	err := server.OnEach(w.nodes, func(_ int, n server.Node) error {
		if err := n.Exec(ctx, "CREATE TABLE %s AS %s", name, w.Table()); err != nil || !w.isMerging() {
			return err
		}
		return n.Exec(ctx, "ALTER TABLE %s MODIFY SETTING %s", name, stopMerges)
	})
	if err == nil && w.target.Sharded {
		a.Front += "front"
		err = w.db.CreateFront(ctx, a.Front, name, w.target.Layout.Destination)
	}
	return a, takenOver(err)
}

func (w *Write) isMerging() bool {
	w.keeping.Lock()
	defer w.keeping.Unlock()
	return w.merging
}

// setConstants makes the constants their columns' defaults. The server then adds them to each block,
// which spares the client from decoding it.
func (w *Write) setConstants(ctx context.Context, a *Attempt, constants map[string]string) error {
	if maps.Equal(constants, a.constants) {
		return nil
	}
	var commands []string
	for _, column := range slices.Sorted(maps.Keys(constants)) {
		commands = append(commands, "MODIFY COLUMN "+schema.Quote(column)+" DEFAULT "+sqltext.String(constants[column]))
	}
	a.constants = constants
	return w.db.Head.Exec(ctx, "ALTER TABLE %s %s", a.Front, strings.Join(append(commands, "MODIFY COMMENT '"+a.constantsDigest()+"'"), ", "))
}

func (a *Attempt) constantsDigest() string { return Digest(fmt.Sprintf("%q", a.constants)) }

// checkConstants runs after an insert, because a power cut just before the insert may have undone setConstants.
func (w *Write) checkConstants(ctx context.Context, a *Attempt) error {
	comments, err := server.List[string](ctx, w.db.Head,
		"SELECT comment FROM system.tables WHERE database = currentDatabase() AND name = "+sqltext.String(a.Front))
	if err == nil && !slices.Contains(comments, a.constantsDigest()) {
		return errUndone
	}
	return err
}

// Drop discards an attempt. If that fails, [Write.End] tries again.
func (w *Write) Drop(ctx context.Context, a *Attempt) {
	ctx, cancel := w.cleanupContext(ctx)
	defer cancel()
	if a.Front != a.Table {
		_ = w.db.Head.Drop(ctx, a.Front)
	}
	_ = server.OnEach(w.nodes, func(_ int, n server.Node) error { return n.Drop(ctx, a.Table) })
}

// Keep moves an attempt's rows into the staging table, as a chunk.
func (w *Write) Keep(ctx context.Context, a *Attempt, chunk Chunk) (err error) {
	w.keeping.Lock()
	defer w.keeping.Unlock()
	if w.broken != nil {
		return w.broken
	}
	defer func() { w.broken = err }()
	chunk.Table, chunk.Rows = a.Table, slices.Clone(a.rows)
	if err := w.journal.add(ctx, entry{Chunk: &chunk}); err != nil {
		return err
	}
	chunks, rows := w.journal.staged(len(w.nodes))
	if err := w.empty(ctx, a, func(node int) *move { return w.chunkMove(node, len(w.journal.entries)-1, rows[node]) }); err != nil {
		return err
	}
	if countChunks(chunks) < unmergedChunks && slices.Max(rows) < unmergedRows || w.mergesStarted {
		return nil
	}
	w.merging, w.mergesStarted = true, true
	return takenOver(w.db.RetryOnEach(ctx, w.nodes, func(ctx context.Context, _ int, n server.Node) error {
		return n.Exec(ctx, "ALTER TABLE %s RESET SETTING max_bytes_to_merge_at_max_space_in_pool", w.Table())
	}))
}

// chunkMove describes the move, on one node, of the chunk at a step of the journal.
// after is the number of rows that the staging table has once the move is done.
func (w *Write) chunkMove(node, step int, after uint64) *move {
	chunk := w.journal.entries[step].Chunk
	return &move{node: w.nodes[node], id: w.moveID(fmt.Sprint(step)), from: chunk.Table, to: w.Table(), rowsAfter: &after}
}

// moveID returns the query id of a move. A run that takes over this write gets the same id.
func (w *Write) moveID(which string) string {
	return server.ReservedPrefix + w.journal.beginning().WriteID + "_" + which
}

// empty moves an attempt's rows out on every node, and then drops the attempt in the background.
func (w *Write) empty(ctx context.Context, a *Attempt, moveOn func(node int) *move) error {
	err := server.OnEach(w.nodes, func(i int, _ server.Node) error { return moveOn(i).run(ctx, w.db) })
	if err == nil {
		w.dropping.Go(func() { w.Drop(ctx, a) })
	}
	return takenOver(err)
}
