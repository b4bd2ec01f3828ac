package iristest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/iris"
	"github.com/mpat-go/mpat/schema"
)

// CSV is a table of the replies in a file, which may be compressed. Its header
// names the 17 stored columns of Iris, or the 9 of the lite layout, in any order.
// Times are Unix seconds, or year-first dates in UTC unless they name a zone.
// A line may have 64 KiB.
func CSV(path string) Data { return Rows(files.Source([]string{path}, decodeCSV)) }

func decodeCSV(_ context.Context, _ string, content io.Reader, add func(iris.Result, int) error) error {
	lines := bufio.NewScanner(transform.NewReader(content, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	lines.Split(scanLine)
	var table csvTable
	line := 1
	for ; lines.Scan(); line++ {
		result, ok, err := table.read(lines.Text())
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		if !ok {
			continue
		}
		if err := add(result, 0); err != nil {
			return err
		}
	}
	switch {
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		return fmt.Errorf("line %d: it is longer than %d KiB", line, bufio.MaxScanTokenSize>>10)
	case lines.Err() != nil:
		return lines.Err()
	case table.header == nil:
		return errors.New("no line is a header with the columns of Iris results, such as probe_dst_addr")
	}
	return nil
}

// scanLine is bufio.ScanLines for which a lone carriage return ends a line too.
func scanLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// A csvTable has no header until it has read one.
type csvTable struct {
	header    []string
	separator rune
	buffer    bufio.Reader
}

func (t *csvTable) split(line string) ([]string, error) {
	t.buffer.Reset(strings.NewReader(line))
	r := csv.NewReader(&t.buffer)
	r.Comma, r.TrimLeadingSpace = t.separator, t.separator != '\t'
	cells, err := r.Read()
	if bad, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, bad.Err
	}
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	return cells, nil
}

var underscores = strings.NewReplacer(" ", "_", "-", "_")

func columnName(heading string) string { return underscores.Replace(strings.ToLower(heading)) }

// findHeader takes a line for the header if it names a column that every layout has.
func (t *csvTable) findHeader(line string) error {
	for _, t.separator = range ",;\t|" {
		cells, _ := t.split(line) // a line that is no CSV is no header
		for i, cell := range cells {
			cells[i] = columnName(cell)
		}
		if slices.Contains(cells, "probe_dst_addr") {
			t.header = cells
			return checkHeader(cells)
		}
	}
	return nil
}

func checkHeader(header []string) error {
	wanted := schema.ResultsLite().Inserted()
	for i, name := range header {
		if cellReaders[name] != nil && slices.Contains(header[:i], name) {
			return fmt.Errorf("the header has %s twice", name)
		}
		if cellReaders[name] != nil && !slices.Contains(wanted, name) {
			wanted = schema.Results().Inserted()
		}
	}
	if missing := slices.DeleteFunc(wanted, func(name string) bool { return slices.Contains(header, name) }); len(missing) > 0 {
		return fmt.Errorf("the header lacks %s", strings.Join(missing, ", "))
	}
	return nil
}

// read reports false for a line that is no row.
func (t *csvTable) read(line string) (result iris.Result, ok bool, err error) {
	if t.header == nil {
		return result, false, t.findHeader(line)
	}
	if strings.HasPrefix(line, "#") {
		return result, false, nil
	}
	cells, err := t.split(line)
	if err != nil || strings.Join(cells, "") == "" || slices.EqualFunc(cells, t.header, func(c, h string) bool { return columnName(c) == h }) {
		return result, false, err
	}
	for i := range max(len(cells), len(t.header)) {
		if i >= len(t.header) && cells[i] != "" || i >= len(cells) && cellReaders[t.header[i]] != nil {
			return result, false, fmt.Errorf("it has %d cells, but the header has %d", len(cells), len(t.header))
		}
	}
	for i, name := range t.header {
		if read := cellReaders[name]; read != nil {
			if err := read(&result, cells[i]); err != nil {
				return result, false, fmt.Errorf("%s is %.60q, which is %w", name, cells[i], err)
			}
		}
	}
	return result, true, nil
}

var cellReaders = map[string]func(*iris.Result, string) error{
	"capture_timestamp": func(r *iris.Result, cell string) error { return readTime(&r.Captured, cell) },
	"probe_protocol":    func(r *iris.Result, cell string) error { return readNumber(&r.Protocol, cell) },
	"probe_src_addr":    func(r *iris.Result, cell string) error { return readAddr(&r.Source, cell) },
	"probe_dst_addr":    func(r *iris.Result, cell string) error { return readAddr(&r.Destination, cell) },
	"probe_src_port":    func(r *iris.Result, cell string) error { return readNumber(&r.SourcePort, cell) },
	"probe_dst_port":    func(r *iris.Result, cell string) error { return readNumber(&r.DestinationPort, cell) },
	"probe_ttl":         func(r *iris.Result, cell string) error { return readNumber(&r.TTL, cell) },
	"quoted_ttl":        func(r *iris.Result, cell string) error { return readNumber(&r.QuotedTTL, cell) },
	"reply_src_addr":    func(r *iris.Result, cell string) error { return readAddr(&r.ReplyAddr, cell) },
	"reply_protocol":    func(r *iris.Result, cell string) error { return readNumber(&r.ReplyProtocol, cell) },
	"reply_icmp_type":   func(r *iris.Result, cell string) error { return readNumber(&r.ICMPType, cell) },
	"reply_icmp_code":   func(r *iris.Result, cell string) error { return readNumber(&r.ICMPCode, cell) },
	"reply_ttl":         func(r *iris.Result, cell string) error { return readNumber(&r.ReplyTTL, cell) },
	"reply_size":        func(r *iris.Result, cell string) error { return readNumber(&r.ReplySize, cell) },
	"reply_mpls_labels": func(r *iris.Result, cell string) error { return readLabels(&r.MPLSLabels, cell) },
	"round":             func(r *iris.Result, cell string) error { return readNumber(&r.Round, cell) },
	"rtt": func(r *iris.Result, cell string) error {
		var tenths uint16
		err := readNumber(&tenths, cell)
		r.RTT = time.Duration(tenths) * 100 * time.Microsecond
		return err
	},
}

// readNumber takes "7.0", as data frames write it, but not "7.000", which may be thousands.
func readNumber[T uint8 | uint16 | uint32](into *T, cell string) error {
	n, err := strconv.ParseUint(strings.TrimSuffix(cell, ".0"), 10, 32)
	if *into = T(n); err != nil || uint64(*into) != n {
		return fmt.Errorf("no plain whole number from 0 to %d", ^T(0))
	}
	return nil
}

func readAddr(into *netip.Addr, cell string) (err error) {
	if *into, err = netip.ParseAddr(cell); err != nil {
		return errors.New("no IP address")
	}
	return nil
}

func readTime(into *time.Time, cell string) error {
	var seconds uint32
	if readNumber(&seconds, cell) == nil {
		*into = time.Unix(int64(seconds), 0)
		return nil
	}
	for _, layout := range []string{time.DateTime, time.DateTime + "Z07:00"} {
		if t, err := time.Parse(layout, strings.Replace(cell, "T", " ", 1)); err == nil && t.Unix() >= 0 && t.Unix() <= math.MaxUint32 {
			*into = t
			return nil
		}
	}
	return errors.New("neither Unix seconds nor a time such as 2022-07-17 22:14:26")
}

var (
	labelText  = regexp.MustCompile(`[(\[](\d+),(\d+),(\d+),(\d+)[)\]]`)
	labelsText = regexp.MustCompile(`^(\[(` + labelText.String() + `,?)*\])?$`)
)

func readLabels(into *[]schema.MPLSLabel, cell string) error {
	cell = strings.ReplaceAll(cell, " ", "")
	valid := labelsText.MatchString(cell)
	for _, found := range labelText.FindAllStringSubmatch(cell, -1) {
		var l schema.MPLSLabel
		err := errors.Join(readNumber(&l.Label, found[1]), readNumber(&l.Exp, found[2]), readNumber(&l.BottomOfStack, found[3]), readNumber(&l.TTL, found[4]))
		*into, valid = append(*into, l), valid && err == nil
	}
	if !valid {
		return errors.New("no list such as [(38627,0,1,1)]")
	}
	return nil
}
