package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/schema"
)

// ErrNoMeasurement means that a table has no rows of a measurement.
var ErrNoMeasurement = errors.New("it has no such measurement")

// DropMeasurement removes a measurement's rows from a table of replies or FIEs, and returns their number. A later
// append can add the measurement again. Tables that were derived from this table keep their rows. If two platforms use
// the same id, put the platform in front, as in "atlas/5001".
//
// It is a write like any other: all or nothing, and recorded in the table's history.
func (s *Store) DropMeasurement(ctx context.Context, table, id string) (rows uint64, err error) {
	dest := Destination{Table: table, Policy: Append}
	t, err := s.server.RequireTable(ctx, table)
	if err != nil {
		return 0, err
	}
	if id == "" || !t.Has(schema.MeasurementID) || !t.Has(schema.Platform) {
		return 0, dest.wrap(fmt.Errorf("%w as %q", ErrNoMeasurement, id))
	}
	// The write has no new rows, so the table's own columns are its layout.
	layout := schema.Table{Name: table, Columns: t.Columns}
	if known, ok := schema.Recognize(t.Table); ok {
		layout.Sequence = known.Sequence
	}
	if s.server.ShardTable(t) != "" {
		layout.Destination = "any" // marks the layout as sharded; the column does not matter, as no row is inserted
	}
	f, err := s.beginFinite(ctx, dest, layout)
	if err != nil {
		return 0, err
	}
	defer f.end(ctx)
	var (
		platforms []string
		stored    string // the id without a platform
	)
	where := fmt.Sprintf("(%s = %s OR concat(%s, '/', %[1]s) = %[2]s)", schema.MeasurementID, sqltext.String(id), schema.Platform)
	err = s.server.RetryLong(ctx, func(ctx context.Context) error {
		return s.server.Head.Row(ctx, fmt.Sprintf("SELECT count(), groupUniqArray(toString(%s)), toString(any(%s)) FROM %s WHERE %s",
			schema.Platform, schema.MeasurementID, schema.Quote(table), where), &rows, &platforms, &stored)
	})
	switch {
	case err != nil:
	case rows == 0 && f.contents.Measurements[id] != nil: // the measurement is recorded, but its pieces produced no rows
		delete(f.contents.Measurements, id)
		f.contents.Unsaved = true
		err = f.commitNothing(ctx)
	case rows == 0:
		err = fmt.Errorf("%w as %q", ErrNoMeasurement, id)
	case len(platforms) > 1:
		err = fmt.Errorf("%s each have a measurement %q; put the platform in front, as in %s/%[2]s", strings.Join(platforms, " and "), id, platforms[0])
	default:
		err = f.drop(ctx, platforms[0], stored)
	}
	if err != nil {
		return 0, dest.wrap(err)
	}
	return rows, nil
}

// drop removes a measurement by committing an append that replaces its rows with none.
func (f *finite) drop(ctx context.Context, platform, id string) error {
	if _, err := f.stage(ctx, staging.Job{}); err != nil {
		return err
	}
	f.pieces = []catalog.Piece{}
	f.replaced = []string{fmt.Sprintf("(%s = %s AND %s = %s)", schema.MeasurementID, sqltext.String(id), schema.Platform, sqltext.String(platform))}
	return f.commit(ctx, Provenance{Source: "none", Selection: "measurement " + platform + "/" + id, Method: "dropped"}, nil)
}
