// Package fie derives forwarding info elements from traceroute replies:
//
//	stats, err := fie.Compute(ctx, db, "results", store.Destination{Table: "fies"}, fie.Options{})
//
// An [FIE] says that a router (near) forwarded a packet for a destination to a
// next hop (far).
//
// # Analyses
//
// [Links], [RouteScores], [ForwardingTable], [Diff] and [RouteChanges] each return an [Analysis],
// which reads a table of FIEs and writes its answer to another table. A [Selection] limits it to some
// measurements and times. [Paths] returns the graph of the paths towards one prefix.
//
//	stats, err := fie.Links("fies", nil, fie.AnalysisOptions{}).Run(ctx, db, store.Destination{Table: "links"})
//
// [NewAnalysis] makes an analysis of your own from a query and a layout. It takes the same filter and
// selection as the built-in analyses, and can be run, resumed and printed like them.
//
// # AS paths
//
// [ASPaths] infers the AS path of each trace or flow from its replies. [ASLinks] aggregates those
// paths into links between ASes, and [ASLevel] returns the graph of the ASes towards one prefix.
//
//	stats, err := fie.ASPaths(ctx, db, "results", store.Destination{Table: "paths"}, fie.ASPathOptions{Prefixes: "routes", Exchanges: "exchanges"})
//
// # Terms
//
// An agent is a machine that sends probes. A flow is the probes of one agent in one measurement that
// have the same protocol, source, destination and ports.
//
// A hop is a flow's replies at one TTL, reduced to their distinct addresses, their earliest capture
// time and their lowest round-trip time. Each hop is the near side of a pair. The far side is the hop
// at the next TTL, and is absent if nothing replied there. A pair that both the [Cardinality] and the
// [Nullity] allow gives one FIE for each combination of a near and a far address.
//
// A layout is the columns and sort order of a table; see package schema. A chunk is the rows of
// the input that one query processes. Progress is reported, and an interrupted run resumes,
// chunk by chunk.
package fie
