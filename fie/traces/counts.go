package traces

// The keys of [mpat.Stats.Counts] for [Load], [Files] and [FromAtlas]. These functions also count
// skipped files under keys such as [mpat.OtherFiles], and skipped records under the keys of packages
// warts and atlas.
const (
	TracesRead               = "traces"
	TracesWithoutHops        = "traces with no hops"
	TracesWithoutDestination = "traces left out for having no destination"
	TracesWithPrivateSource  = "traces with a private or missing source"
	TracesOfUnknownHost      = "traces that do not say which of the file's hosts made them"

	LateReplies           = "late replies left out"
	RepliesWithoutRTT     = "replies left out for having no round-trip time or hop number"
	RepliesWithoutAddress = "replies left out for having no address"
	RepliesWithoutTime    = "replies with no time"
	RepliesWithoutRound   = "replies stored in round 1, as theirs is not a number up to 255"
	PathMTUReplies        = "replies left out as path MTU discovery"

	FilesWithoutTraces = "files with no traceroutes"
	CopiedFiles        = "files skipped as copies"
	RepairedRecords    = "records repaired for a trailing comma"
)

// The keys of [mpat.Stats.Counts] for [Export] and [ToAtlas].
const (
	IncompleteReplies        = "replies left out for having no TTL, sender or destination"
	ResultsWithoutFrom       = `results with an empty "from", as the agent's public address is unknown`
	ResultsOfUnknownProtocol = "results of an unknown protocol"
)
