package retina

// The keys of [mpat.Stats.Counts] for Retina. A [Client] also counts [mpat.MalformedLines].
const (
	Gaps              = "gaps in the sequence" // the server dropped FIEs, or their lines were malformed
	FIEsMissingInGaps = "FIEs missing in gaps"
	StepsBack         = "steps back in the sequence" // the FIEs are kept, and their numbers continue from the previous FIE
	Reconnects        = "reconnects"                 // each loses an unknown number of FIEs
	CutLines          = "cut lines"                  // half a line at the end of a connection
	NegativeRTTs      = "negative round-trip times stored as 0"
)
