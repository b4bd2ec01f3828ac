package fie

import (
	"fmt"
	"io"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"unicode"
)

// asColors are pairs of a fill colour and a line colour, which are assigned to the ASes in turn.
var asColors = [][2]string{
	{"#e8f0fe", "#3b6fc4"}, {"#fdf0e1", "#b86a10"}, {"#e6f4ea", "#2e7d46"}, {"#f3e9fb", "#7d4bb0"},
	{"#fde8e8", "#b94444"}, {"#e0f4f4", "#1f7f80"}, {"#f7f4d9", "#7f7414"}, {"#fbe7f3", "#ad3f82"},
}

const dotDefaults = `	rankdir=LR; newrank=true; nodesep=0.22; ranksep=0.32; pad=0.2; bgcolor=white
	fontname=Helvetica; fontsize=14; fontcolor="#24292f"; labelloc=t
	node [shape=box, style="rounded,filled", fillcolor=white, color="#6e7781", fontname=Helvetica, fontsize=10, height=0.3, margin="0.08,0.04"]
	edge [color="#57606a", fontcolor="#57606a", fontname=Helvetica, fontsize=9, arrowsize=0.6]
`

// The styles of destinations and exchanges.
const (
	darkNode      = `fillcolor="#24292f", fontcolor=white`
	exchangeColor = `"#b35900"`
)

// WriteDOT writes the graph in Graphviz's DOT language. Each link is labelled with its number of FIEs,
// and busier links are wider. Addresses with the same origins share a box, and addresses inside the
// prefix are dark. An address's exchange and place are written below it. A dotted line leads from each
// agent to its [Entry]. The same graph always gives the same text.
func (g Graph) WriteDOT(out io.Writer) error {
	var b strings.Builder
	beginDOT(&b, "Paths towards "+g.Prefix.String(), len(g.Links), g.Omitted)
	g.writeRouters(&b)
	for i, entry := range g.Entries {
		writeEntry(&b, entry.Agent, entry.Addr.String(), i == 0 || entry.Agent != g.Entries[i-1].Agent)
	}
	var most uint64
	for _, link := range g.Links {
		most = max(most, link.FIEs)
	}
	for _, link := range g.Links {
		fmt.Fprintf(&b, "\t\"%v\" -> \"%v\" [label=%d, %s]\n", link.Near, link.Far, link.FIEs, edgeWeight(link.FIEs, most))
	}
	_, err := io.WriteString(out, b.String()+"}\n")
	return err
}

// WriteDOT writes the graph in Graphviz's DOT language. Each edge is labelled with its exchanges
// and its count, and busier edges are wider. An edge across a gap is dashed, and the
// destinations' ASes are dark. A dotted line leads from each agent to its first AS. The same
// graph always gives the same text.
func (g ASGraph) WriteDOT(out io.Writer) error {
	var b strings.Builder
	beginDOT(&b, "AS paths towards "+g.Prefix.String(), len(g.Edges), g.Omitted)
	var (
		asns []uint32
		most uint64
	)
	for _, edge := range g.Edges {
		asns, most = append(asns, edge.Near, edge.Far), max(most, edge.Count)
	}
	for _, entry := range g.Entries {
		asns = append(asns, entry.ASN)
	}
	slices.Sort(asns)
	for _, asn := range slices.Compact(asns) {
		look := fmt.Sprintf("fillcolor=%q, color=%q", asColors[0][0], asColors[0][1])
		if slices.Contains(g.Destinations, asn) {
			look = darkNode
		}
		fmt.Fprintf(&b, "\t\"AS%d\" [fontsize=12, height=0.4, margin=\"0.14,0.05\", %s]\n", asn, look)
	}
	for i, entry := range g.Entries {
		writeEntry(&b, entry.Agent, fmt.Sprint("AS", entry.ASN), i == 0 || entry.Agent != g.Entries[i-1].Agent)
	}
	for _, edge := range g.Edges {
		look := edgeWeight(edge.Count, most)
		if len(edge.Exchanges) > 0 {
			look += ", color=" + exchangeColor + ", fontcolor=" + exchangeColor
		}
		if edge.Gap {
			look += ", style=dashed"
		}
		fmt.Fprintf(&b, "\t\"AS%d\" -> \"AS%d\" [label=%s, %s]\n", edge.Near, edge.Far, quoteDOT(append(slices.Clone(edge.Exchanges), fmt.Sprint(edge.Count))...), look)
	}
	_, err := io.WriteString(out, b.String()+"}\n")
	return err
}

func beginDOT(b *strings.Builder, title string, links int, omitted int64) {
	if omitted > 0 {
		title += fmt.Sprintf(" (the busiest %d of %d links)", links, int64(links)+omitted)
	}
	fmt.Fprintf(b, "digraph paths {\n\tlabel=%s\n%s", quoteDOT(title), dotDefaults)
}

// writeEntry draws the line from an agent to a node, and the agent too if it is new.
func writeEntry(b *strings.Builder, agent, node string, isNew bool) {
	id := quoteDOT("agent " + agent)
	if isNew {
		fmt.Fprintf(b, "\t%s [label=%s, shape=ellipse, style=filled, fillcolor=\"#eaeef2\"]\n", id, quoteDOT(agent))
	}
	fmt.Fprintf(b, "\t%s -> %s [style=dotted]\n", id, quoteDOT(node))
}

// edgeWeight returns the weight and width attributes of an edge, scaled to the busiest edge. Raw counts
// cannot be used, because large weights make Graphviz overflow or lay the graph out badly.
func edgeWeight(count, most uint64) string {
	share := float64(count) / float64(max(most, 1))
	return fmt.Sprintf("weight=%.0f, penwidth=%.2f", math.Ceil(10*share), 0.6+3*share)
}

func (g Graph) writeRouters(b *strings.Builder) {
	groups := map[string][]netip.Addr{}
	for _, addr := range g.addresses() {
		var names []string
		for _, asn := range g.Origins[addr] {
			names = append(names, fmt.Sprint("AS", asn))
		}
		label := strings.Join(names, ", ")
		groups[label] = append(groups[label], addr)
	}
	for i, label := range slices.Sorted(maps.Keys(groups)) {
		margin, colors := "\t", asColors[i%len(asColors)]
		if label != "" {
			margin = "\t\t"
			fmt.Fprintf(b, "\tsubgraph cluster_%d {\n\t\tlabel=%q; fontsize=11; style=\"rounded,filled\"; fillcolor=%q; color=%q; fontcolor=%[4]q\n",
				i, label, colors[0], colors[1])
		}
		for _, addr := range groups[label] {
			fmt.Fprintf(b, "%s\"%v\"%s\n", margin, addr, g.routerAttributes(addr))
		}
		if label != "" {
			b.WriteString("\t}\n")
		}
	}
}

// routerAttributes returns a router's list of DOT attributes, or "" if it has none.
func (g Graph) routerAttributes(addr netip.Addr) string {
	var attributes []string
	lines := slices.DeleteFunc([]string{addr.String(), g.Exchanges[addr], g.Places[addr]}, func(line string) bool { return line == "" })
	if len(lines) > 1 {
		attributes = append(attributes, "label="+quoteDOT(lines...))
	}
	if g.Exchanges[addr] != "" {
		attributes = append(attributes, "penwidth=2, color="+exchangeColor)
	}
	if g.Prefix.Contains(addr) {
		attributes = append(attributes, darkNode)
	}
	if attributes == nil {
		return ""
	}
	return " [" + strings.Join(attributes, ", ") + "]"
}

var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

// quoteDOT joins lines into a quoted DOT string, and escapes them so that Graphviz shows them literally.
func quoteDOT(lines ...string) string {
	escaped := make([]string, len(lines))
	for i, line := range lines {
		escaped[i] = dotEscaper.Replace(strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return unicode.ReplacementChar
			}
			return r
		}, line))
	}
	return `"` + strings.Join(escaped, `\n`) + `"`
}
