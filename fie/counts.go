package fie

// The keys of [mpat.Stats.Counts] for the replies that [Compute] and [ASPaths] read.
const (
	RepliesLeftOutByProtocol = "replies left out for their protocol"
)

// The keys of [mpat.Stats.Counts] for what an analysis or a graph leaves out. An FIE is counted once,
// under the first of these reasons that applies. See [Filter].
const (
	FIEsWithoutLink         = "FIEs left out for a missing or repeated address"
	FIEsWithPrivateAddress  = "FIEs left out for a private address"
	FIEsReachingDestination = "FIEs left out for a reply from the destination"
	LessBusyLinks           = "links left out as less busy" // links that a graph drops because of [PathsOptions.MaxLinks]
)
