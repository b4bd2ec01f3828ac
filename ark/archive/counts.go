package archive

// The keys of [mpat.Stats.Counts] for the archive. A [Client] also counts [mpat.RetriedRequests],
// [mpat.FailedFiles], [mpat.FilesAlreadyDone] and [mpat.OtherFiles].
const (
	BytesDownloaded      = "bytes downloaded"
	DaysUnderEmbargo     = "days under embargo"
	DaysWithoutFiles     = "days without files"
	MonitorsWithoutFiles = "monitors without files"
	TracesOutsideRange   = "traces outside the range"
)
