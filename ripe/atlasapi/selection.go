package atlasapi

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A Selection says which results are wanted. Only Measurements is required.
type Selection struct {
	Measurements []int // each is fetched once, in ascending order
	// From and To bound the times at which the traceroutes began. Both are included.
	// The defaults are the measurement's start, and its stop or the present.
	From, To time.Time
	Probes   []int // default all
}

// ParseIDs reads the numbers of measurements or probes, separated by commas,
// semicolons or spaces. A number may follow a "#", as on Atlas's pages.
func ParseIDs(list string) ([]int, error) {
	var ids []int
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }) {
		id, err := strconv.Atoi(strings.TrimPrefix(word, "#"))
		if err != nil || id <= 0 {
			return nil, fmt.Errorf("%.40q is not an id; want positive numbers, such as 5001,5004", word)
		}
		ids = append(ids, id)
	}
	if ids == nil {
		return nil, errors.New("the list of ids is empty")
	}
	return ids, nil
}

// Validate reports what is wrong with the selection, without asking Atlas.
func (s Selection) Validate() error {
	switch {
	case len(s.Measurements) == 0:
		return errors.New("no measurement is selected")
	case slices.Min(slices.Concat(s.Measurements, s.Probes)) <= 0:
		return errors.New("the ids of measurements and probes must be positive")
	case !s.To.IsZero() && s.To.Before(s.From):
		return errors.New("the range of times ends before it starts")
	}
	return nil
}

// String describes the selection, as a table's history does.
func (s Selection) String() string {
	text := "measurements " + joinIDs(s.Measurements)
	if !s.From.IsZero() {
		text += " from " + s.From.UTC().Format(time.RFC3339)
	}
	if !s.To.IsZero() {
		text += " to " + s.To.UTC().Format(time.RFC3339)
	}
	if len(s.Probes) > 0 {
		text += ", probes " + joinIDs(s.Probes)
	}
	return text
}

func sortedSet(ids []int) []int { return slices.Compact(slices.Sorted(slices.Values(ids))) }

func joinIDs(ids []int) string {
	words := make([]string, len(ids))
	for i, id := range ids {
		words[i] = strconv.Itoa(id)
	}
	return strings.Join(words, ",")
}
