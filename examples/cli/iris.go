package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat/iris"
)

// SelectionFlags adds the flags for the four ways to select Iris results. The user must choose exactly
// one way. Without --to, a range ends at the present. Call the returned function after the flags are parsed.
func (p *Program) SelectionFlags() func() (iris.Selection, error) {
	var id uuid.UUID
	var day iris.Day
	table := p.String("table", "", "`name` of one table of results in Iris")
	p.Func("measurement", "`UUID` of one measurement", func(text string) error { return id.UnmarshalText([]byte(text)) })
	parseQuery := p.QueryFlags(iris.Finished)
	p.TimeFlag(&day.Date, "date", "UTC `day` of a daily measurement, such as 2026-06-01")
	p.Func("kind", "with --date, the measurement's `kind`: zeph or ipv6", func(text string) error { return day.Kind.UnmarshalText([]byte(text)) })
	p.IntVar(&day.Index, "index", 0, "with --date, which of that day's measurements to take, counted from 0 in order of creation")
	filterSource := p.Bool("filter-source", true, "with --date, keep only rows whose source address is IPv4 (zeph) or IPv6 (ipv6)")

	return func() (iris.Selection, error) {
		query, err := parseQuery()
		if err == nil {
			day.AllSources, err = !*filterSource, p.GetText("state", &day.State)
		}
		if err != nil {
			return iris.Selection{}, err
		}
		if !p.Changed("to") {
			// A rerun has a later end. It still resumes and appends, since those go by Iris's tables and not by the range.
			from, _ := query.Range()
			query = query.Between(from, time.Now().Truncate(time.Second))
		}
		return p.chooseMode([]selectionMode{
			{iris.ByTable(*table), []string{"table"}, nil},
			{iris.ByMeasurement(id), []string{"measurement"}, nil},
			{iris.ByQuery(query), []string{"from"}, []string{"to", "state", "tag"}},
			{iris.ByDay(day), []string{"date", "kind", "index"}, []string{"state"}},
		})
	}
}

type selectionMode struct {
	selection          iris.Selection
	required, optional []string
}

// chooseMode returns the selection of the one mode whose flags were given. It refuses a flag that this
// mode would ignore, since ignoring it would select more than the user asked for.
func (p *Program) chooseMode(modes []selectionMode) (iris.Selection, error) {
	modes = slices.DeleteFunc(modes, func(m selectionMode) bool { return !slices.ContainsFunc(m.required, p.Changed) })
	if len(modes) != 1 {
		return iris.Selection{}, Usagef("give exactly one of: --table; --measurement; --from, with or without --to; --date, --kind and --index")
	}
	mode := modes[0]
	for _, name := range mode.required {
		if !p.Changed(name) {
			return iris.Selection{}, Usagef("--%s is missing: --%s go together", name, strings.Join(mode.required, ", --"))
		}
	}
	for _, name := range []string{"to", "state", "tag"} {
		if p.Changed(name) && !slices.Contains(mode.optional, name) {
			return iris.Selection{}, Usagef("--%s does not go with --%s", name, mode.required[0])
		}
	}
	if err := mode.selection.Validate(); err != nil {
		return iris.Selection{}, Usagef("%w", err)
	}
	return mode.selection, nil
}
