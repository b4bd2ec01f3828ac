package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// fewPasses is how often a derivation may read the same input rows. Beyond that, making a sorted copy is cheaper. It
// also limits the passes of [Derivation.InPasses].
const fewPasses = 8

// sortInputs makes a copy, sorted by the key, of each input whose index cannot find the rows of a chunk. Without the
// copy, every chunk would scan the whole input, and the time would grow with the square of its size.
func (d *deriving) sortInputs(ctx context.Context) error {
	for i := range d.inputs {
		in := &d.inputs[i]
		needed, err := d.needsSorting(ctx, in)
		if err != nil {
			return err
		}
		if !needed {
			continue
		}
		order := []string{d.cutter.key.sql}
		for _, key := range d.cutter.subkeys {
			order = append(order, key.sql)
		}
		mpat.Announce(ctx, fmt.Sprintf("%s is not in the order of the chunks; making a sorted copy", schema.Quote(in.table.Name)))
		in.sortedCopy = d.finite.write.staging.NewName("input")
		var columns []string
		for _, c := range in.table.Columns {
			columns = append(columns, c.Name)
		}
		err = createScratch(ctx, d.db.Head, in.sortedCopy, "("+strings.Join(order, ", ")+")",
			fmt.Sprintf("SELECT %s FROM %s WHERE %s", sqltext.Names(columns), schema.Quote(in.table.Name), d.anyPortion()))
		if err != nil {
			return err
		}
	}
	return nil
}

// needsSorting reports whether an input needs a sorted copy. It asks the server how many rows it would read for two
// typical chunks: one that holds whole keys, and one that holds a share of a split key.
func (d *deriving) needsSorting(ctx context.Context, in *input) (bool, error) {
	if in.table.Engine == "Distributed" || in.version.Rows < defaultChunkRows {
		return false, nil
	}
	var (
		wanted       uint64
		whole, split []int
	)
	for i, s := range d.slices {
		if wanted += s.keys.rows; s.keys.bySubkeys {
			split = append(split, i)
		} else {
			whole = append(whole, i)
		}
	}
	if len(whole) > fewPasses*len(d.portions) {
		rows, err := d.estimateRows(ctx, in, whole[len(whole)/2])
		if err != nil || rows >= max(min(in.version.Rows, wanted), defaultChunkRows)/2 {
			return err == nil, err
		}
	}
	if len(split) <= fewPasses {
		return false, nil
	}
	rows, err := d.estimateRows(ctx, in, split[len(split)/2])
	return rows >= defaultChunkRows/2 && rows*uint64(len(split)) > fewPasses*wanted, err
}

// estimateRows is the number of an input's rows that the server would read for a slice.
func (d *deriving) estimateRows(ctx context.Context, in *input, slice int) (rows uint64, err error) {
	// EXPLAIN ESTIMATE may return no row. For a MergeTree table, that means that the index has ruled out every row. Any
	// other table has no index, and is read whole.
	unindexed := in.version.Rows
	if strings.HasSuffix(in.table.Engine, "MergeTree") {
		unindexed = 0
	}
	err = d.db.Head.Row(ctx, fmt.Sprintf("SELECT toUInt64(if(count() = 0, %d, sum(rows))) FROM (EXPLAIN ESTIMATE SELECT * FROM %s WHERE %s)",
		unindexed, schema.Quote(in.table.Name), d.where(slice)), &rows)
	return rows, err
}
