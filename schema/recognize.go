package schema

import "slices"

// Recognize returns which of mpat's layouts a table has, and reports false if it has none. It also recognises the
// tables of mp and of earlier releases, and tables with extra columns.
func Recognize(table Table) (Table, bool) {
	// The first match wins, so a layout must come before every layout whose columns are a subset of its own.
	layouts := []Table{
		Traces(), Results(), ResultsLite(), FIEs(), RIPEPrefixes(), Exchanges(), Locations(),
		LinksWithOrigins(), Links(), RouteScores(), RouteChanges(), Diff(), ForwardingTable(),
		ASPaths(), ASLinks(),
	}
	i := slices.IndexFunc(layouts, func(layout Table) bool { return unreadable(layout, table) == nil })
	if i < 0 {
		return Table{}, false
	}
	return layouts[i], true
}
