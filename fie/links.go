package fie

import (
	"context"
	"fmt"
	"reflect"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store/lookup"
)

// Links finds each distinct pair of a near and a far address. For each link it writes the numbers of
// FIEs, agents, destination prefixes and measurements, the platforms, the times of the first and last
// reply, and each side's lowest round-trip time. The layout is [schema.Links]. An unknown measurement
// is not counted, and an unknown platform is not listed.
//
// If origins is not nil, the layout is [schema.LinksWithOrigins]. Its column origins_differ is true if
// both sides have origin ASes and the two lists differ. That marks a possible AS border, but does not
// say who owns a router.
//
// If origins is a [lookup.Set], each of the set's tables adds columns:
//
//   - Prefixes adds the origin columns, with the values of [lookup.Set.ASNs].
//   - Exchanges adds [schema.LinkExchanges].
//   - Locations adds [schema.LinkLocations].
//
// Open the set with the [Selection.Study] of the same FIEs. If several measurements saw a link, it is
// looked up in the snapshots for the latest of them.
func Links(fies string, origins Origins, options AnalysisOptions) Analysis {
	d := Definition{Inputs: []string{fies}, Layout: schema.Links(), Method: "links", Key: "near"}
	set, other := splitOrigins(origins)
	var (
		columns string
		lookups lookup.Tables
	)
	switch {
	case set.Tables() != lookup.Tables{}:
		lookups, d.Method = set.Tables(), "links, with "+set.String()
		d.Layout, columns = lookedUpLinks(set.At("link_time"))
	case other != nil:
		lookups, d.Method = lookup.Tables{Prefixes: other.Table()}, "links, with origins from "+other.String()
		d.Layout, columns = schema.LinksWithOrigins(), originColumns(other.Origins)
	}
	d.Query = linksQuery(set, columns)
	a := builtIn(d, options)
	a.lookups, a.review = lookups, warnOfUnknownMeasurements
	return a
}

// splitOrigins returns origins as set if it is a [lookup.Set], and otherwise as other, with an empty
// set. A nil pointer, such as a nil *ripe.Dictionary, counts as no origins.
func splitOrigins(origins Origins) (set *lookup.Set, other Origins) {
	if value := reflect.ValueOf(origins); value.Kind() == reflect.Pointer && value.IsNil() {
		origins = nil
	}
	if set, isSet := origins.(*lookup.Set); isSet {
		return set, nil
	}
	return &lookup.Set{}, origins
}

// Study describes the selected FIEs of a table for [lookup.Options], so that the look-ups load the
// snapshots that those FIEs need.
func (s Selection) Study(fies string) lookup.Study {
	return lookup.Study{Table: fies, Time: timeSQL, Where: s.condition()}
}

// lookedUpLinks returns the layout of links with the columns that a set's tables add, and the SQL for
// those columns.
func lookedUpLinks(set *lookup.Set) (layout schema.Table, columns string) {
	layout, tables := schema.Links(), set.Tables()
	if tables.Prefixes != "" {
		layout, columns = schema.LinksWithOrigins(), originColumns(set.ASNs)
	}
	if tables.Exchanges != "" {
		layout.Columns = append(layout.Columns, schema.LinkExchanges()...)
		columns += onBothSides("exchange", set.Exchange) + onBothSides("member_asn", set.Member)
	}
	if tables.Locations != "" {
		layout.Columns = append(layout.Columns, schema.LinkLocations()...)
		columns += onBothSides("country", set.Country) + onBothSides("city", set.City) +
			onBothSides("latitude", set.Latitude) + onBothSides("longitude", set.Longitude)
	}
	return layout, columns
}

func originColumns(asns func(addr string) string) string {
	return onBothSides("asns", asns) + ",\n    toBool(notEmpty(near_asns) AND notEmpty(far_asns) AND near_asns != far_asns) AS origins_differ"
}

func onBothSides(column string, value func(addr string) string) string {
	return fmt.Sprintf(",\n    %s AS near_%s,\n    %s AS far_%[2]s", value("near_address"), column, value("far_address"))
}

func warnOfUnknownMeasurements(ctx context.Context, selected []measurement) error {
	if n := withoutMeasurement(selected); n > 0 {
		mpat.Announce(ctx, fmt.Sprintf("%d FIEs have no measurement_id, and add nothing to measurement_count", n))
	}
	return nil
}

func linksQuery(set *lookup.Set, moreColumns string) func([]Input) string {
	return func(in []Input) string {
		rows := in[0].FIEs(
			"near", "far", "prefix_in_block", "block", "name", "id", "near_seen", "far_seen", "near_rtt", "far_rtt", "platform_name", "measurement")
		with, latest := in[0].reading.platforms, ""
		if set.Varies() {
			with = "max(latest_measurement) AS link_time, " + with
			latest = ",\n        max(" + set.MeasurementTime("platform_name", "measurement") + ") AS latest_measurement"
		}
		return fmt.Sprintf(linksSQL, with, moreColumns, latest, nest(rows, 1))
	}
}

// A link's platforms are collected as a bit mask, since a set of strings for each link would make the
// query take 50% longer. Bit 0 marks a platform that is not in all_platforms.
const (
	platformBitSQL     = "bitShiftLeft(toUInt64(platform_name != ''), indexOf(all_platforms, platform_name))"
	platformsOfBitsSQL = `if(throwIf(bitTest(groupBitOr(platform_bits), 0) OR length(all_platforms) > 63, 'the input gained a platform during the run, or has more than 63'),
        emptyArrayString(), arrayMap(bit -> all_platforms[bit], bitPositionsToArray(groupBitOr(platform_bits))))`
)

// linksSQL ignores the round-trip times of an FIE if both are 0. Such an FIE comes from mp, which did
// not store them.
const linksSQL = `WITH %s AS all_platforms
SELECT
    near AS near_address,
    far AS far_address,
    sum(fies) AS fie_count,
    uniqExactMerge(agents) AS agent_count,
    sum(prefixes) AS prefix_count,
    min(earliest) AS first_seen,
    max(latest) AS last_seen,
    min(near_least) AS near_min_rtt_us,
    min(far_least) AS far_min_rtt_us,
    uniqExactIfMerge(measurements) AS measurement_count,
    ` + platformsOfBitsSQL + ` AS platforms%s
FROM (
    WITH near_rtt > 0 OR far_rtt > 0 AS timed
    SELECT
        near, far, count() AS fies, uniqExactState(cityHash64(name, id)) AS agents, uniqExact(prefix_in_block) AS prefixes,
        min(least(near_seen, far_seen)) AS earliest, max(greatest(near_seen, far_seen)) AS latest,
        minOrNullIf(near_rtt, timed) AS near_least, minOrNullIf(far_rtt, timed) AS far_least,
        uniqExactIfState(cityHash64(cityHash64(platform_name), cityHash64(measurement)), measurement != '') AS measurements,
        groupBitOr(` + platformBitSQL + `) AS platform_bits%s
    FROM %s
    GROUP BY near, far, block
)
GROUP BY near, far`
