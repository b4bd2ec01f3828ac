package iris

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// identifyAll sets the piece, including its version, of each table of one measurement. A daily
// append does this for every measurement that it has already stored, so it must be cheap: for
// MergeTree tables without a filter, it takes two queries in total.
func identifyAll(ctx context.Context, tables []*table, layout schema.Table) error {
	db, names := tables[0].db, make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.name
	}
	listing, err := db.rows(ctx, 4, "SELECT name, engine, toString(uuid), toString(ifNull(total_rows, 0)) FROM system.tables"+
		" WHERE database = currentDatabase() AND "+sqltext.In("name", names))
	if err != nil {
		return tables[0].withName(err)
	}
	listed := map[string][]string{}
	for _, row := range listing {
		listed[row[0]] = row
	}
	var (
		present []*table
		changes []string
	)
	for _, t := range tables {
		change, err := t.identify(ctx, listed[t.name], layout)
		if err != nil {
			return t.withName(err)
		}
		if !t.missing {
			present, changes = append(present, t), append(changes, "toString(("+change+"))")
		}
	}
	if len(present) == 0 {
		return nil
	}
	row, err := db.row(ctx, len(present), "SELECT "+strings.Join(changes, ", "))
	if err != nil {
		return present[0].withName(err)
	}
	for i, t := range present {
		t.piece.Version += " " + row[i]
	}
	return nil
}

// identify fills in t.piece from listed, the table's row in system.tables, which is nil if
// there is no such row. It returns a query whose result completes the piece's version. That
// result changes even when rows are replaced by the same number of other rows.
func (t *table) identify(ctx context.Context, listed []string, layout schema.Table) (change string, err error) {
	t.piece = store.Piece{Platform: schema.Iris, MeasurementID: t.measurement.String(), AgentName: t.agent.Name, ID: t.name}
	if t.measurement == uuid.Nil {
		t.piece.MeasurementID = t.name
	}
	mergeTree := listed != nil && strings.HasSuffix(listed[1], "MergeTree")
	if !mergeTree || t.filter != "" {
		if err := t.describe(ctx, layout); err != nil || t.missing {
			return "", err
		}
		if err := t.countBySource(ctx); err != nil {
			return "", err
		}
		if t.piece.Rows, t.piece.Partial = t.rows, t.filtered > 0; t.filter != "" {
			t.piece.Filter = "only IPv4 sources"
			if t.filter != fromIPv4 {
				t.piece.Filter = "only IPv6 sources"
			}
		}
	}
	if !mergeTree {
		return "SELECT sum(cityHash64(" + t.selected + "))" + t.from(), nil
	}
	total, err := parseCounts(listed[3:4])
	if err != nil {
		return "", err
	}
	t.piece.Version, t.piece.Rows = fmt.Sprint(listed[2], " ", total[0]), total[0]-t.filtered
	return "SELECT max(" + sqltext.PartMark("part") + ") FROM (SELECT DISTINCT _part AS part FROM " + sqltext.Name(t.name) + ")", nil
}
