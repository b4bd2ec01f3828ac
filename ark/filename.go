package ark

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Mode is one of Ark's ways of probing. It decides whether ark_metadata holds a
// cycle or a date.
type Mode string

// The modes.
const (
	ProbeData     Mode = "probe_data"     // team probing, in cycles
	PrefixProbing Mode = "prefix_probing" // every announced prefix, daily
)

func (m Mode) String() string { return string(m) }

// UnmarshalText reads a mode's name, in either case and with "_" or "-".
func (m *Mode) UnmarshalText(text []byte) error {
	mode := Mode(strings.ReplaceAll(strings.ToLower(string(text)), "-", "_"))
	if mode != ProbeData && mode != PrefixProbing {
		return fmt.Errorf("the mode is %q; it must be %s or %s", text, ProbeData, PrefixProbing)
	}
	*m = mode
	return nil
}

// A FileName is what the name of an Ark file says about it.
type FileName struct {
	Monitor string
	Mode    Mode      // empty for IPv6 files, which fit either
	Cycle   int       // 0 if the name has none
	Date    time.Time // midnight UTC
}

var wartsSuffix = regexp.MustCompile(`(?i)\.warts(\.(gz|bz2|xz|zst))?$`)

var namePatterns = []struct {
	mode Mode
	*regexp.Regexp
}{
	{ProbeData, namePattern(`MONITOR.team-probing.CYCLE.DATE`)},
	{ProbeData, namePattern(`daily.l\d+.t\d+.CYCLE.DATE.MONITOR`)},
	{ProbeData, namePattern(`\d+.hourly.l\d+.t\d+.DATE-\d\d.MONITOR`)},
	{"", namePattern(`topo-v6.l\d+.DATE.\d+.MONITOR`)},
	{PrefixProbing, namePattern(`MONITOR.DATE`)},
}

// namePattern allows further fields at the end, as in "NAME.part2.warts".
func namePattern(layout string) *regexp.Regexp {
	return regexp.MustCompile(`^` + strings.NewReplacer(
		".", `\.`, "MONITOR", `(?P<monitor>[\w-]+)`, "CYCLE", `c(?P<cycle>\d{1,9})`, "DATE", `(?P<date>\d{8})`,
	).Replace(layout) + `(\.|$)`)
}

// ParseFileName reads the last element of a path. It must end in ".warts", with
// or without ".gz", ".bz2", ".xz" or ".zst", after one of Ark's patterns:
//
//	aal-dk.team-probing.c007146.20190103      team probing
//	daily.l7.t1.c000027.20070913.amw-us       the same, until September 2018
//	00021515.hourly.l7.t1.20071016-22.nrt-jp  the same, by the hour
//	ams-nl.20151211.1449794700                prefix probing
//	topo-v6.l8.20200101.1577836855.yxu-ca     IPv6
func ParseFileName(path string) (FileName, error) {
	if !wartsSuffix.MatchString(path) {
		return FileName{}, fmt.Errorf("%s: the name must end in .warts, with or without .gz, .bz2, .xz or .zst", path)
	}
	for _, pattern := range namePatterns {
		match := pattern.FindStringSubmatch(stem(path))
		if match == nil {
			continue
		}
		name := FileName{Monitor: match[pattern.SubexpIndex("monitor")], Mode: pattern.mode}
		if i := pattern.SubexpIndex("cycle"); i >= 0 {
			name.Cycle, _ = strconv.Atoi(match[i]) // nine digits fit
		}
		var err error
		if name.Date, err = time.Parse(dateLayout, match[pattern.SubexpIndex("date")]); err != nil {
			return FileName{}, fmt.Errorf("%s: the date in the name: %w", path, err)
		}
		return name, nil
	}
	return FileName{}, fmt.Errorf("%s: the monitor is taken from the file's name, which must follow one of Ark's patterns, "+
		"such as MONITOR.team-probing.cCYCLE.YYYYMMDD.warts.gz or MONITOR.YYYYMMDD.SECONDS.warts.gz", path)
}

const dateLayout = "20060102"

// stem returns a file's name without its folder and its warts suffix.
func stem(path string) string { return wartsSuffix.ReplaceAllString(filepath.Base(path), "") }
