package schema

import (
	"fmt"
	"slices"
	"strings"
)

// A MismatchError lists every way in which a table differs from a layout.
type MismatchError struct {
	Table, Layout string
	Missing       []Column   // columns that only the layout has
	Extra         []Column   // columns that only the table has
	Mismatched    []Mismatch // in both, but defined differently
	Other         []string   // differences in engine, keys, TTL or column order
	Widen         []string   // ALTER statements after which the table can hold the layout; nil if there are none

	wrongKind string // if set, the whole message: the table holds another kind of data altogether
}

// A Mismatch is a column that the layout (Want) and the table (Have) define differently.
type Mismatch struct{ Want, Have Column }

// Error returns one line for each difference and each statement. If the table holds another kind of data altogether,
// such as replies instead of FIEs, it returns a single line that says what to do.
func (e *MismatchError) Error() string {
	if e.wrongKind != "" {
		return e.wrongKind
	}
	var b strings.Builder
	fmt.Fprintf(&b, "table %s does not match the layout %s:", Quote(e.Table), e.Layout)
	for _, c := range e.Missing {
		fmt.Fprintf(&b, "\n  missing column %s %s", c.Name, c.Type)
	}
	for _, c := range e.Extra {
		fmt.Fprintf(&b, "\n  extra column %s %s", c.Name, c.Type)
	}
	for _, m := range e.Mismatched {
		fmt.Fprintf(&b, "\n  column %s is %s, not %s", m.Want.Name, m.Have.definition(), m.Want.definition())
	}
	for _, other := range e.Other {
		b.WriteString("\n  " + other)
	}
	if len(e.Widen) > 0 {
		b.WriteString("\nThese statements widen it:\n  " + strings.Join(e.Widen, ";\n  ") + ";")
	}
	return b.String()
}

func compare(layout, table Table, agree func(want, have Column) bool) *MismatchError {
	e := &MismatchError{Table: table.Name, Layout: layout.Name}
	for _, want := range layout.Columns {
		if have, ok := table.Column(want.Name); !ok {
			e.Missing = append(e.Missing, want)
		} else if !agree(want, have) {
			e.Mismatched = append(e.Mismatched, Mismatch{Want: want, Have: have})
		}
	}
	for _, have := range table.Columns {
		if _, ok := layout.Column(have.Name); !ok {
			e.Extra = append(e.Extra, have)
		}
	}
	return e
}

// CheckSubset returns a [*MismatchError] unless the table can hold every value of the layout. The table must have each
// of the layout's columns, in a type that is at least as wide; only addable columns may be missing. Extra columns are
// allowed, but an error lists them too.
func CheckSubset(layout, table Table) error {
	e := compare(layout, table, func(want, have Column) bool {
		if want.computed() {
			return Holds(have.Type, want.Type) && (sameExpression(want, have) || want.Optional && (have.computed() || have.Default != ""))
		}
		return Holds(have.Type, want.Type) && !have.computed()
	})
	e.Missing = slices.DeleteFunc(e.Missing, func(c Column) bool { return c.Addable })
	if len(e.Missing)+len(e.Mismatched) == 0 {
		return nil
	}
	if unrelated := len(e.Missing) > len(layout.Columns)/2 && len(e.Extra) > len(table.Columns)/2; !unrelated {
		e.Widen = widen(layout, table, e)
	}
	e.wrongKind = wrongDestination(layout, table, e.Missing)
	return e
}

// CheckReadable returns a [*MismatchError] unless rows of the layout can be read from the table. The table must have
// each inserted column that is neither optional nor addable. A column's type may be narrower than the layout's, or
// wider unless it is Nullable or a float.
func CheckReadable(layout, table Table) error {
	e := unreadable(layout, table)
	if e == nil {
		return nil
	}
	e.wrongKind = wrongInput(layout, table, e.Missing)
	return e
}

func unreadable(layout, table Table) *MismatchError {
	e := compare(layout, table, func(want, have Column) bool {
		return want.computed() || Holds(want.Type, have.Type) ||
			Holds(have.Type, want.Type) && !strings.Contains(have.Type, "Nullable") && !strings.Contains(have.Type, "Float")
	})
	e.Missing = slices.DeleteFunc(e.Missing, func(c Column) bool { return c.Optional || c.Addable || c.computed() })
	if len(e.Missing)+len(e.Mismatched) == 0 {
		return nil
	}
	return e
}

// CheckEquivalent returns a [*MismatchError] unless the table and the layout have the same columns in the same order,
// and the same engine, keys and TTL. The tables' names, the codecs and the spacing of expressions may differ.
func CheckEquivalent(layout, table Table) error {
	layout, table = layout.asCreated(), table.asCreated()
	e := compare(layout, table, func(want, have Column) bool {
		return canonical(want.Type) == canonical(have.Type) && sameExpression(want, have)
	})
	sameName := func(a, b Column) bool { return a.Name == b.Name }
	if len(e.Missing)+len(e.Extra) == 0 && !slices.EqualFunc(layout.Columns, table.Columns, sameName) {
		e.Other = append(e.Other, "the columns are in another order")
	}
	if layout.Engine != table.Engine {
		e.Other = append(e.Other, fmt.Sprintf("the engine is %s, not %s", table.Engine, layout.Engine))
	}
	if !slices.EqualFunc(layout.OrderBy, table.OrderBy, func(a, b string) bool { return canonical(a) == canonical(b) }) {
		e.Other = append(e.Other, fmt.Sprintf("the sorting key is (%s), not (%s)", strings.Join(table.OrderBy, ", "), strings.Join(layout.OrderBy, ", ")))
	}
	if canonical(layout.PartitionBy) != canonical(table.PartitionBy) {
		e.Other = append(e.Other, fmt.Sprintf("the partition key is %q, not %q", table.PartitionBy, layout.PartitionBy))
	}
	if canonical(layout.TTL) != canonical(table.TTL) {
		e.Other = append(e.Other, fmt.Sprintf("the TTL is %q, not %q", table.TTL, layout.TTL))
	}
	if len(e.Missing)+len(e.Extra)+len(e.Mismatched)+len(e.Other) == 0 {
		return nil
	}
	return e
}

func sameExpression(a, b Column) bool {
	same := func(a, b string) bool { return a == b || canonical(a) == canonical(b) }
	return same(a.Default, b.Default) && same(a.Materialized, b.Materialized) && same(a.Alias, b.Alias)
}

// widen returns the ALTER statements that remove the differences in e. It returns nil if one of them would lose values
// or change the sorting key.
func widen(layout, table Table, e *MismatchError) []string {
	alter := "ALTER TABLE " + Quote(table.Name) + " "
	var statements []string
	for _, m := range e.Mismatched {
		if !Holds(m.Want.Type, m.Have.Type) || m.Want.computed() != m.Have.computed() || slices.Contains(table.OrderBy, m.Want.Name) {
			return nil
		}
		statements = append(statements, alter+"MODIFY COLUMN "+Quote(m.Want.Name)+" "+m.Want.definition())
		if m.Want.Materialized != "" {
			statements = append(statements, alter+"MATERIALIZE COLUMN "+Quote(m.Want.Name))
		}
	}
	place := "FIRST"
	for _, c := range layout.Columns {
		if slices.Contains(e.Missing, c) {
			statements = append(statements, alter+"ADD COLUMN "+c.String()+" "+place)
		}
		if _, ok := table.Column(c.Name); ok || !c.Addable {
			place = "AFTER " + Quote(c.Name)
		}
	}
	return statements
}
