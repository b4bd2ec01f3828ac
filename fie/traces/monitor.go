package traces

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/schema"
)

const (
	arkDomain       = ".ark.caida.org"
	teamProbingList = "allpref24"
	scamperList     = "default" // scamper's list name when the user gave none
	dateLayout      = "20060102"
)

// arkMonitor matches an airport code, optional digits and a country code, as in "hlz2-nz".
var arkMonitor = regexp.MustCompile(`^[a-z]{3}\d*-[a-z]{2}$`)

// A monitor is the machine that ran scamper, and the measurement that it ran.
type monitor struct {
	platform, name string
	measurement    string // if empty, each trace uses its own date as the measurement
}

// identifyMonitor finds the platform, monitor and measurement of scamper's traces. It prefers
// the file's content to its name, so that a renamed copy gives the same rows. The exception is a
// file with an Ark name whose content names no Ark monitor, since some monitors report their
// container's host name.
func identifyMonitor(file nameClues, list warts.List, cycle warts.Cycle) monitor {
	name, inArk := monitorInContent(list, cycle)
	switch {
	case !inArk && !file.surelyArk:
		return monitor{platform: schema.Scamper, name: cmp.Or(name, file.ark.Monitor)}
	case !inArk:
		name = file.ark.Monitor
	case !file.surelyArk:
		file = nameClues{}
	}
	return monitor{platform: schema.Ark, name: name, measurement: arkMeasurement(file.ark, list, cycle)}
}

func monitorInContent(list warts.List, cycle warts.Cycle) (name string, inArk bool) {
	for _, host := range []string{list.Monitor, cycle.Hostname} {
		name, inDomain := strings.CutSuffix(host, arkDomain)
		if inDomain || list.Name != scamperList && arkMonitor.MatchString(name) {
			return name, true
		}
	}
	return cmp.Or(list.Monitor, cycle.Hostname), false
}

// arkMeasurement returns the measurement's ID: the cycle number for team probing, and the date otherwise.
func arkMeasurement(file ark.FileName, list warts.List, cycle warts.Cycle) string {
	// Team probing has had a few thousand cycles, so only a number in this range is a real cycle. In
	// other measurements the number is 0, 1 or a Unix time.
	counted := cycle.ID > 1 && cycle.ID < 1_000_000
	switch {
	case list.Name == teamProbingList && cycle.ID != 0 && cycle.Hostname != "" && file.Mode != ark.PrefixProbing:
		return strconv.Itoa(int(cycle.ID))
	case file.Cycle != 0:
		return strconv.Itoa(file.Cycle)
	case !file.Date.IsZero():
		return dateOf(file.Date)
	case counted:
		return strconv.Itoa(int(cycle.ID))
	}
	return dateOf(cycle.Start)
}

// dateOf formats a time's UTC date as YYYYMMDD. It returns "" for the zero time.
func dateOf(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(dateLayout)
}
