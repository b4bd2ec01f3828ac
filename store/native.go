package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/mpat-go/mpat/schema"
)

const (
	// insertRows makes data parts that are few enough, from blocks that are small enough.
	insertRows = 250_000
	// heldRows leaves room for the block that crosses insertRows, as a rule.
	heldRows = insertRows + insertRows/16

	// Limits on a block of the Native format. ClickHouse's have 65,409 rows.
	maxBlockRows   = 1 << 22
	maxBlockLabels = 1 << 24
	maxNameBytes   = 255

	labelsType = "Array(Tuple(UInt32, UInt8, UInt8, UInt8))"
)

var typeWidths = map[string]int{
	"UInt8": 1, "UInt16": 2, "UInt32": 4, "UInt64": 8, "Int8": 1, "Int16": 2, "Int32": 4, "Int64": 8,
	"Float32": 4, "Float64": 8, "DateTime": 4, "IPv4": 4, "IPv6": 16, "UUID": 16,
}

// A rawColumn holds values as the Native format has them. A column of MPLS labels
// is five runs of bytes: where each row's labels end, and one run for each field.
type rawColumn struct {
	kind   string
	widths []int
	runs   [][]byte
	// reserve is the size of the whole block, if this is its first column. The driver's
	// buffer then grows once, and not by steps that each leave garbage.
	reserve int
}

func newRawColumn(kind string) (*rawColumn, bool) {
	widths := []int{typeWidths[kind]}
	if kind == labelsType {
		widths = []int{8, 4, 1, 1, 1}
	}
	return &rawColumn{kind: kind, widths: widths, runs: make([][]byte, len(widths))}, widths[0] > 0
}

func (c *rawColumn) Type() proto.ColumnType { return proto.ColumnType(c.kind) }

func (c *rawColumn) Rows() int { return len(c.runs[0]) / c.widths[0] }

func (c *rawColumn) EncodeColumn(b *proto.Buffer) {
	b.Buf = slices.Grow(b.Buf, c.reserve)
	for _, run := range c.runs {
		b.PutRaw(run)
	}
}

func (c *rawColumn) WriteColumn(w *proto.Writer) { w.ChainBuffer(c.EncodeColumn) }

func (c *rawColumn) Reset() {
	for i := range c.runs {
		c.runs[i] = c.runs[i][:0]
	}
}

// read appends rows from a block.
func (c *rawColumn) read(r io.Reader, rows int) error {
	ends, err := c.readRun(r, 0, rows)
	if err != nil || len(c.runs) == 1 {
		return err
	}
	earlier, labels := uint64(len(c.runs[2])), uint64(0)
	for end := range slices.Chunk(ends, 8) {
		next := binary.LittleEndian.Uint64(end)
		if next < labels || next > maxBlockLabels {
			return errors.New("impossible array offset")
		}
		labels = next
		binary.LittleEndian.PutUint64(end, earlier+labels)
	}
	for i := 1; i < len(c.runs) && err == nil; i++ {
		_, err = c.readRun(r, i, int(labels))
	}
	return err
}

func (c *rawColumn) readRun(r io.Reader, i, values int) ([]byte, error) {
	start, size := len(c.runs[i]), values*c.widths[i]
	c.runs[i] = slices.Grow(c.runs[i], size)[:start+size]
	_, err := io.ReadFull(r, c.runs[i][start:])
	return c.runs[i][start:], err
}

// A rawBlock gathers Native blocks into larger ones.
type rawBlock struct {
	columns []*rawColumn
	input   proto.Input
	frames  bytes.Buffer // for data that comes in those
}

func newRawBlock(layout schema.Table) (*rawBlock, error) {
	b := &rawBlock{}
	for _, name := range layout.Inserted() {
		definition, _ := layout.Column(name)
		column, ok := newRawColumn(definition.Type)
		if !ok {
			return nil, fmt.Errorf("column %s of the layout %s is a %s, which cannot be copied as blocks", name, layout.Name, definition.Type)
		}
		b.columns, b.input = append(b.columns, column), append(b.input, proto.InputColumn{Name: name, Data: column})
	}
	if len(b.columns) == 0 {
		return nil, fmt.Errorf("the layout %s has no columns", layout.Name)
	}
	return b, nil
}

// reset empties the block and makes room for about so many rows.
func (b *rawBlock) reset(rows int) {
	b.input.Reset()
	size := 0
	for _, c := range b.columns {
		c.runs[0] = slices.Grow(c.runs[0], rows*c.widths[0])
		size += rows * c.widths[0]
	}
	b.columns[0].reserve = size + size/32 // and the headers and labels
}

// relay reads exactly want rows, and calls send whenever the block is full, and at the end.
func (b *rawBlock) relay(native io.Reader, want int64, send func() error) error {
	r := bufio.NewReader(native)
	b.reset(int(min(want, heldRows)))
	for got := int64(0); ; {
		_, err := r.Peek(1)
		if errors.Is(err, io.EOF) && got == want {
			return send()
		}
		if held := b.columns[0].Rows(); err == nil && held >= insertRows && want-got > insertRows/8 {
			if err := send(); err != nil {
				return err
			}
			b.reset(int(min(want-got, heldRows)))
		}
		var rows int
		if err == nil {
			rows, err = b.read(r, want-got)
		}
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return fmt.Errorf("%w after %d of %d rows: %w", ErrIncomplete, got, want, err)
		}
		got += int64(rows)
	}
}

// read appends one block of at most limit rows.
func (b *rawBlock) read(r *bufio.Reader, limit int64) (int, error) {
	columns, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, err
	}
	if columns != uint64(len(b.columns)) {
		return 0, fmt.Errorf("what follows is no block of %d columns", len(b.columns))
	}
	rows, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, err
	}
	if rows > uint64(min(limit, maxBlockRows)) {
		return 0, fmt.Errorf("a block of %d rows is more than expected", rows)
	}
	for i, column := range b.columns {
		name, err := readName(r)
		if err != nil {
			return 0, err
		}
		kind, err := readName(r)
		if err != nil {
			return 0, err
		}
		if zoned := column.kind == "DateTime" && strings.HasPrefix(kind, "DateTime("); name != b.input[i].Name || kind != column.kind && !zoned {
			return 0, fmt.Errorf("column %d is %q %q, not %s %s", i+1, name, kind, b.input[i].Name, column.kind)
		}
		if err := column.read(r, int(rows)); err != nil {
			return 0, fmt.Errorf("column %s: %w", name, err)
		}
	}
	return int(rows), nil
}

func readName(r *bufio.Reader) (string, error) {
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return "", err
	}
	if size > maxNameBytes {
		return "", fmt.Errorf("a name of %d bytes is too long", size)
	}
	name := make([]byte, size)
	_, err = io.ReadFull(r, name)
	return string(name), err
}
