package schema

import (
	"fmt"
	"strings"
)

// A kind is what a table holds, in a user's words. Several layouts may hold one kind.
type kind struct {
	holds  string
	makers string // the programs that write such a table
	from   *kind  // the kind of table that those programs read, if they read one
}

var (
	replies = &kind{holds: "replies", makers: "load-traces or a fetch program"}
	fies    = &kind{holds: "FIEs", makers: "compute-fies", from: replies}
	asPaths = &kind{holds: "AS paths", makers: "as-paths", from: replies}
	links   = &kind{holds: "links", makers: "links", from: fies}
)

// kinds has the kind of each of mpat's layouts, by the layout's name.
var kinds = map[string]*kind{
	"traces": replies, "results": replies, "resultslite": replies,
	"fies": fies, "links": links, "links with origins": links, "AS paths": asPaths,
	"AS links":         {holds: "AS links", makers: "as-links", from: asPaths},
	"route scores":     {holds: "route scores", makers: "route-scores", from: fies},
	"route changes":    {holds: "route changes", makers: "route-changes", from: fies},
	"forwarding table": {holds: "next hops", makers: "fie.ForwardingTable"},
	"diff":             {holds: "differences between FIEs", makers: "diff-fies"},
	"ripeprefixes":     {holds: "prefixes", makers: "load-prefixes or fetch-ripe-prefixes"},
	"exchanges":        {holds: "exchanges", makers: "load-exchanges"},
	"locations":        {holds: "locations", makers: "load-locations"},
}

// wrongInput returns the error message for reading a layout from a table of another kind. It returns "" if the table is
// of the right kind; the error then lists the differences instead.
func wrongInput(layout, table Table, missing []Column) string {
	have, problem := otherKind(layout, table, missing)
	want := kinds[layout.Name]
	switch {
	case problem == "":
		return ""
	case have != nil && want.from == have:
		return fmt.Sprintf("%s; run \"%s %s NEW\" first, and use the table NEW", problem, want.makers, table.Name)
	case have != nil && (have.from == want || have.from != nil && have.from.from == want):
		return fmt.Sprintf("%s; use the table of %s that they came from, which \"tables\" lists", problem, want.holds)
	}
	return fmt.Sprintf("%s; use a table that %s wrote, which \"tables\" lists", problem, want.makers)
}

// wrongDestination is like wrongInput, for writing a layout to a table.
func wrongDestination(layout, table Table, missing []Column) string {
	if _, problem := otherKind(layout, table, missing); problem != "" {
		return problem + "; write to another table, or give up its rows with the policy replace"
	}
	return ""
}

// otherKind checks whether a table holds another kind of data than a layout does. It returns the table's kind, or nil
// if that is unknown, and a description of the problem. The description is empty if the table differs only in details,
// or if the layout is not one of mpat's.
func otherKind(layout, table Table, missing []Column) (have *kind, problem string) {
	want := kinds[layout.Name]
	if want == nil {
		return nil, ""
	}
	recognized, _ := Recognize(table)
	if have = kinds[recognized.Name]; have != nil && have != want {
		return have, fmt.Sprintf("table %s holds %s, not %s", Quote(table.Name), have.holds, want.holds)
	}
	const shown = 3
	if have != nil || len(missing) <= max(shown, len(layout.Columns)/2) {
		return have, ""
	}
	var names []string
	for _, c := range missing[:shown] {
		names = append(names, c.Name)
	}
	return nil, fmt.Sprintf("table %s holds no %s, as it lacks %d columns, such as %s",
		Quote(table.Name), want.holds, len(missing), strings.Join(names, ", "))
}
