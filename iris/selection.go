package iris

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/enum"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/internal/web"
)

// A Selection says which results tables to read. Make one with [ByTable],
// [ByMeasurement], [ByQuery] or [ByDay]; the zero Selection is refused.
type Selection struct {
	text   string
	filter string // SQL condition on the rows, if any
	err    error
	tables func(context.Context, *Client) ([]*table, error)
}

// String describes the selection in words.
func (s Selection) String() string { return s.text }

// Validate reports what is wrong with the selection, without asking Iris.
func (s Selection) Validate() error {
	if s.tables == nil {
		return errors.New("nothing is selected; make the selection with ByTable, ByMeasurement, ByQuery or ByDay")
	}
	return s.err
}

var resultsName = regexp.MustCompile(`__([0-9a-f_]{36})__(.+)$`)

// ByTable selects one table of Iris's database by its exact name. If the name holds no
// measurement's UUID, only a superuser can read the table, and its rows get the table's name
// as their measurement_id.
func ByTable(name string) Selection {
	s := Selection{text: "table " + sqltext.Name(name)}
	if name == "" {
		s.err = errors.New("the source table's name is empty")
	}
	s.tables = func(ctx context.Context, c *Client) ([]*table, error) {
		t := &table{name: name}
		if ids := resultsName.FindStringSubmatch(name); ids != nil {
			if id, err := uuid.Parse(strings.ReplaceAll(ids[1], "_", "-")); err == nil {
				t.measurement = id
			}
			t.agent.Name = strings.ReplaceAll(ids[2], "_", "-")
		}
		if t.measurement == uuid.Nil {
			return []*table{t}, nil
		}
		// Look up the agent, so that the rows get the same agent name and address as with any
		// other selection. If the API does not show the measurement, the agent's id in the
		// table's name serves as its name.
		agents, err := c.Agents(ctx, t.measurement)
		if i := slices.IndexFunc(agents, func(a Agent) bool { return a.Table == name }); i >= 0 {
			t.agent = agents[i]
		} else if err != nil && !errors.Is(err, ErrNotFound) && !web.HasStatus(err, http.StatusForbidden) {
			return nil, err
		}
		return []*table{t}, nil
	}
	return s
}

// ByMeasurement selects the table of each agent of a measurement, whatever the measurement's
// state.
func ByMeasurement(id uuid.UUID) Selection {
	return Selection{text: "measurement " + id.String(), tables: func(ctx context.Context, c *Client) ([]*table, error) {
		return c.tablesOf(ctx, Measurement{UUID: id})
	}}
}

// ByQuery selects every measurement that a query matches. The query must set both times in
// [Query.Between], so that a mistake does not fetch all of Iris.
func ByQuery(query Query) Selection {
	s := Selection{text: query.String(), err: query.Validate()}
	if from, to := query.Range(); from.IsZero() || to.IsZero() {
		s.err = errors.New("a range of measurements needs a beginning and an end")
	}
	s.tables = func(ctx context.Context, c *Client) ([]*table, error) {
		measurements, err := c.Measurements(ctx, query)
		if err != nil {
			return nil, err
		}
		if len(measurements) == 0 {
			return nil, fmt.Errorf("%s: %w among those that this account can see", query, ErrNotFound)
		}
		return c.tablesOf(ctx, measurements...)
	}
	return s
}

// A Kind is one of the series that Iris measures every day.
type Kind uint8

// The kinds. A measurement is of a kind if one of its tags contains the kind's name, "zeph" or
// "ipv6".
const (
	Zeph Kind = iota // IPv4, several times a day
	IPv6             // the IPv6 hit list
)

var kindNames = enum.Names[Kind]{"zeph", "ipv6"}

// String is the kind's name in lower case.
func (k Kind) String() string { return kindNames.String(k) }

// MarshalText implements [encoding.TextMarshaler].
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads a kind's name.
func (k *Kind) UnmarshalText(text []byte) error { return kindNames.Parse(k, text) }

// A Day names one of the daily measurements.
type Day struct {
	Date       time.Time // its year, month and day name a day in UTC; the rest is ignored
	Kind       Kind      // default Zeph
	Index      int       // among that day's measurements of the kind and state, by creation time, from 0
	State      State     // default Finished
	AllSources bool      // also keep rows whose source address is not of the kind's IP version
}

// ByDay selects one daily measurement. An index out of range is [ErrNotFound].
func ByDay(day Day) Selection {
	midnight := time.Date(day.Date.Year(), day.Date.Month(), day.Date.Day(), 0, 0, 0, 0, time.UTC)
	s := Selection{
		text: fmt.Sprintf("%s measurement %d of %s in state %s", day.Kind, day.Index, midnight.Format(time.DateOnly), day.State),
		err:  errors.Join(kindNames.Check(day.Kind), Query{}.InState(day.State).Validate()),
	}
	if day.Date.IsZero() || day.Index < 0 {
		s.err = errors.New("a daily measurement needs a date and an index of 0 or more")
	}
	if !day.AllSources {
		s.filter = fromIPv4
		if day.Kind == IPv6 {
			s.filter = "NOT (" + s.filter + ")"
		}
		s.text += fmt.Sprintf(", only %s sources", map[Kind]string{Zeph: "IPv4", IPv6: "IPv6"}[day.Kind])
	}
	s.tables = func(ctx context.Context, c *Client) ([]*table, error) {
		query := Query{}.Between(midnight, midnight.Add(24*time.Hour-time.Nanosecond)).InState(day.State)
		measurements, err := c.Measurements(ctx, query.Tagged(regexp.MustCompile(day.Kind.String())))
		if err != nil {
			return nil, err
		}
		if day.Index >= len(measurements) {
			return nil, fmt.Errorf("%s measurement %d of %s: %w; this account sees %d in state %s that day, and the index starts at 0",
				day.Kind, day.Index, midnight.Format(time.DateOnly), ErrNotFound, len(measurements), day.State)
		}
		return c.tablesOf(ctx, measurements[day.Index])
	}
	return s
}

// tablesOf returns the table of every agent of the measurements. It sorts each measurement's
// agents, because Iris lists them in no fixed order and a plan must be the same in every run.
func (c *Client) tablesOf(ctx context.Context, measurements ...Measurement) ([]*table, error) {
	const lookups = 4 // concurrent requests
	one := mpat.From(mpat.Items(measurements...)).Rebatch(1, 0)
	return mpat.Collect(ctx, mpat.Transform(one, func(ctx context.Context, m []Measurement) (tables []*table, err error) {
		agents, err := c.Agents(ctx, m[0].UUID)
		slices.SortFunc(agents, func(a, b Agent) int { return strings.Compare(a.ID, b.ID) })
		for _, agent := range slices.Compact(agents) {
			tables = append(tables, &table{name: agent.Table, measurement: m[0].UUID, agent: agent, listed: true})
		}
		return tables, err
	}, mpat.Workers(lookups)))
}
