package store

import (
	"context"
	"fmt"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat/schema"
)

// A staging table starts to merge after this many chunks or rows, which is below
// the number of data parts at which ClickHouse slows inserts down.
const (
	unmergedChunks = 450
	unmergedRows   = 900 * insertRows
)

// A part is a table for one attempt at one piece of a write. A failed attempt is
// dropped whole, so a retry never repeats a row.
type part struct {
	w     *write
	table string   // on each node
	front string   // on the head: the table itself, or a Distributed one
	rows  []uint64 // on each node, once counted
}

// fillPart returns a new part, filled and counted, or leaves none.
func (w *write) fillPart(ctx context.Context, fill func(*part) error) (*part, error) {
	p, err := w.newPart(ctx)
	if err == nil {
		err = fill(p)
	}
	if err == nil {
		err = p.count(ctx)
	}
	if err != nil {
		p.drop(ctx)
		return nil, err
	}
	return p, nil
}

// newPart returns a part to drop even if it fails.
func (w *write) newPart(ctx context.Context) (*part, error) {
	ctx, cancel := context.WithTimeout(ctx, w.options.Patience)
	defer cancel()
	name := fmt.Sprintf("%spart%d", w.run, w.parts.Add(1))
	p := &part{w: w, table: name, front: name}
	err := onEach(w.nodes, func(_ int, n node) error { return w.create(ctx, n, name) })
	if err == nil && w.sharded {
		p.front += "front"
		err = w.createFront(ctx, p.front, name, w.layout.Destination)
	}
	return p, err
}

func (p *part) insert(ctx context.Context, block proto.Input) error {
	ctx, cancel := context.WithTimeout(ctx, p.w.options.Patience)
	defer cancel()
	return takenOver(p.w.head.insert(ctx, p.front, block))
}

func (p *part) count(ctx context.Context) error {
	p.rows = make([]uint64, len(p.w.nodes))
	return takenOver(p.w.retryOnEach(ctx, p.w.nodes, func(ctx context.Context, i int, n node) (err error) {
		p.rows[i], err = n.count(ctx, p.table)
		return err
	}))
}

func (p *part) total() (rows uint64) {
	for _, n := range p.rows {
		rows += n
	}
	return rows
}

// expect guards against a server that took rows and did not keep them.
func (p *part) expect(rows uint64) error {
	if p.total() != rows {
		return fmt.Errorf("the server holds %d of the %d rows that it was sent; has the table's TTL expired the others?", p.total(), rows)
	}
	return nil
}

// drop leaves what it cannot drop to the end of the write.
func (p *part) drop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(cleanupTimeout, p.w.options.Patience))
	defer cancel()
	if p.front != p.table {
		_ = p.w.head.drop(ctx, p.front)
	}
	_ = onEach(p.w.nodes, func(_ int, n node) error { return n.drop(ctx, p.table) })
}

// keep moves a counted part into the staging table, as the chunk of that index.
func (w *write) keep(ctx context.Context, index int, p *part) error {
	if err := w.journalAndMove(ctx, index, p); err != nil {
		return err
	}
	p.drop(ctx)
	return nil
}

func (w *write) journalAndMove(ctx context.Context, index int, p *part) (err error) {
	w.keeping.Lock()
	defer w.keeping.Unlock()
	if w.broken != nil {
		return w.broken
	}
	defer func() { w.broken = err }()
	if err := w.journal.add(ctx, entry{Chunk: &kept{Index: index, Part: p.table, Rows: p.rows}}); err != nil {
		return err
	}
	return takenOver(onEach(w.nodes, func(i int, n node) error {
		if err := w.moveOnce(ctx, n, p.table, w.staging(), w.journal.staged(i)-p.rows[i], p.rows[i]); err != nil {
			return err
		}
		if w.merging[i] || len(w.journal.entries) < unmergedChunks && w.journal.staged(i) < unmergedRows {
			return nil
		}
		w.merging[i] = true
		return w.retry(ctx, func(ctx context.Context) error {
			return n.change(ctx, "ALTER TABLE %s RESET SETTING max_bytes_to_merge_at_max_space_in_pool", w.staging())
		})
	}))
}

// move empties one table into another. Its query id keeps a repeat from running
// beside an attempt whose answer was lost.
func (n node) move(ctx context.Context, from, to string) error {
	return n.alterPartitions(ctx, from, from, func(id string) string {
		return "MOVE PARTITION ID " + id + " TO TABLE " + schema.Quote(to)
	}, clickhouse.WithQueryID(from))
}

// moveOnce moves rows exactly once into a table that had some before, whatever happens to the server.
func (s *Store) moveOnce(ctx context.Context, n node, from, to string, before, rows uint64) error {
	attempted := false
	return s.retry(ctx, func(ctx context.Context) error {
		if attempted {
			if moved, err := n.hasMoved(ctx, from, to, before, rows); moved || err != nil {
				return err
			}
		}
		attempted = true
		return n.move(ctx, from, to)
	})
}

// A move begins with the oldest data part, so if a row of that is absent, nothing has moved.
const witnessQuery = `SELECT count() FROM %s WHERE cityHash64(tuple(*)) =
	(SELECT cityHash64(tuple(*)) FROM %s ORDER BY toUInt64(splitByChar('_', _part)[2]) LIMIT 1)`

// hasMoved tells what became of a move. A server adds rows to one table before it
// takes them from the other, so after a crash they can be in both.
func (n node) hasMoved(ctx context.Context, from, to string, before, rows uint64) (bool, error) {
	left, err := n.count(ctx, from)
	if err != nil || left == 0 {
		return err == nil, err
	}
	now, err := n.count(ctx, to)
	if err != nil || now <= before+rows-left {
		return false, err
	}
	var witnesses uint64 // the new rows may as well be another program's
	if err := n.row(ctx, fmt.Sprintf(witnessQuery, schema.Quote(to), from), &witnesses); err != nil || witnesses == 0 {
		return false, err
	}
	if now < before+rows {
		return false, fmt.Errorf("%s went from %d to %d rows while %d were moving in from %s, so the server may have crashed halfway; "+
			"check the table, then drop the latter", schema.Quote(to), before, now, rows, from)
	}
	return true, nil
}
