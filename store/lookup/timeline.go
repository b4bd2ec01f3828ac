package lookup

import (
	"fmt"
	"slices"
	"time"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// maxSnapshots is the most snapshots of one table that the measurements of a [Study] may need.
const maxSnapshots = 64

// A timeline lists the times of the IPv4 and of the IPv6 snapshots, in Unix seconds and in ascending order. The
// families are kept apart because their files are rarely dumped at the same hour.
type timeline struct{ ipv4, ipv6 []int64 }

func timelineOf(snapshots ...snapshot) (t timeline) {
	add := func(times []int64, at time.Time) []int64 {
		if i, found := slices.BinarySearch(times, at.Unix()); !found && !at.IsZero() {
			return slices.Insert(times, i, at.Unix())
		}
		return times
	}
	for _, s := range snapshots {
		t.ipv4, t.ipv6 = add(t.ipv4, s.ipv4), add(t.ipv6, s.ipv6)
	}
	return t
}

func (t timeline) length() int { return max(len(t.ipv4), len(t.ipv6)) }

// lengthFor is SQL for the number of snapshots of an address's family.
func (t timeline) lengthFor(addr string) string {
	return fmt.Sprintf("if(%s, %d, %d)", sqltext.IsIPv4(addr), len(t.ipv4), len(t.ipv6))
}

func (t timeline) several() bool { return t.length() > 1 }

// starts returns, for each snapshot, the first second at which it is the nearest. A tie goes to the earlier snapshot.
func starts(times []int64) []int64 {
	from := []int64{0}
	for i := 1; i < len(times); i++ {
		from = append(from, (times[i-1]+times[i])/2+1)
	}
	return from
}

// nearest gives each family's snapshot that is nearest to a time.
func (t timeline) nearest(at time.Time) snapshot {
	among := func(times []int64) time.Time {
		if len(times) == 0 {
			return time.Time{}
		}
		later, _ := slices.BinarySearch(starts(times), max(at.Unix(), 0)+1)
		return time.Unix(times[later-1], 0).UTC()
	}
	return snapshot{among(t.ipv4), among(t.ipv6)}
}

// bitAt is SQL for the position, from 0, of the snapshot that [timeline.nearest] gives for an address's family.
func (t timeline) bitAt(addr, at string) string {
	among := func(times []int64) string {
		return fmt.Sprintf("indexOf(%s, roundDown(toUInt32(%s), %[1]s))", array(starts(times), "UInt32"), at)
	}
	if slices.Equal(t.ipv4, t.ipv6) {
		return "toUInt8(" + among(t.ipv4) + " - 1)"
	}
	return fmt.Sprintf("toUInt8(if(%s, %s, %s) - 1)", sqltext.IsIPv4(addr), among(t.ipv4), among(t.ipv6))
}

// positionOfRow is SQL for the position in the timeline, from 1, of the snapshot that a table's row belongs to. It is 0
// if that snapshot is not in the timeline.
func (t timeline) positionOfRow() string {
	return fmt.Sprintf("if(%s, indexOf(%s, toUInt32(query_time)), indexOf(%s, toUInt32(query_time)))",
		sqltext.IsIPv4("network"), array(t.ipv4, "UInt32"), array(t.ipv6, "UInt32"))
}
