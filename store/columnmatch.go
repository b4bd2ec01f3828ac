package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A columnMatch maps the columns of a query's result to those of a layout.
type columnMatch struct {
	columns []string // of the layout, in the order of the result
	casts   []string // for each column, the type that its values must be checked to fit, or ""
}

func matchColumns(layout schema.Table, result []schema.Column) (*columnMatch, error) {
	m, inserted := &columnMatch{}, layout.Inserted()
	named := !slices.ContainsFunc(result, func(c schema.Column) bool { return !slices.Contains(inserted, c.Name) })
	for i, have := range result {
		name := have.Name
		switch {
		case named:
		case i >= len(inserted):
			return nil, fmt.Errorf("the query has %d columns, and the layout %s only %d", len(result), layout.Name, len(inserted))
		case name != inserted[i] && slices.Contains(inserted, name):
			return nil, fmt.Errorf("the query has %s in the place of %s; name every column as the layout %s does", name, inserted[i], layout.Name)
		default:
			name = inserted[i]
		}
		want, _ := layout.Column(name)
		cast := ""
		switch {
		case sqltext.Precision(have.Type) > sqltext.Precision(want.Type) && strings.Contains(want.Type, "Date"):
			return nil, fmt.Errorf("the query's %s is a %s, whose fraction of a second the layout's %s cannot keep", name, have.Type, want.Type)
		case strings.Contains(have.Type, "DateTime") && strings.Contains(want.Type, "Date") && !strings.Contains(want.Type, "DateTime"):
			return nil, fmt.Errorf("the query's %s is a %s, whose time of day the layout's %s cannot keep; use toDate", name, have.Type, want.Type)
		case strings.Contains(want.Type, "Int") && !strings.Contains(want.Type, "Tuple") && !schema.Holds(want.Type, have.Type):
			cast = want.Type // a plain insert would silently wrap a number that is too large
		}
		m.columns, m.casts = append(m.columns, name), append(m.casts, cast)
	}
	for _, name := range columnsOf(layout, func(c schema.Column) bool { return c.Addable }) {
		if !slices.Contains(m.columns, name) {
			return nil, fmt.Errorf("the query has no column for %s of the layout %s", name, layout.Name)
		}
	}
	return m, nil
}

func (m *columnMatch) selectFrom(query string) string {
	if cmp.Or(m.casts...) == "" {
		return "SELECT * FROM (\n" + query + "\n)"
	}
	// The columns are addressed by position, through a tuple, because some may have no usable name.
	values := make([]string, len(m.casts))
	for i, kind := range m.casts {
		if values[i] = fmt.Sprint("_row.", i+1); kind != "" {
			values[i] = fmt.Sprintf("accurateCast(%s, %s)", values[i], sqltext.String(kind))
		}
	}
	return "SELECT " + strings.Join(values, ", ") + " FROM (SELECT tuple(*) AS _row FROM (\n" + query + "\n))"
}
