package fie

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
)

// RouteChanges finds where a router's next hops towards a prefix changed over time.
// The layout is [schema.RouteChanges].
//
// An observation is the set of next hops that one agent saw for one router address
// and destination prefix in one measurement. If every is not 0, it is the set seen in
// one period of that length instead, whatever the measurement. Periods are whole
// seconds, counted from the Unix epoch. Atlas and Retina need them, as their
// measurements go on for long. Without them, an FIE with no measurement is an error.
//
// A change is two successive observations with no address in common. So a silent hop
// is none, and neither is a load balancer of which some branch was seen both times.
// The column seen_before says that an earlier observation had any of the new next hops.
//
// Observations are in order of the time of their first FIE, then of their last, then
// of their measurement's ID; [Selection] defines an FIE's time. Where two measurements
// overlap, old_last_seen can therefore be after new_first_seen. Between periods, the
// two measurements of a row are those of the last old FIE and of the first new one.
func RouteChanges(fies string, every time.Duration, options AnalysisOptions) Analysis {
	if every < 0 || every%time.Second != 0 {
		return Analysis{invalid: fmt.Errorf("the period %v is not a positive number of whole seconds", every)}
	}
	d := Definition{Inputs: []string{fies}, Layout: schema.RouteChanges(), Method: "route changes between measurements", Key: "near", PerShard: true}
	observation, measurements := "platform_name, measurement", "measurement AS first_measurement, measurement AS last_measurement"
	if every > 0 {
		d.Method = fmt.Sprintf("route changes between periods of %v", every)
		observation = fmt.Sprintf("intDiv(seen, %d)", every/time.Second)
		// This text sorts by time and then by ID, and twice as fast as a tuple would.
		const stamped = "concat(reverse(reinterpretAsFixedString(seen)), measurement)"
		measurements = "substring(min(" + stamped + "), 5) AS first_measurement, substring(max(" + stamped + "), 5) AS last_measurement"
	}
	if options.PoolAgents {
		d.Method += pooledMethod
	}
	d.Query = func(in []Input) string {
		rows := in[0].pooledAsAsked().FIEs("name", "id", "near", "prefix", "far", "seen", "platform_name", "measurement")
		return fmt.Sprintf(routeChangesSQL, agentColumn(options.PoolAgents), measurements, nest(rows, 3), observation)
	}
	a := builtIn(d, options)
	if every == 0 {
		a.review = func(ctx context.Context, selected []measurement) error {
			return reviewMeasurements(ctx, fies, selected)
		}
	}
	return a
}

// reviewMeasurements keeps "no changes" from being the answer to FIEs that cannot be compared by measurement.
func reviewMeasurements(ctx context.Context, table string, selected []measurement) error {
	const periods = "compare periods of time instead (--every)"
	if n := withoutMeasurement(selected); n > 0 {
		return fmt.Errorf("%d FIEs in %s have no measurement_id, so their changes cannot be found by measurement; "+
			"%s, or select only the other FIEs", n, schema.Quote(table), periods)
	}
	switch {
	case len(selected) == 1:
		mpat.Announce(ctx, "the FIEs are of one measurement, so there is no other to compare it with; "+periods)
	case slices.ContainsFunc(selected, func(m measurement) bool { return m.Platform == schema.Atlas || m.Platform == schema.Retina }):
		mpat.Announce(ctx, "a whole Atlas measurement or Retina capture is one observation; to see changes within it, "+periods)
	}
	return nil
}

// Both groupings can spill to disk, so a router may have any number of FIEs. Numbering
// each address's occurrences finds those seen before, in time linear in the history.
const routeChangesSQL = `SELECT
    %s AS agent,
    near AS router_address,
    prefix AS destination_prefix,
    old.5 AS old_next_hops,
    new.5 AS new_next_hops,
    old.4 AS old_measurement_id,
    new.3 AS new_measurement_id,
    toDateTime(old.2) AS old_last_seen,
    toDateTime(new.1) AS new_first_seen,
    toBool(arrayMax(occurrences) > 1) AS seen_before
FROM (
    -- each observation but the last, beside the next one
    SELECT
        name, id, near, prefix, arrayPopBack(history) AS olds, arrayPopFront(history) AS news,
        arrayPopFront(arrayEnumerateUniqRanked(1, history.5, 2)) AS new_occurrences
    FROM (
        -- the observations in order, unless they all have the same lowest address
        SELECT name, id, near, prefix, arraySort(groupArray((earliest, latest, first_measurement, last_measurement, hops))) AS history
        FROM (
            -- each observation
            SELECT
                name, id, near, prefix, min(seen) AS earliest, max(seen) AS latest, arraySort(groupUniqArray(far)) AS hops,
                %s
            FROM %s
            GROUP BY name, id, near, prefix, %s
        )
        GROUP BY name, id, near, prefix
        HAVING min(toUInt128(hops[1])) != max(toUInt128(hops[1]))
    )
)
ARRAY JOIN olds AS old, news AS new, new_occurrences AS occurrences
WHERE NOT hasAny(old.5, new.5)`
