package irisapi

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat/internal/web"
)

const pageSize = 200 // the most that Iris allows

// A Query selects measurements. The zero Query matches every finished measurement, and each
// method returns a changed copy:
//
//	irisapi.Query{}.Between(from, to).Tagged(regexp.MustCompile("zeph")).InState(irisapi.AnyState)
type Query struct {
	from, to time.Time
	state    State
	tag      *regexp.Regexp
}

// Between keeps the measurements created from one time to another, both included.
// A zero time leaves that end open.
func (q Query) Between(from, to time.Time) Query {
	q.from, q.to = from, to
	return q
}

// Range returns the times given to [Query.Between].
func (q Query) Range() (from, to time.Time) { return q.from, q.to }

// InState keeps the measurements in the given state. The default is [Finished].
func (q Query) InState(state State) Query {
	q.state = state
	return q
}

// Tagged keeps the measurements with a tag that the pattern matches somewhere.
// A nil pattern keeps all.
func (q Query) Tagged(pattern *regexp.Regexp) Query {
	q.tag = pattern
	return q
}

// Validate reports what is wrong with the query, without asking Iris.
func (q Query) Validate() error {
	if !q.to.IsZero() && q.to.Before(q.from) {
		return fmt.Errorf("the range ends at %s, before it begins at %s", timeText(q.to), timeText(q.from))
	}
	return stateNames.Check(q.state)
}

// String describes the query in words.
func (q Query) String() string {
	text := "measurements in state " + q.state.String()
	if !q.from.IsZero() {
		text += ", created from " + timeText(q.from)
	}
	if !q.to.IsZero() {
		text += ", up to " + timeText(q.to)
	}
	if q.tag != nil {
		text += fmt.Sprintf(", with a tag that matches %q", q.tag)
	}
	return text
}

func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

func (q Query) matches(m Measurement) bool {
	return (q.state == AnyState || m.State == q.state) &&
		!m.Created.Before(q.from) && (q.to.IsZero() || !m.Created.After(q.to)) &&
		(q.tag == nil || slices.ContainsFunc(m.Tags, q.tag.MatchString))
}

// Measurements lists the measurements that match a query, oldest first. A superuser sees all
// measurements; any other account sees its own and the public ones.
func (c *Client) Measurements(ctx context.Context, query Query) ([]Measurement, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	found := map[uuid.UUID]Measurement{}
	if err := c.listVisible(ctx, query.from, found); err != nil {
		return nil, fmt.Errorf("listing measurements: %w", err)
	}
	maps.DeleteFunc(found, func(_ uuid.UUID, m Measurement) bool { return !query.matches(m) })
	return slices.SortedFunc(maps.Values(found), func(a, b Measurement) int {
		return cmp.Or(a.Created.Compare(b.Created), bytes.Compare(a.UUID[:], b.UUID[:]))
	}), nil
}

func (c *Client) listVisible(ctx context.Context, since time.Time, found map[uuid.UUID]Measurement) error {
	if !c.notSuperuser.Load() {
		err := c.list(ctx, "measurements/", url.Values{"only_mine": {"false"}}, since, found)
		if !web.HasStatus(err, http.StatusForbidden) {
			return err
		}
		c.notSuperuser.Store(true)
	}
	// Iris answers 403 if the account may not probe, and so has no measurements of its own.
	if err := c.list(ctx, "measurements/", url.Values{}, since, found); err != nil && !web.HasStatus(err, http.StatusForbidden) {
		return err
	}
	err := c.list(ctx, "measurements/public", url.Values{}, since, found)
	if web.HasStatus(err, http.StatusForbidden) {
		return fmt.Errorf("%w (is the account verified?)", err)
	}
	return err
}

// list adds the measurements of a listing to found. Listings are newest first, so it stops
// after the page that reaches back before since.
//
// It does not use Iris's own filters. The tag filter matches only whole tags, and the state
// filter matches a measurement if any one of its agents is in that state.
func (c *Client) list(ctx context.Context, path string, parameters url.Values, since time.Time, found map[uuid.UUID]Measurement) error {
	parameters.Set("limit", strconv.Itoa(pageSize))
	for offset := 0; ; {
		var page struct {
			Next    string              `json:"next"`
			Results []measurementRecord `json:"results"`
		}
		parameters.Set("offset", strconv.Itoa(offset))
		if err := c.get(ctx, path, parameters, &page); err != nil {
			return err
		}
		for _, record := range page.Results {
			found[record.UUID] = record.measurement()
		}
		n := len(page.Results)
		if page.Next == "" || n == 0 || page.Results[n-1].Created.value.Before(since) {
			return nil
		}
		// Let the pages overlap. Otherwise an entry could be missed when a deletion, or a tie
		// in the order, moves it to a page that was already read.
		offset += n - n/10
	}
}
