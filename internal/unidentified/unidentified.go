// Package unidentified checks the replies that have no measurement_id, as in the tables of
// mp and of earlier releases. If they are of several measurements, their flows merge.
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

// ErrSeveralMeasurements means that replies without a measurement_id are of several
// measurements, whose flows cannot be kept apart.
var ErrSeveralMeasurements = errors.New("rows without a measurement_id are of several measurements")

// fetchedMeasurement finds the measurements that the history of an Iris fetch names, outright or in a table's name.
var fetchedMeasurement = regexp.MustCompile(`(?:measurement |results__)([0-9a-f_-]{36})`)

// A measurement probes a hop of a flow once, so replies that are an hour apart are of
// two. A sample of about 250,000 rows, of whole flows, is enough to notice that.
const repeatedHopsSQL = `SELECT count(), countIf(span > 3600), max(span) FROM (
    SELECT max(toUInt32(capture_timestamp)) - min(toUInt32(capture_timestamp)) AS span FROM %s
    WHERE %s AND cityHash64(probe_dst_addr) %% %d = 0
    GROUP BY probe_protocol, probe_src_addr, probe_dst_addr, probe_src_port, probe_dst_port, probe_ttl
)`

// Options says which rows [Check] refuses.
type Options struct {
	Merge  bool          // refuse none
	MaxGap time.Duration // also refuse rows if a sampled hop has replies that are further apart; 0 for no limit
}

// Check looks at the rows that where selects, which must be rows without a measurement_id. It refuses
// them if the table's history shows several measurements. Otherwise it counts them and says what it assumes.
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
		// A fetch that stores the identity says so after the layout's name.
		if record.Method == "layout results" || record.Method == "layout resultslite" {
			for _, match := range fetchedMeasurement.FindAllStringSubmatch(record.Selection, -1) {
				fetched[strings.ReplaceAll(match[1], "_", "-")] = true
			}
		}
	}
	switch {
	case len(fetched) > 1 && !options.Merge:
		return fmt.Errorf("in %s, %w (%d, by its history), so their flows would merge. Fetch them again with the policy replace, "+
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
			"take one measurement's times with --where, or allow the merge with --merge-measurements", table, ErrSeveralMeasurements, gap)
	}
	mpat.Count(ctx, mpat.RepliesWithoutMeasurement, int64(rows))
	note := fmt.Sprintf("the rows of %s without a measurement_id are taken as one measurement; if they are of several, their flows merge", table)
	if repeated > 0 {
		note += fmt.Sprintf(". They probably are: %d of %d sampled hops have replies over an hour apart. Fetch them again to keep them apart", repeated, hops)
	}
	mpat.Announce(ctx, note)
	return nil
}
