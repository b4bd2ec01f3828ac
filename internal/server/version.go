package server

import (
	"context"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A Version describes the state of a table's rows. It changes when the rows do, but not when their data parts are merged.
type Version struct {
	Rows uint64
	// Marks has the highest [sqltext.PartMark] on each node; every insert, update and delete raises it. Marks is nil if
	// the names of the data parts cannot show all changes, as for a view.
	Marks []uint64
	// Edits changes when rows are updated, deleted or replaced, but not when rows are only added.
	Edits string
}

// partsSQL reads one row of each data part.
const partsSQL = "(SELECT _part FROM %s WHERE _part_offset = 0 SETTINGS apply_deleted_mask = 0)"

// Mark is the highest [sqltext.PartMark] of a MergeTree table.
func (n Node) Mark(ctx context.Context, table string) (mark uint64, err error) {
	err = n.Row(ctx, "SELECT max("+sqltext.PartMark("_part")+") FROM "+fmt.Sprintf(partsSQL, schema.Quote(table)), &mark)
	return mark, err
}

// VersionOf reads a table's version. For a MergeTree table that is cheap whatever its size, unless the table allows
// lightweight updates; then all rows are hashed.
func (d *Database) VersionOf(ctx context.Context, t *Table) (v Version, err error) {
	nodes, name := d.Storage(t)
	v.Edits = t.ID + t.Definition
	if name == t.Name && !strings.HasSuffix(t.Engine, "MergeTree") {
		v.Rows, err = d.Head.Count(ctx, name)
		return v, err
	}
	checksum, patchable := "0", strings.Contains(t.Definition, "enable_block_number_column")
	if patchable { // a lightweight UPDATE changes rows without renaming their data part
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
