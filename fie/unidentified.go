package fie

import (
	"context"

	"github.com/mpat-go/mpat/internal/unidentified"
	"github.com/mpat-go/mpat/store"
)

// ErrSeveralMeasurements means that replies without a measurement_id are of several
// measurements, whose flows cannot be kept apart. See [Options.MergeMeasurements].
var ErrSeveralMeasurements = unidentified.ErrSeveralMeasurements

// checkOneMeasurement checks the input's rows that have no measurement_id, which where selects.
func (q pairing) checkOneMeasurement(ctx context.Context, db *store.Store, where string) error {
	return unidentified.Check(ctx, db, q.input, where, unidentified.Options{Merge: q.MergeMeasurements})
}
