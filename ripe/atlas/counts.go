package atlas

import "fmt"

// The keys of [mpat.Stats.Counts] for files and records that hold no traceroute. See also
// [SkippedResults].
const (
	EmptyFiles         = "files without results"
	StreamNotices      = "skipped notices of the streaming API"
	FirstFormatResults = "skipped results in Atlas's first format"
)

// SkippedResults returns the key of [mpat.Stats.Counts] for the results of another type of
// measurement, such as "ping".
func SkippedResults(kind string) string { return fmt.Sprintf("skipped %.20s results", kind) }
