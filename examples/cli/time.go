package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// TimeFlag adds a flag for a time as people type it: 2026-06-01T08:00:00Z, with
// or without the zone, the seconds or the whole time of day, or Unix seconds.
// Without a zone it is in UTC.
func (p *Program) TimeFlag(value *time.Time, name, usage string) {
	p.Func(name, usage, func(text string) (err error) {
		text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
		if seconds, err := strconv.ParseUint(text, 10, 32); err == nil && len(text) >= 9 { // not 20260601
			*value = time.Unix(int64(seconds), 0).UTC()
			return nil
		}
		for _, layout := range []string{"", "T15:04", "T15:04:05", "T15:04Z07:00", "T15:04:05Z07:00"} {
			if *value, err = time.Parse("2006-1-2"+layout, text); err == nil && value.Unix() > 0 {
				return nil
			}
		}
		return errors.New("want a time after 1970, such as 2026-06-01T08:00:00Z")
	})
}
