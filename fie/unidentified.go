package fie

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// ErrSeveralMeasurements means that replies without a measurement_id are of several
// measurements, whose flows cannot be kept apart. See [Options.MergeMeasurements].
var ErrSeveralMeasurements = errors.New("rows without a measurement_id are of several measurements")

// fetchedMeasurement finds the measurements that the history of an Iris fetch names, outright or in a table's name.
var fetchedMeasurement = regexp.MustCompile(`(?:measurement |results__)([0-9a-f_-]{36})`)

// A measurement probes a hop of a flow once, so replies that are an hour apart are of
// two. A sample of about 250,000 rows, of whole flows, is enough to notice that.
const repeatedHopsSQL = `SELECT count(), countIf(span > 3600) FROM (
    SELECT max(toUInt32(capture_timestamp)) - min(toUInt32(capture_timestamp)) AS span FROM %s
    WHERE %s AND cityHash64(probe_dst_addr) %% %d = 0
    GROUP BY probe_protocol, probe_src_addr, probe_dst_addr, probe_src_port, probe_dst_port, probe_ttl
)`

// checkOneMeasurement looks at the input's rows that have no measurement_id, as those of mp and of earlier
// releases. It refuses them if the history shows several measurements, and otherwise says what it assumes.
func (q pairing) checkOneMeasurement(ctx context.Context, db *store.Store, where string) error {
	if q.has("trace_id") { // each trace is a flow of its own
		return nil
	}
	history, err := db.History(ctx, q.input.Name)
	if err != nil {
		return err
	}
	table, fetched := schema.Quote(q.input.Name), map[string]bool{}
	for _, record := range history {
		// A fetch that stores the identity says so after the layout's name.
		if record.Method == "layout results" || record.Method == "layout resultslite" {
			for _, match := range fetchedMeasurement.FindAllStringSubmatch(record.Selection, -1) {
				fetched[strings.ReplaceAll(match[1], "_", "-")] = true
			}
		}
	}
	switch {
	case len(fetched) > 1 && !q.MergeMeasurements:
		return fmt.Errorf("in %s, %w (%d, by its history), so their flows would merge. Fetch them again with the policy replace, "+
			"which keeps them apart, or allow the merge with --merge-measurements", table, ErrSeveralMeasurements, len(fetched))
	case len(fetched) == 1 && len(history) == 1:
		return nil
	}
	var rows, hops, repeated uint64
	err = db.Conn().QueryRow(ctx, "SELECT count() FROM "+table+" WHERE "+where).Scan(&rows)
	if err == nil {
		err = db.Conn().QueryRow(ctx, fmt.Sprintf(repeatedHopsSQL, table, where, 1+rows/250_000)).Scan(&hops, &repeated)
	}
	if err != nil {
		return err
	}
	mpat.Count(ctx, RepliesWithoutMeasurement, int64(rows))
	note := fmt.Sprintf("the rows of %s without a measurement_id are taken as one measurement; if they are of several, their flows merge", table)
	if repeated > 0 {
		note += fmt.Sprintf(". They probably are: %d of %d sampled hops have replies over an hour apart. Fetch them again to keep them apart", repeated, hops)
	}
	mpat.Announce(ctx, note)
	return nil
}
