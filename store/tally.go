package store

import (
	"context"
	"fmt"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// tallies holds a summary of the rows of each measurement_id.
type tallies map[string]rowTally

type rowTally struct {
	rows       uint64
	hashes     uint64 // the sum of the rows' hashes, which does not depend on their order
	first, end uint64 // their sequence numbers lie in [first, end)
}

func (t rowTally) checksum() string {
	return fmt.Sprintf("%d-%016x", t.rows, t.hashes)
}

func (t rowTally) plus(other rowTally) rowTally {
	if t.rows == 0 {
		return other
	}
	return rowTally{t.rows + other.rows, t.hashes + other.hashes, min(t.first, other.first), max(t.end, other.end)}
}

func (ts tallies) total() (total rowTally) {
	for _, t := range ts {
		total = total.plus(t)
	}
	return total
}

// tally summarises the rows that meet a condition, in the named table on each node. The checksums cover the columns in hashed.
func tally(ctx context.Context, nodes []server.Node, name string, layout schema.Table, hashed []string, where string) (tallies, error) {
	hashes, first, end := "0", "0", "0"
	if len(hashed) > 0 {
		hashes = "sum(" + sqltext.Hash(hashed) + ")"
	}
	if layout.Sequence != "" {
		first, end = "min("+schema.Quote(layout.Sequence)+")", "max("+schema.Quote(layout.Sequence)+") + 1"
	}
	return readTallies(ctx, nodes, fmt.Sprintf("SELECT toString(%s) AS _id, count() AS _rows, toUInt64(%s), toUInt64(%s), toUInt64(%s) FROM %s WHERE %s GROUP BY _id HAVING _rows > 0",
		catalog.MeasurementOf(layout), hashes, first, end, schema.Quote(name), where))
}

// readTallies adds up the nodes' answers to a query for measurement ids and their tallies.
func readTallies(ctx context.Context, nodes []server.Node, sql string) (tallies, error) {
	ts := tallies{}
	for _, n := range nodes {
		var (
			id string
			t  rowTally
		)
		if err := n.Each(ctx, sql, func() { ts[id] = ts[id].plus(t) }, &id, &t.rows, &t.hashes, &t.first, &t.end); err != nil {
			return nil, err
		}
	}
	return ts, nil
}

// tallyStaged sums up the staged rows, and hashes the given columns.
func (w *write) tallyStaged(ctx context.Context, hashed []string) (ts tallies, err error) {
	err = w.db.RetryLong(ctx, func(ctx context.Context) (err error) {
		ts, err = tally(ctx, w.staging.Nodes(), w.staging.Table(), w.layout, hashed, "true")
		return err
	})
	return ts, err
}

// tallyGiven tallies staged rows for which no pieces were offered, such as a sink's. It computes their checksum only
// where one is needed: for an append, so that a rerun can recognise the rows, and for traces, whose checksum becomes
// the ID of their piece.
func (w *write) tallyGiven(ctx context.Context) (tallies, error) {
	if w.dest.Policy != Append && !w.layout.SequenceRepeats {
		return w.tallyStaged(ctx, nil)
	}
	return w.tallyStaged(ctx, columnsOf(w.layout, func(c schema.Column) bool { return c.Name == w.layout.Sequence }))
}

// inMeasurements returns the SQL condition that a row of the layout belongs to one of the measurements.
func inMeasurements(layout schema.Table, ids []string) string {
	return sqltext.In(catalog.MeasurementOf(layout), ids)
}
