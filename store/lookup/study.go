package lookup

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/sqlscript"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// A Study selects the rows whose addresses will be looked up, so that [Open] can find the time of each measurement. For
// FIEs, fie.Selection.Study makes a Study.
//
// The time of a measurement is halfway between its first and its last row in the study.
// The rows of a platform that have no measurement_id count as one measurement.
type Study struct {
	Table string
	Time  string // SQL for a row's time; default capture_timestamp, which replies have
	Where string // condition on the rows; default all
}

// A measurement is one measurement of a study. Its Name is "platform/id", and Seconds is its time in Unix seconds.
type measurement struct {
	Name    string `ch:"full_name"`
	Seconds int64  `ch:"middle"`
}

func fullNameSQL(platform, id string) string {
	return fmt.Sprintf("concat(CAST(%s, 'String'), '/', CAST(%s, 'String'))", platform, id)
}

// measurements lists the study's measurements, oldest first.
func (s Study) measurements(ctx context.Context, db *store.Store) (found []measurement, err error) {
	table, err := db.Describe(ctx, s.Table)
	if err != nil {
		return nil, err
	}
	orEmpty := func(column string) string {
		if _, ok := table.Column(column); ok {
			return column
		}
		return "''"
	}
	err = db.Conn().Select(ctx, &found, fmt.Sprintf(measurementsSQL, fullNameSQL("_platform", "_id"),
		orEmpty(schema.Platform), orEmpty(schema.MeasurementID), cmp.Or(s.Time, "capture_timestamp"), schema.Quote(s.Table),
		sqlscript.UnmapAddresses(cmp.Or(s.Where, "true"), nil)))
	if err != nil {
		return nil, fmt.Errorf("listing the measurements of %s: %w", schema.Quote(s.Table), err)
	}
	return found, nil
}

// measurementsSQL finds the midpoint of each measurement. It ignores rows whose time is 0, which means unknown.
const measurementsSQL = `SELECT %s AS full_name, toInt64(intDiv(minIf(_seconds, _seconds > 0) + max(_seconds), 2)) AS middle
FROM (SELECT %s AS _platform, %s AS _id, toUInt32(%s) AS _seconds FROM %s WHERE %s) GROUP BY _platform, _id ORDER BY middle, full_name`

// assign gives each measurement the nearest of the stored snapshots. It returns the snapshots that are needed, and a
// description of the choice for the table's history.
func assign(stored timeline, measurements []measurement) (held timeline, choice string, err error) {
	var used []snapshot
	users := map[snapshot][]string{}
	for _, m := range measurements {
		if m.Seconds == 0 {
			return timeline{}, "", fmt.Errorf("the table has several snapshots, and %s has no time by which to choose one", m.label())
		}
		s := stored.nearest(time.Unix(m.Seconds, 0))
		if users[s] == nil {
			used = append(used, s)
		}
		users[s] = append(users[s], m.label())
	}
	if held = timelineOf(used...); held.length() > maxSnapshots {
		return timeline{}, "", fmt.Errorf("the measurements need %d snapshots, and the limit is %d; select fewer measurements, or fix one snapshot", held.length(), maxSnapshots)
	}
	if len(used) == 1 {
		return held, used[0].describe(), nil
	}
	choices := make([]string, len(used))
	for i, s := range used {
		choices[i] = s.describe() + " for " + strings.Join(users[s], ", ")
	}
	return held, strings.Join(choices, "; "), nil
}

func (m measurement) label() string {
	if platform, id, _ := strings.Cut(m.Name, "/"); id == "" {
		return strings.TrimSpace(platform + " rows without a measurement_id")
	}
	return strings.TrimPrefix(m.Name, "/")
}
