package archive

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/enum"
)

const day = 24 * time.Hour

// A Kind is one of Ark's sets of traceroutes.
type Kind uint8

// The kinds.
const (
	Team   Kind = iota // IPv4 team probing: every routed /24, shared among the monitors
	Prefix             // IPv4 prefix probing: every announced prefix, from each monitor
	IPv6               // IPv6 probing
)

var kindNames = enum.Names[Kind]{"team", "prefix", "ipv6"}

func (k Kind) String() string { return kindNames.String(k) }

// MarshalText returns the kind's name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), kindNames.Check(k) }

// UnmarshalText reads team, prefix or ipv6.
func (k *Kind) UnmarshalText(text []byte) error { return kindNames.Parse(k, text) }

// A Selection says which traces are wanted. From and To are required.
type Selection struct {
	// From and To are both included. Files are chosen by the UTC day in their names, so
	// for [Client.List] and [Client.Fetch] the time of day does not matter.
	From, To time.Time
	Kind     Kind     // default Team
	Monitors []string // such as "ams-nl", in any letter case; default all
	// Prefixes adds, for each day that has traces, the pfx2as file of their address
	// family that is nearest to its noon.
	Prefixes bool
}

var monitorPattern = regexp.MustCompile(`^[\w-]+$`)

// Validate says what is wrong with a selection. The client's methods call it.
func (s Selection) Validate() error {
	switch {
	case s.From.IsZero() || s.To.IsZero():
		return errors.New("the range needs both a start and an end")
	case s.To.Before(s.From):
		return errors.New("the range ends before it starts")
	}
	for _, monitor := range s.Monitors {
		if !monitorPattern.MatchString(monitor) {
			return fmt.Errorf("%q is not a monitor's name, such as ams-nl", monitor)
		}
	}
	return kindNames.Check(s.Kind)
}

func (s Selection) hasMonitor(name string) bool {
	return len(s.Monitors) == 0 || slices.ContainsFunc(s.Monitors, func(m string) bool { return strings.EqualFold(m, name) })
}

// A span is a range of UTC days, each given by its midnight. It includes both ends.
type span struct{ first, last time.Time }

func (s Selection) days() span { return span{s.From.UTC().Truncate(day), s.To.UTC().Truncate(day)} }

func (s span) widened(before, after int) span {
	return span{s.first.AddDate(0, 0, -before), s.last.AddDate(0, 0, after)}
}

func (s span) has(day time.Time) bool { return !day.Before(s.first) && !day.After(s.last) }

func (s span) overlaps(other span) bool {
	return !other.last.Before(s.first) && !other.first.After(s.last)
}

func (s span) String() string {
	if s.first.Equal(s.last) {
		return s.first.Format(time.DateOnly)
	}
	return s.first.Format(time.DateOnly) + " to " + s.last.Format(time.DateOnly)
}

// pastDays yields the span's days up to today.
func (s span) pastDays(yield func(time.Time) bool) {
	for d := s.first; !d.After(s.last) && d.Before(time.Now()) && yield(d); {
		d = d.Add(day)
	}
}
