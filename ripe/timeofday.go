package ripe

import (
	"time"

	"github.com/mpat-go/mpat/internal/enum"
	"github.com/mpat-go/mpat/ripe/ripestat"
)

// A TimeOfDay is one of a date's three snapshots.
type TimeOfDay uint8

// The times of day, in UTC.
const (
	Dawn  TimeOfDay = iota // 08:00
	Day                    // 16:00
	Night                  // 00:00 of the next day
)

var timeOfDayNames = enum.Names[TimeOfDay]{"dawn", "day", "night"}

// String is the name in lower case.
func (t TimeOfDay) String() string { return timeOfDayNames.String(t) }

// MarshalText implements [encoding.TextMarshaler].
func (t TimeOfDay) MarshalText() ([]byte, error) { return []byte(t.String()), timeOfDayNames.Check(t) }

// UnmarshalText reads a name.
func (t *TimeOfDay) UnmarshalText(text []byte) error { return timeOfDayNames.Parse(t, text) }

func (t TimeOfDay) on(date time.Time) time.Time {
	year, month, day := date.Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Add(time.Duration(t+1) * ripestat.SnapshotInterval)
}
