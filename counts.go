package mpat

// The keys of [Stats.Counts] that several packages use. A key that only one package uses has its
// constant in that package.
const (
	RetriedRequests = "retried requests" // requests to a service or a URL that were sent again
	DatabaseRetries = "database retries" // statements on your own ClickHouse that were run again
	MalformedLines  = "malformed lines"  // lines that could not be parsed and were skipped

	RepliesWithoutMeasurement = "replies without a measurement_id" // these replies are treated as one measurement

	FailedFiles      = "files failed"                          // the returned error names each of these files
	FilesAlreadyDone = "files skipped as already done"         // their output already exists
	FilesNamedTwice  = "files skipped as named twice"          // each such file is read only once
	HiddenFiles      = "files skipped as hidden or unfinished" // files in a folder with names such as ._NAME and NAME.part
	OtherFiles       = "files of other kinds skipped"          // files in a folder whose format the call does not read
)
