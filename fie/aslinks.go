package fie

import (
	"context"
	"fmt"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// LoopingPathsLeftOut is the key of [mpat.Stats.Counts] under which [ASLinks] reports the paths that it does not use.
const LoopingPathsLeftOut = "paths left out for an AS loop"

// ASLinkOptions configures [ASLinks]. The zero value works.
type ASLinkOptions struct {
	Selection Selection // default all paths; a path's time is its first reply's

	ChunkRows int // each so many paths add a chunk, up to eight; default 500,000
	Workers   int // chunks under way at once; default the server's cores, up to 6
}

// ASLinks finds each two ASes that follow each other in a table or view of [ASPaths], with
// the exchanges at which they were seen to meet, their numbers of traces, agents and
// measurements, their platforms, and when they were first and last seen. The layout is
// [schema.ASLinks].
//
// A link has a direction. None is drawn across a gap, or from a path with an AS loop.
// Agents and measurements are counted as by [Links].
//
// It runs in the server, is all or nothing, and resumes after an interruption. The statistics
// count selected paths read and links written.
func ASLinks(ctx context.Context, db *store.Store, paths string, dest store.Destination, options ASLinkOptions) (mpat.Stats, error) {
	selection := options.Selection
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
		InPasses:   true, // a link lies on paths to any destination
		ChunkRows:  options.ChunkRows,
		Workers:    options.Workers,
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
	from := "FROM " + slice.Inputs[0] + " WHERE " + slice.Where
	agents := "SELECT DISTINCT agent_name AS name, source_address AS id, platform AS platform_name " + from
	inPass := "true"
	if slice.Passes > 1 {
		inPass = fmt.Sprintf("bitXor(near, far) %% %d = %d", slice.Passes, slice.Pass)
	}
	return strings.NewReplacer(
		"{shared_agents}", indent(fmt.Sprintf(sharedAgentsSQL, agentColumn(false), indent(agents, 2)), 1),
		"{all_platforms}", fmt.Sprintf(platformsSQL, indent("SELECT platform AS platform_name "+from, 1)),
		"{platform_bit}", platformBitSQL, "{platforms}", platformsOfBitsSQL,
		"{agent}", spellAgent("agent_name", "toLowCardinality(source_address)"), "{input}", slice.Inputs[0], "{range}", slice.Where, "{in_pass}", inPass,
	).Replace(asLinksSQL)
}

// A link is one number while it is counted. Its exchanges are gathered apart, since few links have any.
const asLinksSQL = `WITH ({shared_agents}
) AS shared_agents,
{all_platforms} AS all_platforms
SELECT near AS near_asn, far AS far_asn, met_at AS exchanges, trace_count, agent_count, measurement_count, platforms, earliest AS first_seen, latest AS last_seen
FROM (
    SELECT
        toUInt32(bitShiftRight(link, 32)) AS near, toUInt32(link) AS far,
        count() AS trace_count, uniqExact(agent_hash) AS agent_count, uniqExactIf(measurement_hash, identified) AS measurement_count,
        {platforms} AS platforms,
        min(first_seen) AS earliest, max(last_seen) AS latest
    FROM (
        WITH {agent} AS agent, platform AS platform_name
        SELECT
            arrayMap((near, far) -> (bitShiftLeft(toUInt64(near), 32) + far) * (near != 0 AND far != 0 AND {in_pass}), arrayShiftRight(asns, 1), asns) AS links,
            cityHash64(agent, if(has(shared_agents, agent), cityHash64(platform), 0)) AS agent_hash,
            cityHash64(cityHash64(platform), cityHash64(measurement_id)) AS measurement_hash, measurement_id != '' AS identified,
            {platform_bit} AS platform_bits, first_seen, last_seen
        FROM {input}
        WHERE {range} AND NOT has_loop
    )
    ARRAY JOIN arrayFilter(l -> l != 0, links) AS link
    GROUP BY link
) AS counted
LEFT JOIN (
    SELECT asns[far_position - 1] AS near, asns[far_position] AS far, arraySort(groupUniqArray(exchange)) AS met_at
    FROM {input}
    ARRAY JOIN exchanges AS exchange, exchange_positions AS far_position
    WHERE {range} AND NOT has_loop AND far_position > 1 AND {in_pass}
    GROUP BY near, far
) AS crossed USING (near, far)`
