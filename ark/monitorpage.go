package ark

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/mpat-go/mpat"
)

const (
	monitorTableID = "list-monitors"
	monitorCells   = 6 // name, activation, city, country, AS number, organisation
	asnCell        = 4

	maxPage = 16 << 20 // bytes, with room for the images in a saved page
	maxTags = 250_000  // a monitor's row has about 30, and each takes a node of the tree
)

var monitorNamePattern = regexp.MustCompile(`(?i)^[a-z][a-z0-9]*-[a-z]{2}$`)

func parseMonitorPage(ctx context.Context, content []byte) ([]Monitor, error) {
	content, err := withoutFormatting(content)
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(bytes.ToLower(content), []byte("<table")) {
		// A user may have copied only the tbody from the browser. An HTML parser ignores its tags outside a table.
		content = append([]byte("<table>"), content...)
	}
	page, err := html.Parse(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	var rows []row
	for i, cells := range tableRows(findMonitorTable(page)) {
		place := fmt.Sprint("table row ", i+1)
		switch {
		case isBlank(cells), isTotal(cells, 0):
		case len(cells) < monitorCells:
			mpat.Count(ctx, ShortTableRows, 1)
			mpat.Announce(ctx, fmt.Sprintf("skipped %s, which has %d of the %d cells needed: %.60q", place, len(cells), monitorCells, strings.Join(cells, " | ")))
		case !isHeading(cells):
			rows = append(rows, row{place, cells[:monitorCells]})
		}
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("no table of monitors (id %q); the page fills it with JavaScript, so copy it from the browser's inspector", monitorTableID)
	}
	if !slices.ContainsFunc(rows, func(r row) bool { return r.cells[asnCell] == "" || parseASNs(r.cells[asnCell]) != nil }) {
		return nil, errors.New("the table's fifth column holds no AS numbers; its columns must be name, activation, city, country, AS number and organisation")
	}
	if err := checkNames(rows); err != nil {
		return nil, err
	}
	monitors := make([]Monitor, len(rows))
	for i, r := range rows {
		c := r.cells
		monitors[i] = Monitor{Name: c[0], Activation: c[1], City: c[2], Country: c[3], ASN: c[asnCell], Organization: c[5]}
	}
	return monitors, nil
}

// An HTML parser reopens each unclosed formatting tag in every later paragraph. So a small
// page with such tags could give a huge tree.
var formattingTags = []atom.Atom{
	atom.A, atom.B, atom.Big, atom.Code, atom.Em, atom.Font, atom.I, atom.Nobr, atom.S, atom.Small, atom.Strike, atom.Strong, atom.Tt, atom.U,
}

// withoutFormatting removes the formattingTags from a page. It fails if the page has more than maxTags tags.
func withoutFormatting(page []byte) ([]byte, error) {
	plain := make([]byte, 0, len(page))
	tokens := html.NewTokenizer(bytes.NewReader(page))
	for tags := 0; tokens.Next() != html.ErrorToken; {
		before := len(plain)
		if plain = append(plain, tokens.Raw()...); bytes.HasPrefix(plain[before:], []byte("<")) {
			tags++
		}
		if tags > maxTags {
			return nil, fmt.Errorf("the page is over the limit of %d tags; copy the table alone", maxTags)
		}
		if name, _ := tokens.TagName(); slices.Contains(formattingTags, atom.Lookup(name)) {
			plain = plain[:before]
		}
	}
	return plain, nil
}

// isHeading recognises a header row that uses td in place of th.
func isHeading(cells []string) bool {
	return !monitorNamePattern.MatchString(cells[0]) && cells[asnCell] != "" && !strings.ContainsAny(cells[asnCell], "0123456789")
}

// findMonitorTable returns the element with the table's id or else the table of
// the first row that reads like a monitor, or nil.
func findMonitorTable(page *html.Node) *html.Node {
	var likely *html.Node
	for node := range page.Descendants() {
		if slices.Contains(node.Attr, html.Attribute{Key: "id", Val: monitorTableID}) {
			return node
		}
		if likely == nil && node.DataAtom == atom.Tr {
			if cells := rowCells(node); len(cells) >= monitorCells && monitorNamePattern.MatchString(cells[0]) {
				likely = node.Parent.Parent // the parser puts every tr in a section
			}
		}
	}
	return likely
}

// tableRows returns the cells of each row below a node, but not of tables in cells.
func tableRows(node *html.Node) [][]string {
	if node == nil {
		return nil
	}
	if node.DataAtom == atom.Tr {
		return [][]string{rowCells(node)}
	}
	var rows [][]string
	for child := range node.ChildNodes() {
		rows = append(rows, tableRows(child)...)
	}
	return rows
}

// rowCells returns the text of a row's cells, or nil for a row of th alone.
func rowCells(tr *html.Node) []string {
	var cells []string
	hasData := false
	for cell := range tr.ChildNodes() {
		if cell.DataAtom == atom.Td || cell.DataAtom == atom.Th {
			cells = append(cells, visibleText(cell))
			hasData = hasData || cell.DataAtom == atom.Td
		}
	}
	if !hasData {
		return nil
	}
	cells[0] = strings.Trim(cells[0], "★ ") // the star marks hardware that the host supplied
	return cells
}

func visibleText(cell *html.Node) string {
	var text strings.Builder
	for node := range cell.Descendants() {
		switch {
		case node.DataAtom == atom.Br:
			text.WriteByte(' ')
		case node.Type == html.TextNode && node.Parent.DataAtom != atom.Script && node.Parent.DataAtom != atom.Style:
			text.WriteString(node.Data)
		}
	}
	return strings.Join(strings.Fields(text.String()), " ")
}
