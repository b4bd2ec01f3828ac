package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// tracesSQL returns a SELECT with one row for each trace, which is the rows that share a sequence number. Two traces
// are the same if they have the same start time, _began, and the same sum of row hashes, _hash.
func tracesSQL(layout schema.Table, from string) string {
	hashed, began := []string{sqltext.Names(observation(layout))}, "0"
	for _, name := range []string{schema.Platform, schema.MeasurementID, schema.AgentName} {
		if _, ok := layout.Column(name); ok {
			hashed = append(hashed, "cityHash64("+name+")") // hashed separately, a LowCardinality column costs one hash for each distinct text
		}
	}
	if layout.Time != "" {
		began = schema.Quote(layout.Time)
	}
	return fmt.Sprintf("SELECT %s AS _id, toString(any(%s)) AS _measurement, count() AS _rows, sum(cityHash64(%s)) AS _hash, min(%s) AS _began FROM %s GROUP BY _id",
		schema.Quote(layout.Sequence), catalog.MeasurementOf(layout), strings.Join(hashed, ", "), began, from)
}

// repeatedTracesSQL lists the ids of the staged traces to remove. In each set of equal traces, those are all the staged
// ones if the destination has such a trace, and otherwise all but the first.
const repeatedTracesSQL = `SELECT arrayJoin(arraySlice(arraySort(groupArrayIf(_id, NOT _old)), if(max(_old), 1, 2))) AS _repeat FROM (
    SELECT _id, _hash, _began, false AS _old FROM %s
    UNION ALL
    SELECT _id, _hash, _began, true AS _old FROM (%s)
) GROUP BY _hash, _began HAVING count() > 1`

// dropRepeatedTraces removes each staged trace that equals one in the destination or an earlier staged one. It returns
// the tallies of the remaining traces, and hashes the staged rows only once.
func (f *finite) dropRepeatedTraces(ctx context.Context) (kept tallies, err error) {
	w := f.write
	var (
		repeats string // a table of the repeated traces' ids
		counts  = make([]uint64, len(w.staging.Nodes()))
	)
	err = w.db.RetryLong(ctx, func(ctx context.Context) error {
		old, err := f.keptRows(ctx, fmt.Sprintf("%s IN (SELECT DISTINCT %[1]s FROM %s)", catalog.MeasurementOf(w.layout), w.staging.Table()))
		if err != nil {
			return err
		}
		traces := w.staging.NewName("traces")
		repeats = w.staging.NewName("repeats")
		err = server.OnEach(w.staging.Nodes(), func(i int, n server.Node) (err error) {
			if err = createScratch(ctx, n, traces, "tuple()", tracesSQL(w.layout, w.staging.Table())); err == nil {
				err = createScratch(ctx, n, repeats, "tuple()", fmt.Sprintf(repeatedTracesSQL, traces, tracesSQL(w.layout, old)))
			}
			if err == nil {
				counts[i], err = n.Count(ctx, repeats)
			}
			return err
		})
		if err == nil {
			kept, err = readTallies(ctx, w.staging.Nodes(), fmt.Sprintf(
				"SELECT _measurement, sum(_rows), sum(_hash), min(_id), max(_id) + 1 FROM %s WHERE _id NOT IN (SELECT _repeat FROM %s) GROUP BY _measurement", traces, repeats))
		}
		return err
	})
	if err != nil || slices.Max(counts) == 0 {
		return kept, err
	}
	for _, n := range counts {
		mpat.Count(ctx, SkippedTraces, int64(n))
	}
	skip(ctx, w.staging.Rows()-kept.total().rows)
	return kept, w.staging.Trim(ctx, fmt.Sprintf("%s IN (SELECT _repeat FROM %s.%s)", schema.Quote(w.layout.Sequence), schema.Quote(w.db.Name), repeats), 0)
}

// createScratch stores a query's result in a synced MergeTree table. Unlike a Memory or Log table, that cannot be
// emptied silently by a restart or a power cut.
func createScratch(ctx context.Context, n server.Node, name, order, query string) error {
	return n.Exec(ctx, "CREATE TABLE %s ENGINE = MergeTree ORDER BY %s SETTINGS allow_nullable_key = 1, %s AS %s SETTINGS %s", name, order, server.DurableSettings, query, boundedMemory)
}
