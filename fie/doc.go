// Package fie derives forwarding info elements from traceroute replies:
//
//	stats, err := fie.Compute(ctx, db, "results", store.Destination{Table: "fies"}, fie.Options{})
//
// An [FIE] says that a router (near) forwarded a packet for a destination to a
// next hop (far).
//
// # Analyses
//
// [Links], [RouteScores], [ForwardingTable], [Diff] and [RouteChanges] are questions
// to ask of any FIE table, or of a [Selection] of its measurements and times. [Paths]
// draws the paths towards one prefix.
//
//	stats, err := fie.Links("fies", nil, fie.AnalysisOptions{}).Run(ctx, db, store.Destination{Table: "links"})
//
// [NewAnalysis] makes an analysis of your own from a query and a layout. It takes the same
// filter and selection, and is written, resumed and printed as the others are.
//
// # AS paths
//
// [ASPaths] infers the AS path of each trace or flow from its replies, [ASLinks] sums the
// paths up into links between ASes, and [ASLevel] draws those towards one prefix.
//
//	stats, err := fie.ASPaths(ctx, db, "results", store.Destination{Table: "paths"}, fie.ASPathOptions{Prefixes: "routes", Exchanges: "exchanges"})
//
// # Terms
//
// A flow is the probes of one agent in one measurement with one protocol, source,
// destination and pair of ports.
// A hop is a flow's replies at one TTL: their distinct addresses, their earliest
// capture time and their least round-trip time. Every hop is a near side, and the
// hop at the next TTL, which may be absent, is its far side. A pair that both the
// [Cardinality] and the [Nullity] allow gives one FIE for each combination of a
// near and a far address.
package fie
