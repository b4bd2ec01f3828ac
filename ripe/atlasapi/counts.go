package atlasapi

// The keys of [mpat.Stats.Counts] for Atlas. A [Client] also counts [mpat.RetriedRequests], and
// the records that package atlas skips.
const (
	HalvedRequests  = "requests cut in half"
	BlankAnswers    = "blank answers taken as having no results"
	RepeatedResults = "results that Atlas sent twice"
)
