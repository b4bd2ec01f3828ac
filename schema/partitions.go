package schema

// The partition keys of this package's layouts.
const (
	// byIrisMeasurement gives each Iris measurement a partition of its own, so that reading one
	// touches no other. Atlas has too many measurements for that; ids that are no UUID share one.
	byIrisMeasurement = "toUUIDOrZero(" + MeasurementID + ")"
	// byTraceID lets the traces of one load be found without reading the others.
	byTraceID = "intDiv(trace_id, 1000000)"
)

// partitionColumns names the column that each of those keys needs.
var partitionColumns = map[string]string{byIrisMeasurement: MeasurementID, byTraceID: "trace_id"}
