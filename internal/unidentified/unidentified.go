// Package unidentified checks replies that have no measurement_id, as in tables written by mp or by
// earlier releases. If such replies come from several measurements, flows with the same addresses and
// ports are merged into one, which gives wrong links.
package unidentified

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// ErrSeveralMeasurements means that replies without a measurement_id come from several measurements,
// whose flows cannot be told apart.
var ErrSeveralMeasurements = errors.New("rows without a measurement_id come from several measurements")

// fetchedMeasurement matches a measurement's UUID in the history of an Iris fetch, either on its own
// or inside the name of a source table.
var fetchedMeasurement = regexp.MustCompile(`(?:measurement |results__)([0-9a-f_-]{36})`)

// repeatedHopsSQL returns the number of sampled hops, how many of them have replies over an hour
// apart, and the longest such span in seconds. A measurement probes each hop of a flow once, so
// replies an hour apart come from two measurements. A sample of whole flows with about 250,000 rows is
// enough to notice that.
const repeatedHopsSQL = `SELECT count(), countIf(span > 3600), max(span) FROM (
    SELECT max(toUInt32(capture_timestamp)) - min(toUInt32(capture_timestamp)) AS span FROM %s
    WHERE %s AND cityHash64(probe_dst_addr) %% %d = 0
    GROUP BY probe_protocol, probe_src_addr, probe_dst_addr, probe_src_port, probe_dst_port, probe_ttl
)`

// Options says which rows [Check] refuses.
type Options struct {
	Merge  bool          // accept the rows even if they come from several measurements
	MaxGap time.Duration // also refuse the rows if a sampled hop has replies further apart than this; 0 for no limit
}

// Check examines the rows that match where, which must select only rows without a measurement_id. It
// returns [ErrSeveralMeasurements] if the table's history shows several measurements, or if a hop
// exceeds [Options.MaxGap]. Otherwise it counts the rows and announces that they are treated as one
// measurement, unless the history proves that they are.
func Check(ctx context.Context, db *store.Store, input schema.Table, where string, options Options) error {
	if _, traced := input.Column("trace_id"); traced { // each trace is a flow of its own
		return nil
	}
	history, err := db.History(ctx, input.Name)
	if err != nil {
		return err
	}
	table, fetched := schema.Quote(input.Name), map[string]bool{}
	for _, record := range history {
		// Only a fetch that stored no measurement_id has exactly one of these methods. Other fetches
		// add more words after the layout's name.
		if record.Method == "layout results" || record.Method == "layout resultslite" {
			for _, match := range fetchedMeasurement.FindAllStringSubmatch(record.Selection, -1) {
				fetched[strings.ReplaceAll(match[1], "_", "-")] = true
			}
		}
	}
	switch {
	case len(fetched) > 1 && !options.Merge:
		return fmt.Errorf("in %s, %w (the table's history shows %d), so their flows would merge. Fetch them again with the policy replace, "+
			"which keeps them apart, or allow the merge with --merge-measurements", table, ErrSeveralMeasurements, len(fetched))
	case len(fetched) == 1 && len(history) == 1:
		return nil
	}
	var rows, hops, repeated uint64
	var longest int64 // seconds
	err = db.Conn().QueryRow(ctx, "SELECT count() FROM "+table+" WHERE "+where).Scan(&rows)
	if err == nil {
		err = db.Conn().QueryRow(ctx, fmt.Sprintf(repeatedHopsSQL, table, where, 1+rows/250_000)).Scan(&hops, &repeated, &longest)
	}
	if err != nil {
		return err
	}
	if gap := time.Duration(longest) * time.Second; options.MaxGap > 0 && gap > options.MaxGap && !options.Merge {
		return fmt.Errorf("in %s, %w: a flow has replies at one TTL that are %v apart. Fetch them again with the policy replace, "+
			"select one measurement's time range with --where, or allow the merge with --merge-measurements", table, ErrSeveralMeasurements, gap)
	}
	mpat.Count(ctx, mpat.RepliesWithoutMeasurement, int64(rows))
	note := fmt.Sprintf("the rows of %s without a measurement_id are treated as one measurement; if they come from several, their flows merge", table)
	if repeated > 0 {
		note += fmt.Sprintf(". They probably do come from several: %d of %d sampled hops have replies over an hour apart. Fetch them again to keep them apart", repeated, hops)
	}
	mpat.Announce(ctx, note)
	return nil
}
