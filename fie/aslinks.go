package fie

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// LoopingPathsLeftOut is the key of [mpat.Stats.Counts] under which [ASLinks] reports the paths that it does not use.
const LoopingPathsLeftOut = "paths left out for an AS loop"

// ASLinks finds each two ASes that follow each other in a table or view of [ASPaths], with
// the exchanges at which they were seen to meet, their numbers of traces, agents and
// measurements, their platforms, and when they were first and last seen. The layout is
// [schema.ASLinks].
//
// A link has a direction. None is drawn across a gap, or from a path with an AS loop.
// Agents and measurements are counted as by [Links].
//
// It reads the selected paths, whose time is their first reply's. It runs in the server, and is
// all or nothing. The statistics count paths read and links written.
func ASLinks(ctx context.Context, db *store.Store, paths string, dest store.Destination, selection Selection) (mpat.Stats, error) {
	table, err := db.Describe(ctx, paths)
	if err != nil {
		return mpat.Stats{}, err
	}
	if err := schema.CheckReadable(schema.ASPaths(), table); err != nil {
		return mpat.Stats{}, fmt.Errorf("AS links are made from AS paths: %w", err)
	}
	if err := checkSelectedPaths(ctx, db, paths, selection); err != nil {
		return mpat.Stats{}, err
	}
	provenance := store.Provenance{Source: "AS paths in " + schema.Quote(paths), Method: "AS links"}
	if !selection.isAll() {
		provenance.Selection = selection.String()
	}
	return db.Derive(ctx, dest, store.Derivation{
		Layout:     schema.ASLinks(),
		Provenance: provenance,
		Inputs:     []string{paths},
		Where:      selection.conditionAt(pathTimeSQL),
		Query:      asLinksQuery,
		Counts:     map[string]string{LoopingPathsLeftOut: "has_loop"},
		// A link lies on paths to any destination, so the table must be one chunk.
		Key:       "destination_address",
		ChunkRows: math.MaxInt,
	})
}

// ASLinksSQL is the query that [ASLinks] runs on the table of that name.
func ASLinksSQL(paths string, selection Selection) (string, error) {
	slice := store.WholeSlice(paths)
	slice.Where = selection.conditionAt(pathTimeSQL)
	return asLinksQuery(slice), selection.Validate()
}

const pathTimeSQL = "toUInt32(first_seen)"

// checkSelectedPaths refuses a selection that matches no path, and a measurement that matches none or is ambiguous.
func checkSelectedPaths(ctx context.Context, db *store.Store, paths string, selection Selection) error {
	if err := selection.Validate(); err != nil || selection.isAll() {
		return err
	}
	var selected []measurement
	rows := fmt.Sprintf("SELECT platform AS platform_name, measurement_id AS measurement FROM %s WHERE %s", schema.Quote(paths), selection.conditionAt(pathTimeSQL))
	if err := db.Conn().Select(ctx, &selected, fmt.Sprintf(measurementsSQL, rows)); err != nil {
		return fmt.Errorf("listing the measurements of %s: %w", schema.Quote(paths), err)
	}
	missed := func(s Selection) error {
		return fmt.Errorf("no path in %s matches the selection (%v)", schema.Quote(paths), s)
	}
	if len(selected) == 0 {
		return missed(selection)
	}
	return checkNames(selection, selected, missed)
}

func asLinksQuery(slice store.Slice) string {
	agents := fmt.Sprintf("SELECT DISTINCT agent_name AS name, source_address AS id, platform AS platform_name FROM %s WHERE %s", slice.Inputs[0], slice.Where)
	return strings.NewReplacer(
		"{shared_agents}", indent(fmt.Sprintf(sharedAgentsSQL, agentColumn(false), indent(agents, 2)), 1),
		"{agent}", spellAgent("agent_name", "source_address"), "{input}", slice.Inputs[0], "{range}", slice.Where,
	).Replace(asLinksSQL)
}

// The inner query leaves a row for each link and agent of each measurement. It can spill to disk, which the outer one's sets cannot.
const asLinksSQL = `WITH ({shared_agents}
) AS shared_agents
SELECT
    near AS near_asn,
    far AS far_asn,
    arraySort(groupUniqArrayArray(met_at)) AS exchanges,
    sum(traces) AS trace_count,
    uniqExact({agent} AS agent, if(has(shared_agents, agent), toString(platform), '')) AS agent_count,
    uniqExactIf((platform, measurement_id), measurement_id != '') AS measurement_count,
    CAST(arraySort(groupUniqArrayIf(platform, platform != '')), 'Array(String)') AS platforms,
    min(earliest) AS first_seen,
    max(latest) AS last_seen
FROM (
    SELECT
        near, far, platform, measurement_id, agent_name, source_address, count() AS traces, min(first_seen) AS earliest, max(last_seen) AS latest,
        groupUniqArrayArray(arrayFilter((name, at) -> at = far_position, exchanges, exchange_positions)) AS met_at
    FROM {input}
    ARRAY JOIN arrayShiftRight(asns, 1) AS near, asns AS far, arrayEnumerate(asns) AS far_position
    WHERE {range} AND NOT has_loop AND near != 0 AND far != 0
    GROUP BY near, far, platform, measurement_id, agent_name, source_address
)
GROUP BY near, far`
