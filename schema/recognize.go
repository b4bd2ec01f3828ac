package schema

import "slices"

// Recognize returns the layout of mpat's that a table has. Tables of mp and of earlier
// releases count too, as do those with more columns. It reports false for any other table.
func Recognize(table Table) (Table, bool) {
	// A layout comes before any whose columns it includes.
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
