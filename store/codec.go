package store

import (
	"fmt"
	"slices"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/mpat-go/mpat/schema"
)

// A Codec maps a Go type to a layout, and makes the sinks and sources for that type. The packages iris, fie and ripe
// each have a codec. A Codec is safe for concurrent use.
type Codec[T any] struct {
	layout   schema.Table
	bindings []binding[T] // one for each inserted column, in order
}

// A binding ties one column to a field of T.
type binding[T any] struct {
	name string
	// writer returns an empty column and the function that adds rows to it.
	writer func(kind string) (proto.ColInput, func(rows []T) error, error)
	// reader is nil for a column that is not read.
	reader func(resultColumn) (columnReader[T], error)
	// selectAs, if set, is an SQL expression to select instead of the column. The column's name replaces the %s in it.
	selectAs string
	// sequence is set for a uint64 field, which may be the layout's sequence.
	sequence func(*T) *uint64
}

// NewCodec returns a codec for a layout. Each of the layout's inserted columns needs a field, except that an addable
// column may be left out and then stays empty. NewCodec panics if the fields do not match the layout, because it is
// meant to initialise a package-level variable.
func NewCodec[T any](layout schema.Table, fields ...Field[T]) Codec[T] {
	c := Codec[T]{layout: layout}
	all := slices.Concat(fields...)
	for _, name := range layout.Inserted() {
		i := slices.IndexFunc(all, func(b binding[T]) bool { return b.name == name })
		if column, _ := layout.Column(name); i < 0 && column.Addable {
			continue
		}
		if i < 0 || name == layout.Sequence && all[i].sequence == nil {
			panic(fmt.Sprintf("store: no field for column %s of the layout %s", name, layout.Name))
		}
		c.bindings = append(c.bindings, all[i])
	}
	if len(all) != len(c.bindings) {
		panic(fmt.Sprintf("store: %d fields for the %d inserted columns of the layout %s", len(all), len(c.bindings), layout.Name))
	}
	if _, err := c.newBlock(nil); err != nil {
		panic("store: " + err.Error())
	}
	return c
}

// Layout is the layout of the tables that the codec creates.
func (c Codec[T]) Layout() schema.Table {
	layout := c.layout
	layout.Columns, layout.OrderBy = slices.Clone(layout.Columns), slices.Clone(layout.OrderBy)
	layout.Observation = slices.Clone(layout.Observation)
	return layout
}

// sequence returns the accessor of the field that holds the layout's sequence, or nil if the layout has none.
func (c Codec[T]) sequence() func(*T) *uint64 {
	for _, b := range c.bindings {
		if b.name == c.layout.Sequence {
			return b.sequence
		}
	}
	return nil
}

// A block holds rows in columnar form, ready to be inserted.
type block[T any] struct {
	input   proto.Input
	writers []func([]T) error
	rows    int
}

// newBlock returns an empty block. table is the existing table that the rows are for, or nil if the write creates one
// with the codec's layout.
func (c Codec[T]) newBlock(table *schema.Table) (*block[T], error) {
	b := &block[T]{}
	for _, binding := range c.bindings {
		definition, _ := c.layout.Column(binding.name)
		if table != nil {
			if actual, _ := table.Column(binding.name); isDateTime64(actual.Type) {
				definition = actual // keep the fraction of a second, since the table can store it
			}
		}
		column, writer, err := binding.writer(definition.Type)
		if err != nil {
			return nil, fmt.Errorf("column %s of the layout %s: %w", binding.name, c.layout.Name, err)
		}
		b.input, b.writers = append(b.input, proto.InputColumn{Name: binding.name, Data: column}), append(b.writers, writer)
	}
	return b, nil
}

func (b *block[T]) add(rows []T) error {
	// Each column's writer passes over the rows, so take few enough at a time that they stay in the CPU cache.
	for few := range slices.Chunk(rows, 512) {
		for i, write := range b.writers {
			if err := write(few); err != nil {
				return fmt.Errorf("column %s: %w", b.input[i].Name, err)
			}
		}
	}
	b.rows += len(rows)
	return nil
}

func (b *block[T]) reset() {
	b.input.Reset()
	b.rows = 0
}
