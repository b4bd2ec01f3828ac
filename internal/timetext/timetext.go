// Package timetext reads times as people type them on a command line.
package timetext

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const dateLayout = "2006-1-2"

// unixTime matches Unix seconds or milliseconds. It does not match eight digits, since 20260601
// is more likely a date than a time in 1970.
var unixTime = regexp.MustCompile(`^(?:(\d{9,10})|(\d{10})\d{3})$`)

// Parse reads a date with an optional time of day and zone, such as 2026-06-01 or
// 2026-06-01T08:00:00+02:00, or Unix seconds of 9 or 10 digits, or milliseconds of
// 13, which are rounded down to seconds. A space may stand for the T, and leading
// zeros may be missing. Text without a zone is in UTC, and so is the result.
func Parse(text string) (time.Time, error) {
	plain := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	if match := unixTime.FindStringSubmatch(plain); match != nil {
		seconds, err := strconv.ParseInt(match[1]+match[2], 10, 64)
		return time.Unix(seconds, 0).UTC(), err
	}
	for _, clock := range []string{"", "T15:4", "T15:4:5", "T15:4Z07:00", "T15:4:5Z07:00"} {
		if t, err := time.Parse(dateLayout+clock, plain); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time: write 2026-06-01, 2026-06-01T08:00:00Z, or Unix seconds or milliseconds", text)
}

// ParseEnd is [Parse] for the inclusive end of a range: a date alone means
// the last instant of that day.
func ParseEnd(text string) (time.Time, error) {
	if day, err := time.Parse(dateLayout, strings.TrimSpace(text)); err == nil {
		return day.AddDate(0, 0, 1).Add(-time.Nanosecond), nil
	}
	return Parse(text)
}
