package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mpat-go/mpat"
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

// during is the condition that a time lies in the span of a table's rows that meet another condition.
func during(ctx context.Context, nodes []server.Node, column, table, where string) (string, error) {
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

// overlap compares the staged rows that meet one condition with the destination's that meet another.
func (w *write) overlap(ctx context.Context, staged, old string) (total overlap, err error) {
	nodes, table := w.db.Storage(w.target.Old)
	for _, n := range nodes {
		var o overlap
		err := n.Row(ctx, fmt.Sprintf(overlapSQL, sqltext.Hash(observation(w.layout)), w.staging.Table(), staged, schema.Quote(table), old),
			&o.onlyNew, &o.both, &o.onlyOld)
		if err != nil {
			return total, err
		}
		total = overlap{total.onlyNew + o.onlyNew, total.both + o.both, total.onlyOld + o.onlyOld}
	}
	return total, nil
}

// checkRepeats refuses staged rows that repeat old rows of unknown origin. Where the layout does
// not say what an observation is, some equal rows may be chance, and only a whole repeat is refused.
func (f *finite) checkRepeats(ctx context.Context, replaced string) error {
	w := f.write
	if f.suspects == "" {
		return nil
	}
	// Only the time that both sides cover is compared, and as a rule there is none.
	old, err := f.keptMeanwhile(ctx, f.suspects+" AND NOT ("+cmp.Or(replaced, "false")+")")
	if err != nil {
		return err
	}
	nodes, table := w.db.Storage(w.target.Old)
	staged, err := during(ctx, nodes, w.layout.Time, table, old)
	if err != nil || staged == "false" {
		return err
	}
	rows, err := w.overlap(ctx, staged, old)
	if err != nil || rows.both == 0 || w.layout.Observation == nil && rows.onlyNew > 0 {
		return err
	}
	return catalog.Ambiguous("", fmt.Sprintf("%d of the new rows equal old ones whose origin mpat does not know: "+
		"they are from an earlier release or another program, or their input has been changed since", rows.both))
}

// keptMeanwhile narrows a condition on the destination's rows to the time span of the staged ones.
func (f *finite) keptMeanwhile(ctx context.Context, where string) (string, error) {
	w := f.write
	span, err := during(ctx, w.staging.Nodes(), w.layout.Time, w.staging.Table(), "true")
	return span + " AND " + where, err
}

// keptRows is the FROM and WHERE clauses for the rows of keptMeanwhile, of which there are none unless the write keeps old rows.
func (f *finite) keptRows(ctx context.Context, where string) (string, error) {
	w := f.write
	if !w.target.KeepsRows {
		return w.staging.Table() + " WHERE false", nil
	}
	_, table := w.db.Storage(w.target.Old)
	where, err := f.keptMeanwhile(ctx, where)
	return schema.Quote(table) + " WHERE " + where, err
}

// traceColumns are those by which two traces are the same.
func traceColumns(layout schema.Table) []string {
	return columnsOf(layout, func(c schema.Column) bool {
		return !slices.Contains(observation(layout), c.Name) && !slices.Contains([]string{schema.Platform, schema.MeasurementID, schema.AgentName}, c.Name)
	})
}

// Traces are the same if their rows' hashes have the same sum. Of each set of such
// traces, this lists the staged ones, without the first if the table has none.
const repeatedTracesSQL = `CREATE TABLE %s ENGINE = MergeTree ORDER BY id SETTINGS ` + server.DurableSettings + ` AS
SELECT arrayJoin(arraySlice(arraySort(groupArrayIf(_id, NOT _old)), if(max(_old), 1, 2))) AS id FROM (
    SELECT %s AS _id, sum(%s) AS _hash, min(%s) AS _began, false AS _old FROM %s GROUP BY _id
    UNION ALL
    SELECT %[2]s AS _id, sum(%[3]s) AS _hash, min(%[4]s) AS _began, true AS _old FROM %[6]s GROUP BY _id
) GROUP BY _hash, _began HAVING count() > 1 SETTINGS ` + boundedMemory

// dropRepeatedTraces removes the staged traces that the destination has, or that were staged before.
// A trace is the rows that share a sequence number.
func (f *finite) dropRepeatedTraces(ctx context.Context) error {
	w, began := f.write, "0"
	if w.layout.Time != "" {
		began = schema.Quote(w.layout.Time)
	}
	var (
		list   string
		traces = make([]uint64, len(w.staging.Nodes()))
	)
	err := w.db.RetryLong(ctx, func(ctx context.Context) error {
		list = w.staging.NewName("repeats")
		return server.OnEach(w.staging.Nodes(), func(i int, n server.Node) error {
			measurement := catalog.MeasurementOf(w.layout)
			old, err := f.keptRows(ctx, fmt.Sprintf("%s IN (SELECT DISTINCT %[1]s FROM %s)", measurement, w.staging.Table()))
			if err == nil {
				err = n.Exec(ctx, repeatedTracesSQL, list, schema.Quote(w.layout.Sequence), sqltext.Hash(traceColumns(w.layout)), began, w.staging.Table(), old)
			}
			if err == nil {
				traces[i], err = n.Count(ctx, list)
			}
			return err
		})
	})
	if err != nil || slices.Max(traces) == 0 {
		return err
	}
	before := w.staging.Rows()
	if err := w.staging.Trim(ctx, fmt.Sprintf("%s IN (SELECT id FROM %s.%s)", schema.Quote(w.layout.Sequence), schema.Quote(w.db.Name), list), 0); err != nil {
		return err
	}
	for _, n := range traces {
		mpat.Count(ctx, SkippedTraces, int64(n))
	}
	skip(ctx, before-w.staging.Rows())
	return nil
}

// dropRepeatedRows removes the staged rows that the destination keeps, or that were staged before.
func (f *finite) dropRepeatedRows(ctx context.Context, replaced string) error {
	w, compared := f.write, sqltext.Names(observation(f.write.layout))
	fresh, distinct := make([]string, len(w.staging.Nodes())), make([]uint64, len(w.staging.Nodes()))
	err := w.db.RetryOnEach(ctx, w.staging.Nodes(), func(ctx context.Context, i int, n server.Node) error {
		old, err := f.keptRows(ctx, "NOT ("+cmp.Or(replaced, "false")+")")
		if err != nil {
			return err
		}
		fresh[i] = fmt.Sprintf("%s WHERE (%s) NOT IN (SELECT %[2]s FROM %s)", w.staging.Table(), compared, old)
		// Two rows that only share a hash cost a needless copy, and no more.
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
