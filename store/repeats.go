package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/schema"
)

// This file finds, by their content, the staged rows that the destination already has.
// Equal rows have the same destination address, so each shard compares its own.

// boundedMemory makes a query that meets a huge key spill to disk.
const boundedMemory = "max_bytes_before_external_group_by = 250000000, max_bytes_before_external_sort = 250000000"

// timeSpanOf finds the first and last time in a column, among a table's rows that meet where. It returns an SQL condition
// that the column lies in this span: "false" if there are no such rows, and "true" if column is empty.
func timeSpanOf(ctx context.Context, nodes []server.Node, column, table, where string) (string, error) {
	if column == "" {
		return "true", nil
	}
	var bounds []int64
	for _, n := range nodes {
		var rows, first, last int64
		err := n.Row(ctx, fmt.Sprintf("SELECT toInt64(count()), toInt64(min(%s)), toInt64(max(%[1]s)) FROM %s WHERE %s",
			schema.Quote(column), schema.Quote(table), where), &rows, &first, &last)
		if err != nil {
			return "", err
		}
		if rows > 0 {
			bounds = append(bounds, first, last)
		}
	}
	if len(bounds) == 0 {
		return "false", nil
	}
	return fmt.Sprintf("toInt64(%s) BETWEEN %d AND %d", schema.Quote(column), slices.Min(bounds), slices.Max(bounds)), nil
}

// observation names the columns by which rows of a layout are compared.
func observation(layout schema.Table) []string {
	if layout.Observation != nil {
		return layout.Observation
	}
	return columnsOf(layout, func(c schema.Column) bool { return c.Addable || c.Name == layout.Sequence })
}

// An overlap counts distinct observations by whether they are staged, in the destination, or both.
type overlap struct{ onlyNew, both, onlyOld uint64 }

const overlapSQL = `SELECT countIf(_sides = 1), countIf(_sides = 3), countIf(_sides = 2) FROM (
    SELECT groupBitOr(_side) AS _sides FROM (
        SELECT %s AS _hash, 1 AS _side FROM %s WHERE %s
        UNION ALL
        SELECT %[1]s AS _hash, 2 AS _side FROM %[4]s WHERE %[5]s
    ) GROUP BY _hash
) SETTINGS ` + boundedMemory

// overlap compares, by the given columns, the staged rows that meet the condition staged with the destination's rows
// that meet the condition old.
func (w *write) overlap(ctx context.Context, columns []string, staged, old string) (total overlap, err error) {
	nodes, table := w.db.Storage(w.target.Old)
	for _, n := range nodes {
		var o overlap
		err := n.Row(ctx, fmt.Sprintf(overlapSQL, sqltext.Hash(columns), w.staging.Table(), staged, schema.Quote(table), old),
			&o.onlyNew, &o.both, &o.onlyOld)
		if err != nil {
			return total, err
		}
		total = overlap{total.onlyNew + o.onlyNew, total.both + o.both, total.onlyOld + o.onlyOld}
	}
	return total, nil
}

// checkRepeats returns [ErrAmbiguous] if some staged rows equal old rows of unknown origin. It ignores the old rows
// that meet the condition replaced. In a layout without an Observation, a few rows may be equal by chance, so the write
// is refused only if all of the compared staged rows are repeats.
func (f *finite) checkRepeats(ctx context.Context, replaced string) error {
	w := f.write
	if len(f.suspects) == 0 {
		return nil
	}
	// Only rows in the time span that both sides cover are compared. Usually the spans do not overlap at all.
	old, err := f.withinStagedSpan(ctx, inMeasurements(w.layout, f.suspects)+" AND NOT ("+cmp.Or(replaced, "false")+")")
	if err != nil {
		return err
	}
	nodes, table := w.db.Storage(w.target.Old)
	staged, err := timeSpanOf(ctx, nodes, w.layout.Time, table, old)
	if err != nil || staged == "false" {
		return err
	}
	// Formats and releases differ in what they store as an ICMP probe's ports.
	compared := slices.DeleteFunc(slices.Clone(observation(w.layout)), func(name string) bool { return name == "probe_src_port" || name == "probe_dst_port" })
	rows, err := w.overlap(ctx, compared, staged, old)
	if err != nil || rows.both == 0 || w.layout.Observation == nil && rows.onlyNew > 0 {
		return err
	}
	measurement := ""
	if len(f.suspects) == 1 {
		measurement = f.suspects[0]
	}
	return catalog.Ambiguous(measurement, fmt.Sprintf("%d of the new rows equal old ones whose origin mpat does not know: "+
		"they are from an earlier release or another program, or their input has been changed since", rows.both))
}

// withinStagedSpan narrows a condition on the destination's rows to the time span of the staged rows.
func (f *finite) withinStagedSpan(ctx context.Context, where string) (string, error) {
	w := f.write
	span, err := timeSpanOf(ctx, w.staging.Nodes(), w.layout.Time, w.staging.Table(), "true")
	return span + " AND " + where, err
}

// keptRows returns the text after FROM that selects the destination's rows which meet where and lie in the time span of
// the staged rows. It selects nothing if the write does not keep the old rows.
func (f *finite) keptRows(ctx context.Context, where string) (string, error) {
	w := f.write
	if !w.target.KeepsRows {
		return w.staging.Table() + " WHERE false", nil
	}
	_, table := w.db.Storage(w.target.Old)
	where, err := f.withinStagedSpan(ctx, where)
	return schema.Quote(table) + " WHERE " + where, err
}

// dropRepeatedRows removes each staged row that equals another staged row or a row of the destination. It ignores the
// old rows that meet the condition replaced, since the commit deletes them.
func (f *finite) dropRepeatedRows(ctx context.Context, replaced string) error {
	w, compared := f.write, sqltext.Names(observation(f.write.layout))
	fresh, distinct := make([]string, len(w.staging.Nodes())), make([]uint64, len(w.staging.Nodes()))
	err := w.db.RetryOnEach(ctx, w.staging.Nodes(), func(ctx context.Context, i int, n server.Node) error {
		old, err := f.keptRows(ctx, "NOT ("+cmp.Or(replaced, "false")+")")
		if err != nil {
			return err
		}
		fresh[i] = fmt.Sprintf("%s WHERE (%s) NOT IN (SELECT %[2]s FROM %s)", w.staging.Table(), compared, old)
		// A hash collision here only causes a needless copy below, which compares the columns themselves.
		return n.Row(ctx, "SELECT uniqExact("+sqltext.Hash(observation(w.layout))+") FROM "+fresh[i], &distinct[i])
	})
	repeated := w.staging.Rows()
	for _, n := range distinct {
		repeated -= n
	}
	if err != nil || repeated == 0 {
		return err
	}
	var kept *staging.Attempt
	err = w.db.RetryLong(ctx, func(ctx context.Context) (err error) {
		kept, err = w.staging.Fill(ctx, nil, func(a *staging.Attempt) error {
			return server.OnEach(w.staging.Nodes(), func(i int, n server.Node) error {
				return n.Exec(ctx, "INSERT INTO %s (%s) SELECT %[2]s FROM %s LIMIT 1 BY %s", a.Table, sqltext.Names(w.layout.Inserted()), fresh[i], compared)
			})
		})
		return err
	})
	if err != nil {
		return err
	}
	skip(ctx, w.staging.Rows()-kept.Rows())
	if err := w.staging.Trim(ctx, "true", 0); err != nil {
		return err
	}
	return w.staging.Keep(ctx, kept, staging.Chunk{})
}
