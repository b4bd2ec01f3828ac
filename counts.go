package mpat

// The keys of [Stats.Counts] that several packages use. Each package has constants for
// the keys that are its own.
const (
	RetriedRequests = "retried requests" // to a service or a URL
	DatabaseRetries = "database retries" // of statements on your own ClickHouse
	MalformedLines  = "malformed lines"  // which are skipped

	RepliesWithoutMeasurement = "replies without a measurement_id" // they are taken as one measurement

	FailedFiles      = "files failed"                          // the error names each
	FilesAlreadyDone = "files skipped as already done"         // their output exists
	FilesNamedTwice  = "files skipped as named twice"          // each is read once
	HiddenFiles      = "files skipped as hidden or unfinished" // in a folder, such as ._NAME and NAME.part
	OtherFiles       = "files of other kinds skipped"          // in a folder, not of a kind that the call reads
)
