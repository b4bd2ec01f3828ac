// Package timetext reads times and durations as people type them on a command line.
package timetext

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	dateLayout    = "2006-1-2"
	compactLayout = "20060102"
)

// unixTime matches Unix seconds or milliseconds. It does not match eight digits, since 20260601
// is more likely a date than a time in 1970.
var unixTime = regexp.MustCompile(`^(?:(\d{9,10})|(\d{10})\d{3})$`)

// Parse reads a time in one of these forms:
//
//   - A date with an optional time of day and zone, such as 2026-06-01 or 2026-06-01T08:00:00+02:00.
//     A space may stand for the T, and leading zeros may be missing. The zone is Z, UTC, +02:00,
//     +0200 or +02, and may follow a space.
//   - 20260601, 20260601-0800 or 20260601.0800, as in the names of BGP files.
//   - Unix seconds of 9 or 10 digits, or milliseconds of 13, which are rounded down to seconds.
//     Seconds in the future are refused if they also read as YYYYMMDDHH, as 2026060108 does.
//
// Text without a zone is in UTC, and so is the result.
func Parse(text string) (time.Time, error) {
	plain := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	if match := unixTime.FindStringSubmatch(plain); match != nil {
		seconds, err := strconv.ParseInt(match[1]+match[2], 10, 64)
		t := time.Unix(seconds, 0).UTC()
		if hour, ok := parseCompact(plain, "15"); ok && len(plain) == 10 && t.After(time.Now()) {
			return time.Time{}, fmt.Errorf("%q is ambiguous: write %s if it is a date and an hour, or %s if it is Unix seconds",
				text, hour.Format(time.RFC3339), t.Format(time.RFC3339))
		}
		return t, err
	}
	if day, ok := parseDate(plain); ok {
		return day, nil
	}
	for _, clock := range []string{"-1504", ".1504"} {
		if t, ok := parseCompact(plain, clock); ok {
			return t, nil
		}
	}
	for _, clock := range []string{"T15:4", "T15:4:5"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", "UTC", " Z07:00", " Z0700", " Z07", " UTC"} {
			if t, err := time.Parse(dateLayout+clock+zone, plain); err == nil {
				return t.UTC(), nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time: write 2026-06-01, 2026-06-01T08:00:00Z, or Unix seconds or milliseconds", text)
}

// ParseEnd is [Parse] for the inclusive end of a range: a date alone means
// the last instant of that day.
func ParseEnd(text string) (time.Time, error) {
	if day, ok := parseDate(strings.TrimSpace(text)); ok {
		return day.AddDate(0, 0, 1).Add(-time.Nanosecond), nil
	}
	return Parse(text)
}

// parseDate reads a date that has no time of day.
func parseDate(text string) (time.Time, bool) {
	if day, err := time.Parse(dateLayout, text); err == nil {
		return day, true
	}
	return parseCompact(text, "")
}

// parseCompact reads YYYYMMDD followed by a time of day in the layout clock. The year must be from
// 1970 to 2099, so that Unix seconds such as 1801010100 do not pass for a date in 1801.
func parseCompact(text, clock string) (time.Time, bool) {
	t, err := time.Parse(compactLayout+clock, text)
	return t, err == nil && t.Year() >= 1970 && t.Year() <= 2099
}

var leadingDays = regexp.MustCompile(`^([-+]?)([\d.]+)d`)

// ParseDuration is like [time.ParseDuration], but the text may start with a number of days, as in
// 1d or 1d12h. A day is 24 hours.
func ParseDuration(text string) (time.Duration, error) {
	// Repeating the number as hours leaves fractions and overflow to package time.
	return time.ParseDuration(leadingDays.ReplaceAllString(text, "${1}"+strings.Repeat("${2}h", 24)))
}
