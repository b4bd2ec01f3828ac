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
// An observation is the set of next hops that one agent saw for one router address and destination
// prefix in one measurement. An FIE without a measurement is then an error.
//
// If every is not 0, an observation covers one period of that length instead, regardless of
// measurements. The length must be whole seconds, and periods are counted from the Unix epoch. Use
// periods for Atlas and Retina, whose measurements run for a long time.
//
// A change is two successive observations with no address in common. So a silent hop is not a change,
// and neither is a load balancer if one of its branches was seen both times. The column seen_before is
// true if an earlier observation had any of the new next hops.
//
// Observations are ordered by the time of their first FIE, then by the time of their last FIE, then by
// their measurement's ID. [Selection] defines an FIE's time. Where two measurements overlap,
// old_last_seen can therefore be after new_first_seen. With periods, old_measurement_id is that of the
// last FIE before the change, and new_measurement_id that of the first FIE after it.
func RouteChanges(fies string, every time.Duration, options AnalysisOptions) Analysis {
	if every < 0 || every%time.Second != 0 {
		return Analysis{invalid: fmt.Errorf("the period %v is not a positive number of whole seconds", every)}
	}
	d := Definition{Inputs: []string{fies}, Layout: schema.RouteChanges(), Method: "route changes between measurements", Key: "near", PerShard: true}
	observation, measurements := "platform_name, measurement", "measurement AS first_measurement, measurement AS last_measurement"
	if every > 0 {
		d.Method = fmt.Sprintf("route changes between periods of %v", every)
		observation = fmt.Sprintf("intDiv(seen, %d)", every/time.Second)
		// Four big-endian bytes of time, followed by the ID, sort by time and then by ID. Comparing
		// such strings is twice as fast as comparing tuples.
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

// reviewMeasurements refuses FIEs without a measurement, and warns if comparing whole measurements
// could hide changes. Otherwise an empty answer would be mistaken for stable routes.
func reviewMeasurements(ctx context.Context, table string, selected []measurement) error {
	const periods = "compare periods of time instead (--every)"
	if n := withoutMeasurement(selected); n > 0 {
		return fmt.Errorf("%d FIEs in %s have no measurement_id, so their changes cannot be found by measurement; "+
			"%s, or select only the other FIEs", n, schema.Quote(table), periods)
	}
	switch {
	case len(selected) == 1:
		mpat.Announce(ctx, "the FIEs all come from one measurement, so there is nothing to compare them with; "+periods)
	case slices.ContainsFunc(selected, func(m measurement) bool { return m.Platform == schema.Atlas || m.Platform == schema.Retina }):
		mpat.Announce(ctx, "a whole Atlas measurement or Retina capture is one observation; to see changes within it, "+periods)
	}
	return nil
}

// In routeChangesSQL, both GROUP BYs can spill to disk, so a router may have any number of FIEs. To
// compute seen_before in linear time, the query numbers the occurrences of each next hop in the
// router's history. A next hop was seen before if its number is above 1.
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
