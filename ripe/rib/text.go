package rib

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// errNoLineEnd guards against a truncated file whose last line still parses, as when AS 13335
// is cut to 133.
var errNoLineEnd = errors.New("the last line has no line end, so the file may be cut short; if it is whole, add one")

// A textFormat has a line for each route, or for each origin of a prefix.
type textFormat struct {
	// fits reports whether a line has the format's shape.
	fits func(l line) bool
	// newParser returns a parser for the lines of one file.
	newParser func(to *table) lineParser
}

// A lineParser holds the callbacks for one file: row for each line of data, comment for each
// comment, and end after the last line. Only row is required.
type lineParser struct {
	row     func(l line) error
	comment func(text string) error
	end     func() error
}

// recognizes checks whether the first line of data, after any comments and headings, fits the
// format.
func (f textFormat) recognizes(head []byte) bool {
	l, found := firstLine(head, func(l line) bool { return l.isData() && !l.isHeading() })
	return found && f.fits(l)
}

func (f textFormat) read(content *bufio.Reader, to *table) error {
	parser, started := f.newParser(to), false
	for l, err := range lines(content) {
		switch {
		case err != nil:
			return err
		case l.isComment() && parser.comment != nil:
			err = parser.comment(strings.TrimSpace(l.text[1:]))
		case !l.isData():
		case !started && l.isHeading():
			to.counts[HeadingLines]++
		default:
			started, err = true, parser.row(l)
			if l.unended && !l.isJSON() { // a JSON object shows where it ends
				err = errors.Join(err, errNoLineEnd)
			}
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", l.number, err)
		}
	}
	if parser.end != nil {
		return parser.end()
	}
	return nil
}

// A line is one line of a text table.
type line struct {
	number  int
	text    string // without spaces at either end
	unended bool   // the file stops where the line end should be
}

// lines yields the lines of a text. It decodes UTF-16 if there is a byte order mark, and
// accepts LF, CRLF and CR as line ends. For a line that is too long, it yields the start of
// the line with an error.
func lines(content io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		var l line
		var tooLong error
		scanner := bufio.NewScanner(transform.NewReader(content, encoding.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, 2*maxText)
		scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			end := slices.IndexFunc(data, func(b byte) bool { return b == '\n' || b == '\r' })
			switch l.unended = end < 0; {
			case end >= maxText, end < 0 && len(data) >= maxText:
				tooLong = fmt.Errorf("line %d is over the limit of %d KiB", l.number+1, maxText>>10)
				return 0, data[:maxText], bufio.ErrFinalToken
			case end < 0 && atEOF && len(data) > 0:
				return len(data), data, nil
			case end < 0, end == len(data)-1 && data[end] == '\r' && !atEOF:
				return 0, nil, nil
			case bytes.HasPrefix(data[end:], []byte("\r\n")):
				return end + 2, data[:end], nil
			}
			return end + 1, data[:end], nil
		})
		// Check Err too: after a failed read, Scan still returns the incomplete line in its
		// buffer.
		for scanner.Scan() && scanner.Err() == nil {
			l.number++
			l.text = strings.TrimSpace(strings.TrimPrefix(scanner.Text(), "\uFEFF")) // each of several concatenated files can have a byte order mark
			if !yield(l, tooLong) {
				return
			}
		}
		if err := scanner.Err(); err != nil {
			yield(line{}, err)
		}
	}
}

// firstLine returns the first line that is wanted, or else the start of one that is too long.
func firstLine(head []byte, wanted func(line) bool) (line, bool) {
	for l, err := range lines(bytes.NewReader(head)) {
		if err != nil || wanted(l) {
			return l, true
		}
	}
	return line{}, false
}

func (l line) isComment() bool { return l.text != "" && strings.IndexByte("#;%", l.text[0]) >= 0 }

func (l line) isJSON() bool { return strings.HasPrefix(l.text, "{") && strings.Contains(l.text, `":`) }

// isData is false for a comment, an empty line and a spreadsheet's row of empty cells.
func (l line) isData() bool {
	return !l.isComment() && strings.ContainsFunc(l.text, func(r rune) bool { return !strings.ContainsRune("\t ,;|\"", r) })
}

// isHeading reports whether a line is a title or names columns: it starts with a
// letter, and has no address.
func (l line) isHeading() bool {
	fields := l.fields()
	return len(fields) > 0 && strings.IndexFunc(fields[0], unicode.IsLetter) == 0 && !slices.ContainsFunc(fields, func(field string) bool {
		return isAddr(field) || isPrefix(field)
	})
}

// fields splits a line at spaces, semicolons or bars, or else at commas. Commas
// come last because they also separate the members of an AS set.
func (l line) fields() []string {
	fields := strings.Fields(strings.ReplaceAll(strings.ReplaceAll(l.text, ";", " "), "|", " "))
	if len(fields) == 1 && strings.Contains(l.text, ",") {
		if cells, err := csv.NewReader(strings.NewReader(strings.TrimRight(l.text, ","))).Read(); err == nil {
			return cells
		}
	}
	for i, field := range fields {
		if len(field) > 1 && field[0] == '"' && field[len(field)-1] == '"' {
			fields[i] = field[1 : len(field)-1]
		}
	}
	return fields
}

// columns returns the fields of a line that must have one for each name.
func (l line) columns(names ...string) ([]string, error) {
	fields := l.fields()
	if len(fields) != len(names) {
		return nil, fmt.Errorf("%.60q does not have the columns %s", l.text, strings.Join(names, ", "))
	}
	return fields, nil
}

func isAddr(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

// isPrefix does not check the length after the slash, so that the format is still recognised
// and its parser can report the bad prefix.
func isPrefix(text string) bool {
	addr, _, found := strings.Cut(text, "/")
	return found && isAddr(addr)
}
