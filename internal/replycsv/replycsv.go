// Package replycsv reads replies from the CSV that caracal writes, and from the
// same columns as exported from Iris or from one of mpat's tables.
package replycsv

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
)

// A Row is one reply. Addresses are as written, mapped or not, and the fields
// whose columns are absent are zero.
type Row struct {
	fie.Reply

	FlowLabel   uint32 // the IPv6 probe's flow label, which caracal 0.14 writes
	HasTraceID  bool   // the file has the column trace_id, so it was exported from a table of traces
	RoundIsText bool   // the round is not a number up to 255, which caracal allows; Round is then 0
}

// Read calls use with each row. The Row is overwritten after use returns.
//
// The header must name the 17 columns that Iris stores, or the 9 of the lite layout, in any order.
// Only the output of caracal 0.4.20 to 0.6.1, which wrote no header, is read without one. A line may
// be up to 64 KiB long.
func Read(content io.Reader, use func(*Row) error) error {
	t := newTable(content)
	if err := t.findColumns(); err != nil {
		return err
	}
	var row Row
	for more := t.headerless || t.nextLine(); more; more = t.nextLine() {
		isRow, err := t.readRow(&row)
		if err != nil {
			return t.locate(err)
		}
		if isRow {
			if err := use(&row); err != nil {
				return err
			}
		}
	}
	return t.readFault()
}

// Recognize reports whether head, the start of a file, looks like CSV of replies. [Read] may still
// refuse the file, for example for a missing column.
func Recognize(head []byte) bool {
	t := newTable(bytes.NewReader(head))
	err := t.findColumns()
	return t.columns != nil || errors.Is(err, errTooOld)
}

var errTooOld = errors.New("it starts with an address, as caracal's output did before version 0.4.20; " +
	"the order of those columns changed between versions, so add a header that names them")

// A table is a CSV file that is being read line by line.
type table struct {
	lines  *bufio.Scanner
	number int // of the current line

	line   bytes.Reader
	buffer bufio.Reader
	cells  *csv.Reader

	columns    []string
	readers    []cellReader // for each column; nil for one that is ignored
	headerless bool
}

func newTable(content io.Reader) *table {
	t := &table{lines: bufio.NewScanner(transform.NewReader(content, unicode.BOMOverride(transform.Nop)))}
	t.lines.Buffer(make([]byte, bufio.MaxScanTokenSize), bufio.MaxScanTokenSize)
	t.lines.Split(scanLine)
	t.buffer.Reset(&t.line)
	t.cells = csv.NewReader(&t.buffer)
	t.cells.FieldsPerRecord, t.cells.ReuseRecord = -1, true
	return t
}

// scanLine is like bufio.ScanLines, but a lone carriage return also ends a line.
func scanLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	line, _, _ = bytes.Cut(data, []byte("\n"))
	if i := bytes.IndexByte(line, '\r'); i >= 0 && i+1 < len(line) {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// nextLine advances to the next line. After a read error the scanner still yields the incomplete last
// line, so nextLine returns false for that line.
func (t *table) nextLine() bool {
	t.number++
	return t.lines.Scan() && t.lines.Err() == nil
}

func (t *table) locate(err error) error { return fmt.Errorf("line %d: %w", t.number, err) }

func (t *table) readFault() error {
	if errors.Is(t.lines.Err(), bufio.ErrTooLong) {
		return t.locate(fmt.Errorf("it is longer than %d KiB", bufio.MaxScanTokenSize>>10))
	}
	return t.lines.Err()
}

// spreadsheetError matches a row whose first cell is a spreadsheet's error value, such as #N/A or
// #DIV/0!. Such a row must not be skipped as a comment.
var spreadsheetError = regexp.MustCompile(`^#[A-Z/0]+[!?]?[,;\t|]`)

// split returns the cells of the current line, and none for an empty row or a comment.
func (t *table) split() ([]string, error) {
	if bytes.HasPrefix(t.lines.Bytes(), []byte("#")) && !spreadsheetError.Match(t.lines.Bytes()) {
		return nil, nil
	}
	t.line.Reset(t.lines.Bytes())
	t.buffer.Reset(&t.line)
	cells, err := t.cells.Read()
	if bad, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, bad.Err
	}
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	if !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
		return nil, nil
	}
	return cells, nil
}

// findColumns finds the separator and the header, and skips any title lines before the header. A file
// without a header must start with a data row. Otherwise an unrecognized header would be skipped as a
// title, and its rows read in caracal's column order.
func (t *table) findColumns() error {
	for atStart := true; t.nextLine(); {
		blank := false
		for _, separator := range ",;\t|" {
			t.cells.Comma, t.cells.TrimLeadingSpace = separator, separator != '\t'
			cells, notCSV := t.split()
			blank = blank || cells == nil && notCSV == nil
			err := t.takeHeader(cells)
			if t.columns == nil && atStart {
				err = t.takeFirstRow(cells)
			}
			if err != nil {
				return t.locate(err)
			}
			if t.columns != nil {
				return nil
			}
		}
		atStart = atStart && blank
	}
	if err := t.readFault(); err != nil {
		return err
	}
	return errors.New("no line is a header with the columns of Iris results, such as probe_dst_addr")
}

var underscores = strings.NewReplacer(" ", "_", "-", "_")

func columnName(heading string) string { return underscores.Replace(strings.ToLower(heading)) }

func (t *table) setColumns(names []string) {
	t.columns = names
	for _, name := range names {
		t.readers = append(t.readers, cellReaders[name])
	}
}

// takeHeader uses cells as the header if they include probe_dst_addr and either reply_src_addr or rtt.
// It returns an error if that header repeats or lacks a column.
func (t *table) takeHeader(cells []string) error {
	header := make([]string, len(cells))
	for i, cell := range cells {
		header[i] = columnName(cell)
	}
	has := func(name string) bool { return slices.Contains(header, name) }
	if !has("probe_dst_addr") || !has("reply_src_addr") && !has("rtt") {
		return nil
	}
	t.setColumns(header)
	wanted := measuredColumns(schema.ResultsLite())
	for i, name := range header {
		if t.readers[i] != nil && slices.Contains(header[:i], name) {
			return fmt.Errorf("the header has %s twice", name)
		}
		if slices.Contains(caracalColumns, name) && !slices.Contains(wanted, name) {
			wanted = slices.Clone(caracalColumns)
		}
	}
	if missing := slices.DeleteFunc(wanted, has); len(missing) > 0 {
		return fmt.Errorf("the header lacks %s", strings.Join(missing, ", "))
	}
	return nil
}

// measuredColumns returns a layout's columns without those that identify the platform, measurement and agent.
func measuredColumns(layout schema.Table) []string {
	return slices.DeleteFunc(layout.Inserted(), func(name string) bool { return !slices.Contains(caracalColumns, name) })
}

// caracalColumns are the columns that Iris stores, in the order in which caracal writes them.
var caracalColumns = []string{
	"capture_timestamp", "probe_protocol", "probe_src_addr", "probe_dst_addr", "probe_src_port", "probe_dst_port", "probe_ttl", "quoted_ttl",
	"reply_src_addr", "reply_protocol", "reply_icmp_type", "reply_icmp_code", "reply_ttl", "reply_size", "reply_mpls_labels", "rtt", "round",
}

// takeFirstRow sets the columns of a file without a header. The position of the probe's two addresses
// in the first row shows which version of caracal wrote the file.
func (t *table) takeFirstRow(cells []string) error {
	const fewestEver = 12
	addressesAt := func(i int) bool {
		return !slices.ContainsFunc(cells[i:i+2], func(cell string) bool { return readAddr(new(netip.Addr), cell) != nil })
	}
	switch {
	case len(cells) < fewestEver:
		return nil
	case addressesAt(0):
		return errTooOld
	case len(cells) >= len(caracalColumns) && addressesAt(2): // 0.6.0 and 0.6.1
		t.setColumns(caracalColumns)
	case len(cells) >= len(caracalColumns)-1 && addressesAt(1): // 0.4.20 to 0.5.3 wrote no time
		t.setColumns(caracalColumns[1:])
		t.readers[slices.Index(t.columns, "reply_mpls_labels")] = readBareLabels
		t.readers[slices.Index(t.columns, "rtt")] = readEarlyRTT
	}
	t.headerless = t.columns != nil
	return nil
}

// readRow parses the current line into row. It returns false for a blank line, a comment or a repeated header.
func (t *table) readRow(row *Row) (isRow bool, err error) {
	cells, err := t.split()
	if cells == nil || t.isHeader(cells) {
		return false, err
	}
	for i := min(len(cells), len(t.columns)); i < max(len(cells), len(t.columns)); i++ {
		if i < len(cells) && cells[i] != "" || i < len(t.columns) && t.readers[i] != nil {
			return false, fmt.Errorf("it has %d cells, but the table has %d columns", len(cells), len(t.columns))
		}
	}
	*row = Row{}
	for i, read := range t.readers {
		if read == nil {
			continue
		}
		if err := read(row, cells[i]); err != nil {
			return false, fmt.Errorf("%s is %.60q, which is %w", t.columns[i], cells[i], err)
		}
	}
	return true, nil
}

// isHeader reports whether cells repeat the header, as they do where two files were concatenated.
func (t *table) isHeader(cells []string) bool {
	return slices.EqualFunc(cells, t.columns, func(cell, name string) bool { return len(cell) == len(name) && columnName(cell) == name })
}
