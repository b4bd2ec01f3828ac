// Package native handles ClickHouse's Native format without decoding its values:
// blocks of columns, the compressed frames around them, and the exception with which
// a failing server ends its answer.
package native

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/mpat-go/mpat/schema"
)

// ErrIncomplete means that data was truncated or damaged, or did not have the expected number of rows.
var ErrIncomplete = errors.New("incomplete data")

const (
	// A block is sent once it has this many bytes, which is 250,000 rows of the lite layout. Smaller blocks would make
	// too many data parts, and larger ones would take too much memory.
	blockBytes = 15_000_000
	// If the driver sends a block column by column, it makes no copy of the whole. The block can then be twice as large
	// in the same memory, which is enough for a typical chunk.
	streamedBlockBytes = 2 * blockBytes

	// usualBlockRows is the number of rows in the blocks that ClickHouse sends by default.
	usualBlockRows = 65_409

	// Limits on a block of the Native format.
	maxBlockRows   = 1 << 22
	maxBlockLabels = 1 << 24
	maxNameBytes   = 255

	// LabelsType is the type of a column of MPLS labels.
	LabelsType = "Array(Tuple(UInt32, UInt8, UInt8, UInt8))"
)

var typeWidths = map[string]int{
	"UInt8": 1, "UInt16": 2, "UInt32": 4, "UInt64": 8, "Int8": 1, "Int16": 2, "Int32": 4, "Int64": 8,
	"Float32": 4, "Float64": 8, "DateTime": 4, "DateTime64": 8, "IPv4": 4, "IPv6": 16, "UUID": 16,
}

// A Column holds values encoded as in the Native format, in runs of bytes. A column of fixed width has one run. A column of
// MPLS labels has five: the offset at which each row's labels end, and then one run for each field of a label.
type Column struct {
	kind   string
	widths []int
	Runs   [][]byte
	// reserve is set in a block's first column, to the size of the whole block. The driver's buffer then grows once,
	// instead of in steps that each leave garbage.
	reserve int
}

// NewColumn returns an empty column of a ClickHouse type. It reports false unless the type has a fixed
// width or is [LabelsType].
func NewColumn(kind string) (*Column, bool) {
	base, _, _ := strings.Cut(kind, "(")
	widths := []int{typeWidths[base]}
	if kind == LabelsType {
		widths = []int{8, 4, 1, 1, 1}
	}
	return &Column{kind: kind, widths: widths, Runs: make([][]byte, len(widths))}, widths[0] > 0
}

// Type implements [proto.ColInput].
func (c *Column) Type() proto.ColumnType { return proto.ColumnType(c.kind) }

// Rows implements [proto.ColInput].
func (c *Column) Rows() int { return len(c.Runs[0]) / c.widths[0] }

// EncodeColumn implements [proto.ColInput].
func (c *Column) EncodeColumn(b *proto.Buffer) {
	b.Buf = slices.Grow(b.Buf, c.reserve)
	for _, run := range c.Runs {
		b.PutRaw(run)
	}
}

// WriteColumn implements [proto.ColInput].
func (c *Column) WriteColumn(w *proto.Writer) { w.ChainBuffer(c.EncodeColumn) }

// Reset empties the column and keeps its memory.
func (c *Column) Reset() {
	for i := range c.Runs {
		c.Runs[i] = c.Runs[i][:0]
	}
}

// read appends rows from a block.
func (c *Column) read(r io.Reader, rows int) error {
	ends, err := c.readRun(r, 0, rows)
	if err != nil || len(c.Runs) == 1 {
		return err
	}
	earlier, labels := uint64(len(c.Runs[2])), uint64(0)
	for end := range slices.Chunk(ends, 8) {
		next := binary.LittleEndian.Uint64(end)
		if next < labels || next > maxBlockLabels {
			return errors.New("impossible array offset")
		}
		labels = next
		binary.LittleEndian.PutUint64(end, earlier+labels)
	}
	for i := 1; i < len(c.Runs) && err == nil; i++ {
		_, err = c.readRun(r, i, int(labels))
	}
	return err
}

func (c *Column) readRun(r io.Reader, i, values int) ([]byte, error) {
	start, size := len(c.Runs[i]), values*c.widths[i]
	c.Runs[i] = slices.Grow(c.Runs[i], size)[:start+size]
	_, err := io.ReadFull(r, c.Runs[i][start:])
	return c.Runs[i][start:], err
}

// A Block collects the rows of several Native blocks, so that they can be inserted as one larger block.
type Block struct {
	Columns []*Column
	Input   proto.Input
	// Streamed says that the driver will not copy the whole block before it sends it.
	Streamed bool
}

// NewBlock returns a block for some of a layout's columns, in the order given.
func NewBlock(layout schema.Table, columns []string) (*Block, error) {
	b := &Block{}
	for _, name := range columns {
		definition, _ := layout.Column(name)
		column, ok := NewColumn(definition.Type)
		if !ok {
			return nil, fmt.Errorf("column %s of the layout %s is a %s, which cannot be copied as blocks", name, layout.Name, definition.Type)
		}
		b.Columns, b.Input = append(b.Columns, column), append(b.Input, proto.InputColumn{Name: name, Data: column})
	}
	if len(b.Columns) == 0 {
		return nil, fmt.Errorf("the layout %s has no columns", layout.Name)
	}
	return b, nil
}

// rowBytes is the size of a row without MPLS labels.
func (b *Block) rowBytes() (size int) {
	for _, c := range b.Columns {
		size += c.widths[0]
	}
	return size
}

// fullRows is the number of rows at which the block is sent.
func (b *Block) fullRows() int {
	if b.Streamed {
		return streamedBlockBytes / b.rowBytes()
	}
	return blockBytes / b.rowBytes()
}

// reset empties the block and makes room for as many of the remaining rows as it will take.
func (b *Block) reset(remaining int64) {
	b.Input.Reset()
	rows := int(min(remaining, int64(b.fullRows()+usualBlockRows)))
	for _, c := range b.Columns {
		c.Runs[0] = slices.Grow(c.Runs[0], rows*c.widths[0])
	}
	if size := rows * b.rowBytes(); !b.Streamed {
		b.Columns[0].reserve = size + size/32 // with room for the headers and the MPLS labels
	}
}

// Relay reads Native blocks into b, and calls send whenever b is full and once at the end. It returns [ErrIncomplete]
// unless the data has exactly want rows.
func (b *Block) Relay(native io.Reader, want int64, send func() error) error {
	r, full := bufio.NewReader(native), b.fullRows()
	b.reset(want)
	for got := int64(0); ; {
		_, err := r.Peek(1)
		if errors.Is(err, io.EOF) && got == want {
			return send()
		}
		if held := b.Columns[0].Rows(); err == nil && held >= full && want-got > int64(full/8) {
			if err := send(); err != nil {
				return err
			}
			b.reset(want - got)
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
func (b *Block) read(r *bufio.Reader, limit int64) (int, error) {
	columns, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, err
	}
	if columns != uint64(len(b.Columns)) {
		return 0, fmt.Errorf("the next data is not a block of %d columns", len(b.Columns))
	}
	rows, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, err
	}
	if rows > uint64(min(limit, maxBlockRows)) {
		return 0, fmt.Errorf("a block of %d rows is more than expected", rows)
	}
	for i, column := range b.Columns {
		name, err := readName(r)
		if err != nil {
			return 0, err
		}
		kind, err := readName(r)
		if err != nil {
			return 0, err
		}
		if zoned := column.kind == "DateTime" && strings.HasPrefix(kind, "DateTime("); name != b.Input[i].Name || kind != column.kind && !zoned {
			return 0, fmt.Errorf("column %d is %q %q, not %s %s", i+1, name, kind, b.Input[i].Name, column.kind)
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
