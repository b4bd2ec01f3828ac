package ark

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/text"
)

const (
	headerLines = 100     // how far down a table its header may stand
	maxTable    = 1 << 20 // bytes; a real list has about 100 bytes for each monitor
)

// totalName matches the name in the row of sums that a spreadsheet adds.
var totalName = regexp.MustCompile(`(?i)^\s*((grand|sub) ?)?(totals?|sum)([\s:(]|$)`)

// A column lists the headings that it may have, the usual one first.
type column []string

// A row holds the trimmed cells of the wanted columns.
type row struct {
	place string // for messages, such as "line 3"
	cells []string
}

var errNoHeader = errors.New("no header")

// parseTable reads a table whose cells are separated by commas, semicolons, tabs or "|". It looks
// for a header line with the required columns, and returns the rows below it. A row's cells are
// in the order of required and then optional. The first column must be the monitor's name, which
// must be unique, and the second its AS number.
func parseTable(content []byte, required, optional []column) ([]row, error) {
	line := 0
	for header := range bytes.Lines(content) {
		if line++; line > headerLines || len(header) > maxTable {
			break
		}
		for _, separator := range ",;\t|" {
			headings, _ := newCSVReader(header, separator).Read() // a line that does not parse cannot be the header
			places := locate(headings, slices.Concat(required, optional))
			if slices.Contains(places[:len(required)], -1) {
				continue
			}
			if len(content) > maxTable {
				return nil, text.TooLarge(maxTable)
			}
			return parseRows(newCSVReader(content, separator), line-1, places, slices.Max(places[:len(required)])+1)
		}
		content = content[len(header):]
	}
	var names []string
	for _, c := range required {
		names = append(names, c[0])
	}
	return nil, fmt.Errorf("%w with the columns %s", errNoHeader, strings.Join(names, ", "))
}

func newCSVReader(content []byte, separator rune) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(content))
	r.Comma, r.FieldsPerRecord = separator, -1
	r.TrimLeadingSpace = separator != '\t'
	r.LazyQuotes = separator == '|' // CAIDA's list does not quote
	return r
}

// locate returns the place of each column among the headings, or -1.
func locate(headings []string, columns []column) []int {
	squeeze := strings.NewReplacer("#", "", "_", "", "-", "", " ", "")
	places := make([]int, len(columns))
	for i, c := range columns {
		places[i] = slices.IndexFunc(headings, func(heading string) bool {
			return slices.Contains(c, squeeze.Replace(strings.ToLower(strings.TrimSpace(heading))))
		})
	}
	return places
}

// parseRows reads a table that starts with its header, which has linesAbove lines above it in the file.
func parseRows(r *csv.Reader, linesAbove int, places []int, fewestCells int) ([]row, error) {
	header, _ := r.Read() // it was read before
	var rows []row
	for {
		record, err := r.Read()
		if errors.Is(err, io.EOF) {
			return rows, checkNames(rows)
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("line %d: %w", linesAbove+bad.StartLine, bad.Err)
		}
		line, _ := r.FieldPos(0)
		line += linesAbove
		switch {
		case isBlank(record), strings.HasPrefix(record[0], "#"), slices.Equal(record, header), isTotal(record, places[0]):
			continue
		case len(record) < fewestCells, len(record) > len(header) && !isBlank(record[len(header):]):
			return nil, fmt.Errorf("line %d has %d cells, but the header has %d", line, len(record), len(header))
		}
		cells := make([]string, len(places))
		for i, place := range places {
			if place >= 0 && place < len(record) {
				cells[i] = strings.TrimSpace(record[place])
				if rest, ok := strings.CutPrefix(cells[i], "'"); ok && isFormula(rest) {
					cells[i] = rest
				}
			}
		}
		if cells[1], err = restoreASN(cells[1]); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		rows = append(rows, row{fmt.Sprint("line ", line), cells})
	}
}

// How a spreadsheet or pandas may write a whole number.
var (
	withDecimals = regexp.MustCompile(`^(\d+)[.,]00?$`)
	formatted    = regexp.MustCompile(`(?i)^(\d{1,3}([,.'’\pZ]\d{3})+([.,]0+)?|[\d.,]+e\+?\d+)$`)
)

// restoreASN undoes a spreadsheet's formatting of an AS number, which would otherwise be
// copied into every result. It refuses an exponent, which may have lost digits, and "1,103",
// which may be two ASes.
func restoreASN(cell string) (string, error) {
	if formatted.MatchString(cell) {
		return "", fmt.Errorf("the AS number is %q; %s", cell, asnAdvice)
	}
	return withDecimals.ReplaceAllString(cell, "$1"), nil
}

func isBlank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

// isTotal reports whether a row is a spreadsheet's row of sums. Its label may be in the name's cell
// or in the first cell. A row that has a monitor's name is never a total.
func isTotal(cells []string, nameCell int) bool {
	name := ""
	if nameCell < len(cells) {
		name = strings.TrimSpace(cells[nameCell])
	}
	return totalName.MatchString(name) || totalName.MatchString(cells[0]) && !strings.ContainsFunc(name, unicode.IsLetter)
}

func checkNames(rows []row) error {
	places := make(map[string]string, len(rows))
	for _, r := range rows {
		name := strings.ToLower(r.cells[0])
		switch first, seen := places[name]; {
		case name == "":
			return fmt.Errorf("%s has no monitor name", r.place)
		case seen:
			return fmt.Errorf("monitor %s is listed twice, in %s and %s", r.cells[0], first, r.place)
		case strings.ContainsRune(strings.Join(r.cells, ""), utf8.RuneError):
			return fmt.Errorf("%s: %w", r.place, text.ErrEncoding)
		}
		places[name] = r.place
	}
	return nil
}

// isFormula reports whether a spreadsheet would evaluate a cell.
func isFormula(cell string) bool { return len(cell) > 1 && strings.ContainsAny(cell[:1], "=+-@") }

// writeTable atomically replaces a file with CSV. It puts an apostrophe before a cell that a
// spreadsheet would evaluate as a formula, and parseTable removes it again.
func writeTable(path string, records [][]string) error {
	if files.IsCompressedName(path) { // the user probably left out the output, so this names an input
		return fmt.Errorf("cannot write %s: the output is plain CSV, so it needs a name such as out.csv", path)
	}
	for _, record := range records {
		for i, cell := range record {
			if isFormula(cell) {
				record[i] = "'" + cell
			}
		}
	}
	file, err := files.Create(path)
	if err != nil {
		return err
	}
	if err := csv.NewWriter(file).WriteAll(records); err != nil {
		return errors.Join(err, file.Abort())
	}
	return file.Commit()
}
