package staging

import (
	"context"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

const (
	rowHash          = "cityHash64(tuple(*))"
	witnessesPerPart = 31 // at most
)

// A part is a data part of a move's source. Its witnesses are the hashes of a sample of its rows.
type part struct {
	name      string
	rows      uint64
	witnesses []uint64
}

// copies maps a witness to the number of rows with that hash.
type copies map[uint64]int64

// arrived lists the source's data parts that are in the target too. The target may have merged
// them since, so they cannot be found by name. A part has arrived if the target has gained most of
// its witnesses. Asking for most, and not all, tolerates another program that has added or deleted
// a few of those rows.
func (m *move) arrived(ctx context.Context) (names []string, err error) {
	parts, err := m.sourceParts(ctx)
	if err != nil || len(parts) == 0 {
		return nil, err
	}
	held, doubled, err := m.doubledWitnesses(ctx, parts)
	if err != nil {
		return nil, err
	}
	if m.rowsAfter != nil {
		rows, err := m.node.Count(ctx, m.to)
		if err != nil {
			return nil, err
		}
		// Parts arrive in order, so the rows that the target lacks are those of the last ones.
		for ; rows < *m.rowsAfter && len(parts) > 0; parts = parts[:len(parts)-1] {
			rows += parts[len(parts)-1].rows
		}
	}
	for _, p := range parts {
		found := 0
		for _, witness := range p.witnesses {
			if doubled[witness] >= max(1, held[p.name][witness]) {
				found++
			}
		}
		if 2*found > len(p.witnesses) {
			names = append(names, p.name)
			for witness, n := range held[p.name] { // a later part may have equal rows
				doubled[witness] -= n
			}
		}
	}
	return names, nil
}

// sourceParts lists the source's data parts in the order in which they move.
func (m *move) sourceParts(ctx context.Context) (parts []part, err error) {
	var p part
	err = m.node.Each(ctx, fmt.Sprintf(`SELECT _name, sum(_rows), groupArray(_witness) FROM (
			SELECT _partition_id AS _in, toString(_part) AS _name, count() AS _rows, min(%[1]s) AS _witness FROM %[2]s GROUP BY _in, _name, %[1]s %% %[3]d
		) GROUP BY _in, _name ORDER BY _in, %[4]s`, rowHash, m.from, witnessesPerPart, sqltext.PartFirstBlock("_name")),
		func() { parts, p = append(parts, p), part{} }, &p.name, &p.rows, &p.witnesses)
	return parts, err
}

// doubledWitnesses returns the copies of each witness that each of the source's data parts holds,
// and the copies that the move has put in the target while they are still in the source.
func (m *move) doubledWitnesses(ctx context.Context, parts []part) (held map[string]copies, doubled copies, err error) {
	partitions, err := m.node.Partitions(ctx, m.from)
	if err != nil {
		return nil, nil, err
	}
	var witnesses []string
	for _, p := range parts {
		for _, witness := range p.witnesses {
			witnesses = append(witnesses, fmt.Sprint(witness))
		}
	}
	// The rows in both tables are those in the target, plus those in the source, less the snapshot.
	// Without a snapshot, any of the source's rows that the target has is in both.
	signs := map[string]int64{m.to: 1, m.from: 0}
	if m.snapshot != "" {
		signs[m.from], signs[m.snapshot] = 1, -1
	}
	held, doubled = map[string]copies{}, copies{}
	for table, sign := range signs {
		var (
			name    string
			witness uint64
			n       int64
		)
		err := m.node.Each(ctx, fmt.Sprintf("SELECT toString(_part) AS _name, %s AS _hash, toInt64(count()) FROM %s WHERE %s AND _hash IN (%s) GROUP BY _name, _hash",
			rowHash, schema.Quote(table), sqltext.In("_partition_id", partitions), strings.Join(witnesses, ", ")), func() {
			doubled[witness] += sign * n
			if table == m.from {
				if held[name] == nil {
					held[name] = copies{}
				}
				held[name][witness] = n
			}
		}, &name, &witness, &n)
		if err != nil {
			return nil, nil, err
		}
	}
	return held, doubled, nil
}
