package fie

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

// An ASGraph is the graph of the ASes seen on the way to a prefix. [ASLevel] returns it.
type ASGraph struct {
	Prefix       netip.Prefix
	Edges        []ASEdge  // the busiest first
	Omitted      int64     // the number of edges dropped because of [PathsOptions.MaxLinks]
	Entries      []ASEntry // sorted by agent
	Destinations []uint32  // the ASes of the destinations, sorted
}

// An ASEdge leads from an AS to the next one that was seen.
type ASEdge struct {
	Near      uint32   `ch:"near"`
	Far       uint32   `ch:"far"`
	Gap       bool     `ch:"gap"`    // unknown hops lie between the two ASes, so they may not be neighbours
	Exchanges []string `ch:"met_at"` // the exchanges at which the two ASes met, sorted by name
	Count     uint64   `ch:"traces"` // the number of paths, or of FIEs, that have this edge
}

// An ASEntry is the first AS on one or more of an agent's paths.
type ASEntry struct {
	Agent string `ch:"agent"`
	ASN   uint32 `ch:"asn"`
}

// maxRouterLinks limits the links between addresses that are read to build an [ASGraph] from FIEs.
const maxRouterLinks = 1_000_000

// ASLevel returns the graph of the ASes on the way to a prefix of any length. It fails if it finds no
// AS. The table may hold AS paths or FIEs.
//
// From a table written by [ASPaths], it uses the paths that have no AS loop, and marks their gaps.
// These paths already consist of ASes, so the options must have neither Origins nor a Filter.
//
// From a table of FIEs, it builds the graph of [Paths] and merges the routers of each AS, so it needs
// Origins. This graph has some limits:
//
//   - FIEs are not joined into paths, so no edge crosses a silent hop, or an address that does not
//     have exactly one origin AS.
//   - An agent whose first address is private is drawn only with [NoPrivate].
//   - If the member that uses an exchange's address is unknown, the address gets the AS of its next
//     hops, provided that they are all in the same AS.
func ASLevel(ctx context.Context, db *store.Store, table string, prefix netip.Prefix, options PathsOptions) (ASGraph, mpat.Stats, error) {
	g := ASGraph{Prefix: prefix.Masked()}
	stats, err := mpat.Measure(ctx, func(ctx context.Context) error {
		input, err := db.Describe(ctx, table)
		if err != nil {
			return err
		}
		if err = checkASLevel(input, prefix, options); err != nil {
			return err
		}
		if holdsASPaths(input) {
			err = g.readPaths(ctx, db, input, options.Selection)
		} else {
			err = g.readRouters(ctx, db, table, options)
		}
		if err != nil {
			return err
		}
		if len(g.Edges)+len(g.Entries) == 0 {
			return nothingToDraw(table, "ASes", g.Prefix, options.Selection)
		}
		g.keepBusiest(cmp.Or(options.MaxLinks, DefaultMaxLinks))
		mpat.Advance(ctx, 0, int64(len(g.Edges)))
		mpat.Count(ctx, LessBusyLinks, g.Omitted)
		return nil
	})
	if err != nil {
		return ASGraph{}, stats, err
	}
	return g, stats, nil
}

// ASLevelSQL returns the query from which [ASLevel] takes its edges. It needs no database.
func ASLevelSQL(input schema.Table, prefix netip.Prefix, options PathsOptions) (string, error) {
	if err := checkASLevel(input, prefix, options); err != nil {
		return "", err
	}
	if holdsASPaths(input) {
		return fmt.Sprintf(asEdgesSQL, schema.Quote(input.Name), drawnPaths(input, prefix, options.Selection)), nil
	}
	options.MaxLinks = maxRouterLinks
	return PathsSQL(input, prefix, options)
}

func holdsASPaths(table schema.Table) bool {
	return schema.CheckReadable(schema.ASPaths(), table) == nil
}

func checkASLevel(input schema.Table, prefix netip.Prefix, options PathsOptions) error {
	set, other := splitOrigins(options.Origins)
	switch ofPaths := holdsASPaths(input); {
	case ofPaths && (other != nil || set.Tables() != lookup.Tables{} || options.Filter != 0):
		return fmt.Errorf("%s holds AS paths, to which neither look-ups nor a filter apply", schema.Quote(input.Name))
	case !ofPaths && other == nil && set.Table() == "":
		return errors.New("a graph of ASes needs either a table of AS paths, or a table of FIEs and a table of prefixes")
	}
	return options.check(prefix)
}

func drawnPaths(paths schema.Table, prefix netip.Prefix, selection Selection) string {
	return sqltext.And(towards(paths, prefix), selection.conditionAt(pathTimeSQL)) + " AND NOT has_loop AND notEmpty(asns)"
}

const asEdgesSQL = `SELECT near, far, toBool(previous = 0) AS gap, count() AS traces,
    arraySort(groupUniqArrayArray(arrayFilter((name, at) -> at = far_position, exchanges, exchange_positions))) AS met_at
FROM %s
ARRAY JOIN arrayShiftRight(arrayFill(n -> n != 0, asns), 1) AS near, arrayShiftRight(asns, 1) AS previous, asns AS far, arrayEnumerate(asns) AS far_position
WHERE %s AND near != 0 AND far != 0
GROUP BY near, far, gap`

func (g *ASGraph) readPaths(ctx context.Context, db *store.Store, paths schema.Table, selection Selection) error {
	if err := checkSelectedPaths(ctx, db, paths.Name, selection); err != nil {
		return err
	}
	table, drawn := schema.Quote(paths.Name), drawnPaths(paths, g.Prefix, selection)
	if err := db.Conn().Select(ctx, &g.Edges, fmt.Sprintf(asEdgesSQL, table, drawn)); err != nil {
		return err
	}
	err := db.Conn().Select(ctx, &g.Entries, fmt.Sprintf("SELECT DISTINCT toString(%s) AS agent, asns[1] AS asn FROM %s WHERE %s",
		agentLabel("agent_name", "source_address"), table, drawn))
	if err != nil {
		return err
	}
	var read uint64
	err = db.Conn().QueryRow(ctx, "SELECT count(), groupUniqArrayIf(destination_asn, destination_asn != 0) FROM "+table+" WHERE "+drawn).Scan(&read, &g.Destinations)
	mpat.Advance(ctx, int64(read), 0)
	return err
}

func (g *ASGraph) readRouters(ctx context.Context, db *store.Store, fies string, options PathsOptions) error {
	options.MaxLinks = maxRouterLinks
	routers, stats, err := Paths(ctx, db, fies, g.Prefix, options)
	if err != nil {
		return err
	}
	mpat.Advance(ctx, stats.Read, 0)
	if routers.Omitted > 0 {
		return fmt.Errorf("more than %d links lead towards %v; draw a longer prefix, or a table of AS paths", maxRouterLinks, g.Prefix)
	}
	asns := routers.singleASNs()
	// Some exchange addresses are reached from inside their member's own AS. The path then crosses the
	// exchange on the link after that address, and not on the link before it.
	leadsOut := map[netip.Addr]bool{}
	for _, link := range routers.Links {
		leadsOut[link.Far] = leadsOut[link.Far] || asns[link.Near] == asns[link.Far]
	}
	edges := map[[2]uint32]ASEdge{}
	for _, link := range routers.Links {
		near, far := asns[link.Near], asns[link.Far]
		if near == 0 || far == 0 || near == far {
			continue
		}
		edge := edges[[2]uint32{near, far}]
		edge.Near, edge.Far, edge.Count = near, far, edge.Count+link.FIEs
		exchange := routers.Exchanges[link.Far]
		if exchange == "" && leadsOut[link.Near] {
			exchange = routers.Exchanges[link.Near]
		}
		if i, found := slices.BinarySearch(edge.Exchanges, exchange); !found && exchange != "" {
			edge.Exchanges = slices.Insert(edge.Exchanges, i, exchange)
		}
		edges[[2]uint32{near, far}] = edge
	}
	g.Edges = slices.Collect(maps.Values(edges))
	for _, entry := range routers.Entries {
		if asn := asns[entry.Addr]; asn != 0 {
			g.Entries = append(g.Entries, ASEntry{entry.Agent, asn})
		}
	}
	for addr, asn := range asns {
		if asn != 0 && g.Prefix.Contains(addr) {
			g.Destinations = append(g.Destinations, asn)
		}
	}
	return nil
}

// singleASNs maps each address to its AS, or to 0 if it does not have exactly one. An exchange's
// address without an AS gets the AS that all its next hops share.
func (g Graph) singleASNs() map[netip.Addr]uint32 {
	asns, fromNextHops := map[netip.Addr]uint32{}, map[netip.Addr]uint32{}
	for addr, origins := range g.Origins {
		if len(origins) == 1 {
			asns[addr] = origins[0]
		}
	}
	for _, link := range g.Links {
		if g.Exchanges[link.Near] == "" || asns[link.Near] != 0 {
			continue
		}
		if other, seen := fromNextHops[link.Near]; seen && other != asns[link.Far] {
			fromNextHops[link.Near] = 0
		} else {
			fromNextHops[link.Near] = asns[link.Far]
		}
	}
	maps.Copy(asns, fromNextHops)
	return asns
}

// keepBusiest sorts the graph's lists and keeps only the given number of edges. If it drops edges, it
// also drops the entries whose AS is on no remaining edge.
func (g *ASGraph) keepBusiest(edges int) {
	slices.SortFunc(g.Edges, func(a, b ASEdge) int {
		order := cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Near, b.Near), cmp.Compare(a.Far, b.Far))
		if order == 0 && a.Gap != b.Gap {
			return map[bool]int{false: -1, true: 1}[a.Gap]
		}
		return order
	})
	if len(g.Edges) > edges {
		g.Edges, g.Omitted = g.Edges[:edges], int64(len(g.Edges)-edges)
		g.Entries = slices.DeleteFunc(g.Entries, func(entry ASEntry) bool {
			return !slices.ContainsFunc(g.Edges, func(e ASEdge) bool { return e.Near == entry.ASN || e.Far == entry.ASN })
		})
	}
	slices.SortFunc(g.Entries, func(a, b ASEntry) int { return cmp.Or(cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.ASN, b.ASN)) })
	slices.Sort(g.Destinations)
	g.Entries, g.Destinations = slices.Compact(g.Entries), slices.Compact(g.Destinations)
}
