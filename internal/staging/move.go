package staging

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

const (
	codeTableExists = 57
	codeNoSuchPart  = 232

	rowHash = "cityHash64(tuple(*))"
)

// A move empties one table into another on one node, exactly once. It copies no rows, and
// leaves other programs' inserts alone. The source must not merge.
//
// ClickHouse adds the data parts to the target one by one, and only then takes them from
// the source. After a crash some or all may therefore be in both tables.
type move struct {
	node     server.Node
	id       string // of the statement, which keeps a repeat from running beside a try whose answer was lost
	from, to string
	// snapshot names a copy of the target from before the move. It is empty if the target
	// had no row that equals one of the source's, or if rowsAfter is given.
	snapshot string
	// rowsAfter is the size of the target after the move, if no other program writes it.
	rowsAfter *uint64

	begun    bool // an earlier try may have moved some parts
	repeated bool // a try has failed
}

func (m *move) run(ctx context.Context, db *server.Database) error {
	return db.RetryLong(ctx, func(ctx context.Context) (err error) {
		defer func() { m.repeated = m.repeated || err != nil }()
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
	if server.HasCode(err, codeNoSuchPart) { // the earlier try was still running, and has taken it
		return server.Failure(fmt.Errorf("%s is still moving", m.from))
	}
	return err
}

// A part is a data part of the source. Its witness is the hash of one of its rows.
type part struct {
	name          string
	rows, witness uint64
}

// arrived lists the source's data parts that are in the target too. The target may have
// merged them and gained other rows since, so a part is recognised by its witness.
func (m *move) arrived(ctx context.Context) (names []string, err error) {
	var (
		parts []part
		p     part
		left  uint64
	)
	err = m.node.Each(ctx, fmt.Sprintf("SELECT toString(_part) AS _name, count(), min(%s) FROM %s GROUP BY _partition_id, _name ORDER BY _partition_id, %s",
		rowHash, m.from, sqltext.PartFirstBlock("_name")), func() { parts, left = append(parts, p), left+p.rows }, &p.name, &p.rows, &p.witness)
	if err != nil || len(parts) == 0 {
		return nil, err
	}
	// surplus is how often the target has gained each witness, and held is how often each part has it.
	surplus, held := map[uint64]int64{}, map[string]map[uint64]int64{}
	err = m.countWitnesses(ctx, m.from, parts, func(name string, witness uint64, n int64) {
		if held[name] == nil {
			held[name] = map[uint64]int64{}
		}
		held[name][witness] = n
	})
	if err == nil {
		err = m.countWitnesses(ctx, m.to, parts, func(_ string, witness uint64, n int64) { surplus[witness] += n })
	}
	if err == nil && m.snapshot != "" {
		err = m.countWitnesses(ctx, m.snapshot, parts, func(_ string, witness uint64, n int64) { surplus[witness] -= n })
	}
	var missing uint64 // rows that the target is known to lack
	if err == nil && m.rowsAfter != nil {
		var now uint64
		now, err = m.node.Count(ctx, m.to)
		missing = *m.rowsAfter - min(now, *m.rowsAfter)
	}
	if err != nil {
		return nil, err
	}
	// Parts arrive in this order, so the missing rows are those of the last ones.
	for _, p := range parts {
		if left -= p.rows; left < missing || surplus[p.witness] < max(1, held[p.name][p.witness]) {
			continue
		}
		for witness, n := range held[p.name] {
			surplus[witness] -= n
		}
		names = append(names, p.name)
	}
	return names, nil
}

// countWitnesses reports how often each data part of a table has each of the witnesses.
func (m *move) countWitnesses(ctx context.Context, table string, parts []part, use func(name string, witness uint64, n int64)) error {
	witnesses := make([]string, len(parts))
	for i, p := range parts {
		witnesses[i] = fmt.Sprint(p.witness)
	}
	partitions, err := m.node.Partitions(ctx, m.from)
	if err != nil {
		return err
	}
	var (
		name    string
		witness uint64
		n       int64
	)
	return m.node.Each(ctx, fmt.Sprintf("SELECT toString(_part) AS _name, %s AS _hash, toInt64(count()) FROM %s WHERE %s AND _hash IN (%s) GROUP BY _name, _hash",
		rowHash, schema.Quote(table), sqltext.In("_partition_id", partitions), strings.Join(witnesses, ", ")),
		func() { use(name, witness, n) }, &name, &witness, &n)
}

// takeSnapshot links the partitions of the table to that a move from the table from will touch
// into a new table on each node. It returns that table's name, or "" if there are no such partitions.
func (w *Write) takeSnapshot(ctx context.Context, from, to string) (name string, err error) {
	err = w.db.RetryLong(ctx, func(ctx context.Context) error {
		shared := make([][]string, len(w.nodes))
		err := server.OnEach(w.nodes, func(i int, n server.Node) error {
			moving, err := n.Partitions(ctx, from)
			if err == nil {
				shared[i], err = n.Partitions(ctx, to)
			}
			shared[i] = slices.DeleteFunc(shared[i], func(id string) bool { return !slices.Contains(moving, id) })
			return err
		})
		if name = ""; err != nil || len(slices.Concat(shared...)) == 0 {
			return err
		}
		name = w.NewName("snapshot")
		return server.OnEach(w.nodes, func(i int, n server.Node) error {
			if err := n.Exec(ctx, "CREATE TABLE %s AS %s", name, from); err != nil {
				return err
			}
			return n.AlterEach(ctx, name, "ATTACH PARTITION ID %s FROM "+schema.Quote(to), shared[i])
		})
	})
	return name, err
}

// deleteRows deletes the rows that meet a condition. Each statement spares the data parts
// that are newer than it, so one that reaches the server late cannot touch the rows that
// have replaced these.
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
		// A run that had taken over before the mark was read might have added the new rows already.
		if err := w.journal.checkOwned(ctx); err != nil {
			return err
		}
		err = n.Exec(ctx, "ALTER TABLE %s DELETE WHERE (%s) AND %s <= %d", schema.Quote(table), condition, sqltext.PartLastBlock("_part"), mark)
		if err != nil {
			return err
		}
	}
}
