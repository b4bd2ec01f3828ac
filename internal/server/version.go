package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A Version changes with a table's rows, and not when they are merged.
type Version struct {
	Rows uint64
	// Marks has the highest [sqltext.PartMark] on each node, which every insert, update
	// and delete raises. It is nil for a table whose data parts do not tell, such as a view.
	Marks []uint64
	// Edits changes when rows are updated, deleted or replaced, and not when some are added.
	Edits string
}

// partsSQL reads one row of each data part.
const partsSQL = "(SELECT _part FROM %s WHERE _part_offset = 0 SETTINGS apply_deleted_mask = 0)"

// Mark is the highest [sqltext.PartMark] of a MergeTree table.
func (n Node) Mark(ctx context.Context, table string) (mark uint64, err error) {
	err = n.Row(ctx, "SELECT max("+sqltext.PartMark("_part")+") FROM "+fmt.Sprintf(partsSQL, schema.Quote(table)), &mark)
	return mark, err
}

// VersionOf reads a table's version. For a MergeTree table, that costs little whatever its size.
func (d *Database) VersionOf(ctx context.Context, t *Table) (v Version, err error) {
	nodes, name := d.Storage(t)
	v.Edits = t.ID + t.Definition
	if name == t.Name && !strings.HasSuffix(t.Engine, "MergeTree") {
		v.Rows, err = d.Head.Count(ctx, name)
		return v, err
	}
	checksum, patchable := "0", strings.Contains(t.Definition, "enable_block_number_column")
	if patchable { // an UPDATE of such a table renames no part
		checksum = "(SELECT sum(cityHash64(tuple(*))) FROM " + schema.Quote(name) + ")"
	}
	for _, n := range nodes {
		var (
			rows, mark uint64
			edits      string
		)
		err := n.Row(ctx, fmt.Sprintf("SELECT toUInt64(ifNull((SELECT count() FROM %s), 0)), max(%s), toString((min(%s), max(%s), %s)) FROM %s",
			schema.Quote(name), sqltext.PartMark("_part"), sqltext.PartFirstBlock("_part"), sqltext.PartMutation("_part"), checksum,
			fmt.Sprintf(partsSQL, schema.Quote(name))), &rows, &mark, &edits)
		if err != nil {
			return v, err
		}
		v.Rows, v.Edits = v.Rows+rows, v.Edits+edits
		if !patchable {
			v.Marks = append(v.Marks, mark)
		}
	}
	return v, nil
}
