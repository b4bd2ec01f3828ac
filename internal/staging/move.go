package staging

import (
	"context"
	"fmt"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

const codeNoSuchPart = 232

// A move empties one table into another on one node, exactly once. It copies no rows, and
// leaves other programs' inserts alone. The source must not merge.
//
// ClickHouse adds the data parts to the target one by one, and only then takes them from
// the source. After a crash some or all may therefore be in both tables.
type move struct {
	node     server.Node
	id       string // the statement's query id, so that a retry cannot run while an earlier try still does
	from, to string
	// snapshot names a table with the rows that both tables had before the move.
	// None is needed if sequence numbers make the source's rows unique, or if rowsAfter is given.
	snapshot string
	// rowsAfter is the size of the target after the move, if no other program writes it.
	rowsAfter *uint64

	begun bool // an earlier try may have moved some parts
}

func (m *move) run(ctx context.Context, db *server.Database) error {
	return db.RetryLong(ctx, func(ctx context.Context) error {
		if m.begun {
			if err := m.dropArrived(ctx); err != nil {
				return err
			}
		}
		partitions, err := m.node.Partitions(ctx, m.from)
		if err != nil {
			return err
		}
		m.begun = true
		return m.node.WithQueryID(m.id).AlterEach(ctx, m.from, "MOVE PARTITION ID %s TO TABLE "+schema.Quote(m.to), partitions)
	})
}

// dropArrived drops from the source the data parts that are in the target already.
func (m *move) dropArrived(ctx context.Context) error {
	arrived, err := m.arrived(ctx)
	if err == nil {
		err = m.node.AlterEach(ctx, m.from, "DROP PART %s", arrived)
	}
	if server.HasCode(err, codeNoSuchPart) { // the earlier try is still running, and has just moved that part
		return server.Failure(fmt.Errorf("%s is still moving", m.from))
	}
	return err
}

// takeSnapshot makes a [move.snapshot] on each node, from hard links to the partitions
// that the move will touch.
func (w *Write) takeSnapshot(ctx context.Context, from, to string) (name string, err error) {
	err = w.db.RetryLong(ctx, func(ctx context.Context) error {
		name = w.NewName("snapshot")
		return server.OnEach(w.nodes, func(_ int, n server.Node) error {
			partitions, err := n.Partitions(ctx, from)
			if err == nil {
				err = n.Exec(ctx, "CREATE TABLE %s AS %s", name, from)
			}
			for _, table := range []string{to, from} {
				if err == nil {
					err = n.LinkPartitions(ctx, table, name, partitions)
				}
			}
			return err
		})
	})
	return name, takenOver(err)
}

// deleteRows deletes the rows that meet a condition. Each DELETE is limited to the data parts that
// existed when it was sent. So a DELETE that reaches the server late cannot remove the new rows
// that have replaced the old ones.
func (w *Write) deleteRows(ctx context.Context, n server.Node, table, condition string) error {
	for {
		partitions, err := server.List[string](ctx, n, "SELECT DISTINCT _partition_id FROM "+schema.Quote(table)+" WHERE "+condition)
		if err != nil || len(partitions) == 0 {
			return err
		}
		mark, err := n.Mark(ctx, table)
		if err != nil {
			return err
		}
		// If another run took over before the mark was read, the mark may cover its new rows. Stop then.
		if err := w.journal.checkOwned(ctx); err != nil {
			return err
		}
		err = n.Exec(ctx, "ALTER TABLE %s DELETE WHERE (%s) AND %s <= %d", schema.Quote(table), condition, sqltext.PartLastBlock("_part"), mark)
		if err != nil {
			return err
		}
	}
}
