package ripestat

// The keys of [mpat.Stats.Counts] for RIPEstat. A [Client] also counts [mpat.RetriedRequests].
const (
	ASesWithoutPrefixes  = "ASes without prefixes"
	DefaultRoutesLeftOut = "default routes left out"
	UnlistedPrefixes     = "prefixes that RIPEstat counted but did not list"
)
