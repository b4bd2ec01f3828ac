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
	Selection Selection // default all paths; a path's time is the time of its first reply

	ChunkRows int // the work is split into one chunk for this many paths, up to eight chunks; default 500,000
	Workers   int // chunks computed at once; default the server's cores, up to 6
}

// ASLinks finds the pairs of ASes that are adjacent in a table or view of [ASPaths]. For each link it
// writes the exchanges at which the two ASes met, the numbers of traces, agents and measurements, the
// platforms, and when the link was first and last seen. The layout is [schema.ASLinks].
//
// Links are directed. No link is inferred across a gap, or from a path with an AS loop. Agents and
// measurements are counted in the same way as in [Links].
//
// The work is done in the server. The write is all or nothing, and an interrupted run resumes when it
// is repeated. The statistics count the selected paths as read and the links as written.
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
		InPasses:   true, // no key can split the paths, since the same link lies on paths to many destinations
		ChunkRows:  options.ChunkRows,
		Workers:    options.Workers,
	})
}

// ASLinksSQL returns the query that [ASLinks] runs on the table paths. It needs no database.
func ASLinksSQL(paths string, selection Selection) (string, error) {
	slice := store.WholeSlice(paths)
	slice.Where = selection.conditionAt(pathTimeSQL)
	return asLinksQuery(slice), selection.Validate()
}

const pathTimeSQL = "toUInt32(first_seen)"

// checkSelectedPaths returns an error if the selection matches no path, or names a measurement that
// has no path or exists on several platforms.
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
		"{agent}", agentLabel("agent_name", "toLowCardinality(source_address)"), "{input}", slice.Inputs[0], "{range}", slice.Where, "{in_pass}", inPass,
	).Replace(asLinksSQL)
}

// asLinksSQL packs a link's two AS numbers into one UInt64 for grouping. It collects the exchanges in
// a separate subquery, since few links have any.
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
