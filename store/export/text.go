package export

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/mpat-go/mpat"
)

type jsonLines struct {
	out     *bufio.Writer
	columns []field
	line    jx.Writer
}

func (j *jsonLines) row(values []reflect.Value) error {
	j.line.Reset()
	if err := writeObject(&j.line, j.columns, func(i int) reflect.Value { return values[i] }); err != nil {
		return err
	}
	j.line.RawStr("\n")
	_, err := j.out.Write(j.line.Buf)
	return err
}

func (*jsonLines) finish() error { return nil }

// csv encodes CSV. It does not use encoding/csv, which cannot write NULL differently from an empty string.
type csv struct {
	out        *bufio.Writer
	columns    []field
	line, cell []byte
	onFormula  func()
}

func newCSV(ctx context.Context, out *bufio.Writer, columns []field) (*csv, error) {
	c := &csv{out: out, onFormula: func() { mpat.Count(ctx, EscapedCells, 1) }}
	var names []reflect.Value
	for _, column := range columns {
		c.columns, names = append(c.columns, field{column.name, kind{class: text}}), append(names, reflect.ValueOf(column.name))
	}
	err := c.row(names)
	c.columns = columns
	return c, err
}

func (c *csv) row(values []reflect.Value) (err error) {
	c.line = c.line[:0]
	for i, v := range values {
		column := &c.columns[i]
		if c.cell, err = column.appendText(c.cell[:0], v); err != nil {
			return column.blame(err)
		}
		if column.class == text && isFormula(c.cell) {
			c.cell = append([]byte{'\''}, c.cell...)
			c.onFormula()
		}
		// An empty string is quoted and a NULL is not. But a NULL that is the only cell of its row is quoted too,
		// because readers skip an empty line.
		empty := len(c.cell) == 0 && (content(v).IsValid() || len(values) == 1)
		if empty || (column.class == other || column.class == text || column.class >= list) && bytes.ContainsAny(c.cell, "\",\r\n") {
			c.line = append(append(append(c.line, '"'), bytes.ReplaceAll(c.cell, []byte(`"`), []byte(`""`))...), '"')
		} else {
			c.line = append(c.line, c.cell...)
		}
		c.line = append(c.line, ',')
	}
	c.line[len(c.line)-1] = '\n'
	_, err = c.out.Write(c.line)
	return err
}

func isFormula(cell []byte) bool {
	if len(cell) < 2 || strings.IndexByte("=+-@\t\r", cell[0]) < 0 {
		return false
	}
	_, err := strconv.ParseFloat(string(cell), 64)
	return err != nil
}

func (*csv) finish() error { return nil }

// pageRows is how many rows the table format buffers to find the widths of its columns.
const pageRows = 1000

type table struct {
	out     *bufio.Writer
	columns []field
	page    [][]string
	widths  []int
}

func newTable(out *bufio.Writer, columns []field) *table {
	t := &table{out: out, columns: columns, widths: make([]int, len(columns)), page: make([][]string, 1)}
	for _, c := range columns {
		t.page[0] = append(t.page[0], printable(c.name))
	}
	return t
}

func (t *table) row(values []reflect.Value) (err error) {
	cells := make([]string, len(values))
	for i, v := range values {
		if cells[i], err = t.columns[i].shown(v, len(values) == 1); err != nil {
			return err
		}
	}
	if t.page = append(t.page, cells); len(t.page) < pageRows {
		return nil
	}
	return t.finish()
}

func (t *table) finish() error {
	for _, cells := range t.page {
		for i, cell := range cells {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, cells := range t.page {
		for i, cell := range cells {
			padding := strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell))
			if t.columns[i].isNumber() {
				cells[i] = padding + cell
			} else if i < len(cells)-1 {
				cells[i] = cell + padding
			}
		}
		if _, err := fmt.Fprintln(t.out, strings.Join(cells, "  ")); err != nil {
			return err
		}
	}
	t.page = t.page[:0]
	return nil
}

// vertical gives each row a heading, and each of its columns a line.
type vertical struct {
	out     *bufio.Writer
	columns []field
	width   int // of the longest name
	rows    int
}

func newVertical(out *bufio.Writer, columns []field) *vertical {
	v := &vertical{out: out, columns: columns}
	for _, c := range columns {
		v.width = max(v.width, utf8.RuneCountInString(printable(c.name)))
	}
	return v
}

func (v *vertical) row(values []reflect.Value) error {
	if v.rows++; v.rows > 1 {
		fmt.Fprintln(v.out)
	}
	_, err := fmt.Fprintf(v.out, "Row %d:\n", v.rows) // a bufio.Writer's error is sticky, so this also reports earlier writes
	for i, value := range values {
		cell, err := v.columns[i].shown(value, true)
		if err != nil {
			return err
		}
		indented := strings.ReplaceAll(cell, "\n", "\n"+strings.Repeat(" ", v.width+2))
		fmt.Fprintf(v.out, "%-*s %s\n", v.width+1, printable(v.columns[i].name)+":", indented)
	}
	return err
}

func (*vertical) finish() error { return nil }

// shown formats a value for the table and vertical formats. With keepLines, line breaks are kept instead of escaped,
// which makes the DDL of SHOW CREATE TABLE readable.
func (f *field) shown(v reflect.Value, keepLines bool) (string, error) {
	cell, err := f.appendText(nil, v)
	switch {
	case err != nil && !errors.Is(err, errBinary):
		return "", f.blame(err)
	case !content(v).IsValid():
		return "NULL", nil
	case !keepLines:
		return printable(string(cell)), nil
	}
	lines := strings.Split(string(cell), "\n")
	for n := range lines {
		lines[n] = printable(lines[n])
	}
	return strings.Join(lines, "\n"), nil
}

// printable quotes text that has control characters or invalid UTF-8, so that stored data cannot send
// escape sequences to the terminal.
func printable(cell string) string {
	if utf8.ValidString(cell) && !strings.ContainsFunc(cell, unicode.IsControl) {
		return cell
	}
	return strconv.Quote(cell)
}
