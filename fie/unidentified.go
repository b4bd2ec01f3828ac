package fie

import (
	"context"

	"github.com/mpat-go/mpat/internal/unidentified"
	"github.com/mpat-go/mpat/store"
)

// ErrSeveralMeasurements means that replies without a measurement_id come from several measurements,
// whose flows cannot be told apart. See [Options.MergeMeasurements].
var ErrSeveralMeasurements = unidentified.ErrSeveralMeasurements

// checkOneMeasurement runs [unidentified.Check] on the input's rows without a measurement_id. The
// condition where selects those rows.
func (q pairing) checkOneMeasurement(ctx context.Context, db *store.Store, where string) error {
	return unidentified.Check(ctx, db, q.input, where, unidentified.Options{Merge: q.MergeMeasurements})
}
