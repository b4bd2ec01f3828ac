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

// asColors are pairs of a fill and a stroke, which the ASes take in turn.
var asColors = [][2]string{
	{"#e8f0fe", "#3b6fc4"}, {"#fdf0e1", "#b86a10"}, {"#e6f4ea", "#2e7d46"}, {"#f3e9fb", "#7d4bb0"},
	{"#fde8e8", "#b94444"}, {"#e0f4f4", "#1f7f80"}, {"#f7f4d9", "#7f7414"}, {"#fbe7f3", "#ad3f82"},
}

const dotDefaults = `	rankdir=LR; newrank=true; nodesep=0.22; ranksep=0.32; pad=0.2; bgcolor=white
	fontname=Helvetica; fontsize=14; fontcolor="#24292f"; labelloc=t
	node [shape=box, style="rounded,filled", fillcolor=white, color="#6e7781", fontname=Helvetica, fontsize=10, height=0.3, margin="0.08,0.04"]
	edge [color="#57606a", fontcolor="#57606a", fontname=Helvetica, fontsize=9, arrowsize=0.6]
`

// WriteDOT writes the graph for Graphviz. A link is labelled with its number of
// FIEs, and is the wider the more it has. Addresses with the same origins share a
// box, those inside the prefix are dark, and a dotted line leads from each agent
// to its entry. The same graph always gives the same text.
func (g Graph) WriteDOT(out io.Writer) error {
	var b strings.Builder
	title := "Paths towards " + g.Prefix.String()
	if g.Omitted > 0 {
		title += fmt.Sprintf(" (the busiest %d of %d links)", len(g.Links), int64(len(g.Links))+g.Omitted)
	}
	fmt.Fprintf(&b, "digraph paths {\n\tlabel=%s\n%s", quoteDOT(title), dotDefaults)
	g.writeRouters(&b)
	for i, entry := range g.Entries {
		id := quoteDOT("agent " + entry.Agent)
		if i == 0 || entry.Agent != g.Entries[i-1].Agent {
			fmt.Fprintf(&b, "\t%s [label=%s, shape=ellipse, style=filled, fillcolor=\"#eaeef2\"]\n", id, quoteDOT(entry.Agent))
		}
		fmt.Fprintf(&b, "\t%s -> \"%v\" [style=dotted]\n", id, entry.Addr)
	}
	var most uint64 = 1
	for _, link := range g.Links {
		most = max(most, link.FIEs)
	}
	for _, link := range g.Links {
		// Graphviz lays out badly, or overflows, with large weights.
		share := float64(link.FIEs) / float64(most)
		fmt.Fprintf(&b, "\t\"%v\" -> \"%v\" [label=%d, weight=%.0f, penwidth=%.2f]\n", link.Near, link.Far, link.FIEs, math.Ceil(10*share), 0.6+3*share)
	}
	b.WriteString("}\n")
	_, err := io.WriteString(out, b.String())
	return err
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
			style := ""
			if g.Prefix.Contains(addr) {
				style = ` [fillcolor="#24292f", fontcolor=white]`
			}
			fmt.Fprintf(b, "%s\"%v\"%s\n", margin, addr, style)
		}
		if label != "" {
			b.WriteString("\t}\n")
		}
	}
}

var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

// quoteDOT keeps any text a plain label.
func quoteDOT(text string) string {
	return `"` + dotEscaper.Replace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)) + `"`
}
