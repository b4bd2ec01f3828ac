package rib

// The keys of [mpat.Stats.Counts] for what [Files] skips.
const (
	PrefixesWithoutOrigin = "prefixes without an origin"
	MappedDefaultRoutes   = "routes to ::ffff:0:0/96 left out"
	MissingPrefixes       = "prefixes that a file's header counts but its lines lack"
	HeadingLines          = "lines of headings above a table"
	OtherMRTRecords       = "MRT records that are not unicast routes"
	MalformedMRTEntries   = "MRT entries with malformed attributes"
	MRTEntriesWithoutPath = "MRT entries without an AS path"
)
