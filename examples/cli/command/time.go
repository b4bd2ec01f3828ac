package command

import (
	"errors"
	"time"

	"github.com/mpat-go/mpat/internal/timetext"
)

// TimeFlag adds a flag for a time after 1970. It accepts 2026-06-01T08:00:00Z, in which the zone, the
// seconds or the whole time of day may be left out. It also accepts 20260601, 20260601-0800, and Unix
// seconds or milliseconds. A time without a zone is in UTC. A number such as 2026060108 is refused,
// because it reads both as a date with an hour and as Unix seconds in the future.
func (p *Program) TimeFlag(value *time.Time, name, usage string) {
	p.Func(name, usage, func(text string) (err error) {
		if *value, err = timetext.Parse(text); err == nil && value.Unix() <= 0 {
			return errors.New("want a time after 1970, such as 2026-06-01T08:00:00Z")
		}
		return err
	})
}

// RangeFlags adds --from and --to, which accept the same formats as [Program.TimeFlag]. The
// range includes both ends, so --to with only a date means the last nanosecond of that day. A
// flag that is not given leaves its variable unchanged. A range that ends before it starts is a
// usage error. The argument what starts the help text, and names the things in the range, such
// as "measurements created".
func (p *Program) RangeFlags(from, to *time.Time, what string) {
	set := func(value *time.Time, parse func(string) (time.Time, error)) func(string) error {
		return func(text string) (err error) {
			if *value, err = parse(text); err == nil && !to.IsZero() && to.Before(*from) {
				return errors.New("--to is before --from")
			}
			return err
		}
	}
	p.Func("from", what+" from this `time` on, such as 2026-06-01 or 2026-06-01T08:00:00Z", set(from, timetext.Parse))
	p.Func("to", "and up to this `time`, which is included; a date alone covers its whole day", set(to, timetext.ParseEnd))
}
