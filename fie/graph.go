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
)

// DefaultMaxLinks is about as many links as a picture can show.
const DefaultMaxLinks = 500

// PathsOptions configures [Paths]. The zero value works.
type PathsOptions struct {
	Filter    Filter
	Selection Selection // default all FIEs
	// Origins groups the routers by AS; by default they are not grouped. A lookup.Set also gives their
	// exchanges and places. If the set has several snapshots, it uses those nearest to the graph's
	// latest measurement.
	Origins  Origins
	MaxLinks int // the graph keeps only this many links, the busiest; default DefaultMaxLinks
}

// A Graph is the links seen on the way to a prefix. [Paths] returns it.
type Graph struct {
	Prefix  netip.Prefix
	Links   []Link                  // the busiest first
	Omitted int64                   // the number of links dropped because of [PathsOptions.MaxLinks]
	Entries []Entry                 // sorted by agent
	Origins map[netip.Addr][]uint32 // each address's origin ASes, if any; for an address at an exchange, the member AS

	Exchanges map[netip.Addr]string // the exchange of each address that is at one; nil if there are none
	Places    map[netip.Addr]string // each address's place, such as "Paris, FR"; nil if none is known
}

// A Link is an edge of a [Graph].
type Link struct {
	Near, Far netip.Addr
	FIEs      uint64
}

// An Entry is where an agent's paths enter a [Graph]: a near address at the lowest TTL among the agent's FIEs.
type Entry struct {
	Agent string // the agent's name or address, as described at [Analysis]
	Addr  netip.Addr
	TTL   uint8
}

// Paths returns the graph of the FIEs whose destination lies in a prefix of any length. Like an
// [Analysis], it uses only the FIEs that are selected, show forwarding and pass the filter. It fails
// if there are none. The statistics count FIEs read and links kept.
func Paths(ctx context.Context, db *store.Store, fies string, prefix netip.Prefix, options PathsOptions) (Graph, mpat.Stats, error) {
	g := Graph{Prefix: prefix.Masked(), Origins: map[netip.Addr][]uint32{}}
	stats, err := mpat.Measure(ctx, func(ctx context.Context) error {
		table, err := db.Describe(ctx, fies)
		if err != nil {
			return err
		}
		in, err := graphInput(table, prefix, options)
		if err != nil {
			return err
		}
		if in, err = narrow(ctx, db, in); err != nil {
			return err
		}
		if err := g.readLinks(ctx, db, graphLinksQuery(in, options)); err != nil {
			return err
		}
		if len(g.Links) == 0 {
			return nothingToDraw(fies, "links", g.Prefix, options.Selection)
		}
		mpat.Advance(ctx, 0, int64(len(g.Links)))
		mpat.Count(ctx, LessBusyLinks, g.Omitted)
		return g.readEntries(ctx, db, in)
	})
	if err != nil {
		return Graph{}, stats, err
	}
	return g, stats, nil
}

func nothingToDraw(table, what string, prefix netip.Prefix, selection Selection) error {
	if selection.isAll() {
		return fmt.Errorf("%s has no %s towards %v", schema.Quote(table), what, prefix)
	}
	return fmt.Errorf("%s has no %s towards %v in the selection (%v)", schema.Quote(table), what, prefix, selection)
}

// PathsSQL returns the query from which [Paths] takes its links. It needs no database.
func PathsSQL(fies schema.Table, prefix netip.Prefix, options PathsOptions) (string, error) {
	in, err := graphInput(fies, prefix, options)
	if err != nil {
		return "", err
	}
	return graphLinksQuery(in, options), nil
}

func (o PathsOptions) check(prefix netip.Prefix) error {
	switch {
	case !prefix.IsValid():
		return errors.New("a graph needs a valid prefix")
	case o.MaxLinks < 0:
		return fmt.Errorf("MaxLinks is %d; it must not be negative", o.MaxLinks)
	}
	return o.Selection.Validate()
}

// graphInput returns a reading of the selected FIEs towards a prefix.
func graphInput(table schema.Table, prefix netip.Prefix, options PathsOptions) (reading, error) {
	if err := options.check(prefix); err != nil {
		return reading{}, err
	}
	inputs, err := newReadings([]string{table.Name}, []schema.Table{table}, options.Filter, options.Selection)
	if err != nil {
		return reading{}, err
	}
	inputs[0].scope = sqltext.And(towards(table, prefix), options.Selection.condition())
	return inputs[0], nil
}

func graphLinksQuery(in reading, options PathsOptions) string {
	set, other := splitOrigins(options.Origins)
	set = set.At("latest")
	asns := set.ASNs
	if other != nil {
		asns = other.Origins
	}
	place := func(addr string) string {
		return fmt.Sprintf("arrayStringConcat(arrayFilter(word -> word != '', [%s, %s]), ', ')", set.City(addr), set.Country(addr))
	}
	answers := func(side string) string {
		return fmt.Sprintf(",\n    %s AS %s_asns,\n    %s AS %[2]s_exchange,\n    %[4]s AS %[2]s_place", asns(side), side, set.Exchange(side), place(side))
	}
	return fmt.Sprintf(graphLinksSQL, answers("near")+answers("far"), set.MeasurementTime("platform_name", "measurement"),
		indent(in.forwarding(in.table, in.scope, "near", "far", "platform_name", "measurement"), 2), cmp.Or(options.MaxLinks, DefaultMaxLinks))
}

// towards is the condition that the destination of a table's row lies in a prefix.
func towards(table schema.Table, prefix netip.Prefix) string {
	destination := "destination_address" // left bare if possible, since wrapping a column in toIPv6 disables its index
	if column, _ := table.Column(destination); column.Type != "IPv6" {
		destination = "toIPv6(" + destination + ")"
	}
	condition := sqltext.Within(destination, prefix)
	if prefix.Addr().Is6() && !prefix.Addr().Is4In6() {
		condition += " AND NOT (" + sqltext.InIPv4Range(destination) + ")" // an IPv6 prefix such as ::/0 would also contain the mapped IPv4 addresses
	}
	return condition
}

const graphLinksSQL = `SELECT near, far, fies, links%s
FROM (
    SELECT near, far, count() AS fies, count() OVER () AS links, max(max(%s)) OVER () AS latest
    FROM (%s
    )
    GROUP BY near, far
    ORDER BY fies DESC, near, far
    LIMIT %d
)
ORDER BY fies DESC, near, far`

// graphEntriesSQL finds the addresses at each agent's lowest TTL in one pass, without holding the
// other addresses in memory.
const graphEntriesSQL = `SELECT %s AS agent, arrayJoin(lowest.2) AS addr, lowest.1 AS ttl
FROM (
    SELECT name, id, (min(near_ttl), groupUniqArrayArgMin(near, near_ttl)) AS lowest
    FROM (%s
    )
    GROUP BY name, id
)
ORDER BY agent, addr`

// maxListedRouters keeps the list of a graph's routers well inside the server's limit on a query's size.
const maxListedRouters = 1000

// narrow counts the FIEs of a graph and runs [survey] on them. It searches the table for these FIEs
// once, and adds their near addresses to the reading's scope unless there are too many. The table is
// sorted by near address, so later queries can use the index.
func narrow(ctx context.Context, db *store.Store, in reading) (reading, error) {
	conditions, terms := in.filter.counts(), "count()"
	reasons := slices.Sorted(maps.Keys(conditions))
	for _, reason := range reasons {
		terms += ", countIf(" + conditions[reason] + ")"
	}
	var (
		counts  []uint64
		routers []string
	)
	query := fmt.Sprintf("SELECT [%s], arrayMap(a -> toString(a), groupUniqArray(%d)(near_reply_address)) FROM %s WHERE %s", terms, maxListedRouters, in.table, in.scope)
	if err := db.Conn().QueryRow(ctx, query).Scan(&counts, &routers); err != nil {
		return reading{}, err
	}
	mpat.Advance(ctx, int64(counts[0]), 0)
	for i, reason := range reasons {
		mpat.Count(ctx, reason, int64(counts[i+1]))
	}
	if len(routers) < maxListedRouters {
		in.scope = sqltext.And(sqltext.In("near_reply_address", routers), in.scope)
	}
	inputs := []reading{in}
	_, err := survey(ctx, db, inputs)
	if err != nil { // a selected measurement may not have probed this prefix, so check the selection against the whole table
		inputs[0].scope = ""
		_, err = survey(ctx, db, inputs)
		inputs[0].scope = in.scope
	}
	return inputs[0], err
}

func (g *Graph) readLinks(ctx context.Context, db *store.Store, query string) error {
	var rows []struct {
		Near     netip.Addr `ch:"near"`
		Far      netip.Addr `ch:"far"`
		FIEs     uint64     `ch:"fies"`
		Links    uint64     `ch:"links"`
		NearASNs []uint32   `ch:"near_asns"`
		FarASNs  []uint32   `ch:"far_asns"`

		NearExchange string `ch:"near_exchange"`
		FarExchange  string `ch:"far_exchange"`
		NearPlace    string `ch:"near_place"`
		FarPlace     string `ch:"far_place"`
	}
	err := db.Conn().Select(ctx, &rows, query)
	for _, row := range rows {
		link := Link{row.Near.Unmap(), row.Far.Unmap(), row.FIEs}
		g.Links, g.Omitted = append(g.Links, link), int64(row.Links)-int64(len(rows))
		g.Origins[link.Near], g.Origins[link.Far] = row.NearASNs, row.FarASNs
		g.Exchanges = withText(withText(g.Exchanges, link.Near, row.NearExchange), link.Far, row.FarExchange)
		g.Places = withText(withText(g.Places, link.Near, row.NearPlace), link.Far, row.FarPlace)
	}
	maps.DeleteFunc(g.Origins, func(_ netip.Addr, asns []uint32) bool { return len(asns) == 0 })
	return err
}

// withText adds an address's text, unless it is empty, to a map that may be nil.
func withText(texts map[netip.Addr]string, addr netip.Addr, text string) map[netip.Addr]string {
	if text == "" {
		return texts
	}
	if texts == nil {
		texts = map[netip.Addr]string{}
	}
	texts[addr] = text
	return texts
}

func (g *Graph) readEntries(ctx context.Context, db *store.Store, in reading) error {
	query := fmt.Sprintf(graphEntriesSQL, agentColumn(false), indent(in.forwarding(in.table, in.scope, "name", "id", "near", "near_ttl"), 2))
	var rows []struct {
		Agent string     `ch:"agent"`
		Addr  netip.Addr `ch:"addr"`
		TTL   uint8      `ch:"ttl"`
	}
	err := db.Conn().Select(ctx, &rows, query)
	drawn := g.addresses()
	for _, row := range rows {
		if _, found := slices.BinarySearchFunc(drawn, row.Addr.Unmap(), netip.Addr.Compare); found {
			g.Entries = append(g.Entries, Entry{row.Agent, row.Addr.Unmap(), row.TTL})
		}
	}
	return err
}

// addresses returns the distinct addresses of the links, sorted.
func (g Graph) addresses() []netip.Addr {
	var all []netip.Addr
	for _, link := range g.Links {
		all = append(all, link.Near, link.Far)
	}
	slices.SortFunc(all, netip.Addr.Compare)
	return slices.Compact(all)
}
