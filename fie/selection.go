package fie

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// A Selection picks the FIEs that an analysis reads, as if the table had no others. The zero Selection
// picks all FIEs. It is an error if a selection matches no FIE of an input table, or if one of its
// Measurements matches no FIE.
type Selection struct {
	// Measurements are values of [FIE.MeasurementID]; default all. If two platforms
	// use the same ID, put the platform in front, as in "atlas/5001".
	Measurements []string

	// From and To bound the time of an FIE. Both ends are included, and a zero time sets no bound. An
	// FIE's time is when its far reply was received. If that is unknown, it is when the near reply was
	// received, and if that is unknown too, it is when the FIE was produced.
	From, To time.Time
}

// Validate returns an error if the selection has an empty ID, or ends before it starts.
func (s Selection) Validate() error {
	switch {
	case slices.Contains(s.Measurements, ""):
		return errors.New("a measurement's ID cannot be empty")
	case !s.To.IsZero() && s.To.Before(s.From):
		return fmt.Errorf("the selection (%v) ends before it starts", s)
	}
	return nil
}

// String describes the selection, as a table's history does.
func (s Selection) String() string {
	var words []string
	if len(s.Measurements) > 0 {
		words = append(words, "measurements "+strings.Join(s.Measurements, ", "))
	}
	if !s.From.IsZero() {
		words = append(words, "from "+s.From.UTC().Format(time.RFC3339Nano))
	}
	if !s.To.IsZero() {
		words = append(words, "to "+s.To.UTC().Format(time.RFC3339))
	}
	return cmp.Or(strings.Join(words, " "), "all FIEs")
}

func (s Selection) isAll() bool { return len(s.Measurements) == 0 && s.From.IsZero() && s.To.IsZero() }

// timeSQL is an FIE's time in Unix seconds, which no server's time zone affects.
const timeSQL = "multiIf(toUInt32(far_received_timestamp) > 0, toUInt32(far_received_timestamp), " +
	"toUInt32(near_received_timestamp) > 0, toUInt32(near_received_timestamp), toUInt32(production_timestamp))"

// condition returns the SQL condition for the selected FIEs of a table.
func (s Selection) condition() string { return s.conditionAt(timeSQL) }

// conditionAt is like condition for any table, given SQL for a row's time in Unix seconds.
func (s Selection) conditionAt(seconds string) string {
	condition := "true"
	if len(s.Measurements) > 0 {
		condition = measurementCondition(s.Measurements...)
	}
	if !s.From.IsZero() {
		// Stored times are whole seconds, so a fraction rounds up.
		condition = sqltext.And(condition, fmt.Sprintf("%s >= %d", seconds, s.From.Add(time.Second-1).Unix()))
	}
	if !s.To.IsZero() {
		condition = sqltext.And(condition, fmt.Sprintf("%s <= %d", seconds, s.To.Unix()))
	}
	return condition
}

// measurementCondition returns the SQL condition for the rows of the named measurements. A name is an
// ID or "platform/ID", as in [measurement.isNamed].
func measurementCondition(names ...string) string {
	terms := []string{sqltext.In("measurement_id", names)}
	for _, name := range names {
		if platform, id, found := strings.Cut(name, "/"); found && id != "" {
			terms = append(terms, fmt.Sprintf("platform = %s AND measurement_id = %s", sqltext.String(platform), sqltext.String(id)))
		}
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}
