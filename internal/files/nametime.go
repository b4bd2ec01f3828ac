package files

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

var timePattern = regexp.MustCompile(`(?:^|\D)((?:19|20)\d\d)-?(\d\d)-?(\d\d)(?:[-._T]?(\d\d):?(\d\d)(?::?\d\d)?)?(?:\D|$)`)

// TimeInName returns the UTC date and time in a file's name, as in
// rib.20260601.1200.bz2, to the minute. It is zero for a name without a date.
func TimeInName(location string) time.Time {
	for _, match := range timePattern.FindAllStringSubmatch(filepath.Base(Name(location)), -1) {
		if t, err := time.Parse("200601021504", strings.Join(match[1:4], "")+cmp.Or(match[4]+match[5], "0000")); err == nil && t.Unix() > 0 {
			return t
		}
	}
	return time.Time{}
}
