package ark

// The keys of [mpat.Stats.Counts] for [Convert]. It also counts [mpat.FailedFiles], the files that
// it skips, and [warts.SkippedRecords].
const (
	ConvertedFiles           = "files converted"
	TracesWithoutPublicReply = "traces dropped with no public reply"
	TracesWithoutFakeIP      = "traces dropped with a private source and no fake IP"
	TracesFromAnotherCycle   = "traces from another cycle"
	RepliesOfOtherICMPType   = "replies dropped for their ICMP type"
	RepliesOutsidePath       = "replies dropped outside the path"
)

// The keys of [mpat.Stats.Counts] for [Bin]. It also counts [mpat.MalformedLines] and [mpat.OtherFiles].
const (
	BinsWritten   = "bins written"
	RepeatedLines = "repeated lines skipped"
)

// The keys of [mpat.Stats.Counts] for [ReadMonitors] and [AllocateFakeIPs].
const (
	ShortTableRows        = "short table rows skipped"
	MonitorsWithoutASN    = "monitors without an AS number"
	MonitorsWithoutPrefix = "monitors whose AS has no usable IPv4 prefix"
)
