package schema

// The partition keys of this package's layouts.
const (
	// byIrisMeasurement gives each Iris measurement its own partition, so that it can be read without touching the others. All
	// ids that are not UUIDs share one partition, since Atlas has too many measurements to give each its own.
	byIrisMeasurement = "toUUIDOrZero(" + MeasurementID + ")"
	// byTraceID lets the traces of one load be found without reading the others.
	byTraceID = "intDiv(trace_id, 1000000)"
)

// partitionColumns maps each of those partition keys to the column that it reads.
var partitionColumns = map[string]string{byIrisMeasurement: MeasurementID, byTraceID: "trace_id"}
