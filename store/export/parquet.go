package export

import (
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"
)

const (
	// Values are passed to the Parquet library in batches, and the library holds a row group in memory until it is
	// flushed. These are the sizes of both, in bytes before compression.
	batchBytes    = 256 << 10
	rowGroupBytes = 64 << 20
)

type parquetFile struct {
	writer  *parquet.GenericWriter[any]
	columns []field
	leaves  [][]parquet.Value // the batch, by Parquet column
	text    []byte            // the storage of the batch's strings
	batched int               // bytes in the batch, without text
	grouped int               // bytes in the current row group
}

func newParquet(out io.Writer, columns []field) *parquetFile {
	layout := parquet.NewSchema("result", groupOf(columns))
	return &parquetFile{
		writer:  parquet.NewGenericWriter[any](out, layout, parquet.Compression(&parquet.Zstd)),
		columns: columns,
		leaves:  make([][]parquet.Value, len(layout.Columns())),
	}
}

// An orderedGroup keeps the order of its fields, which a parquet.Group sorts by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func groupOf(fields []field) parquet.Node {
	g := orderedGroup{Group: parquet.Group{}}
	for _, f := range fields {
		g.Group[f.name] = f.node()
		g.fields = append(g.fields, parquet.Group{f.name: g.Group[f.name]}.Fields()...)
	}
	return g
}

func (k *kind) node() parquet.Node {
	node := parquet.String()
	switch k.class {
	case boolean:
		node = parquet.Leaf(parquet.BooleanType)
	case signed:
		node = parquet.Int(k.bits)
	case unsigned:
		node = parquet.Uint(k.bits)
	case float:
		node = parquet.Leaf(parquet.DoubleType)
	case date:
		node = parquet.Date()
	case instant:
		node = parquet.Timestamp(parquet.Microsecond)
		if k.bits > 6 {
			node = parquet.Timestamp(parquet.Nanosecond)
		}
	case list:
		node = parquet.List(k.elements[0].node())
	case tuple:
		node = groupOf(k.elements)
	case mapping:
		node = parquet.Map(k.elements[0].node(), k.elements[1].node())
	}
	if k.nullable {
		return parquet.Optional(node)
	}
	return node
}

// A place is the position of a value in its row: its Parquet column, and its repetition and definition levels.
type place struct {
	leaf                   int // the first Parquet column of the value
	repetition, definition int
	depth                  int // lists around it
}

func (p *parquetFile) row(values []reflect.Value) (err error) {
	var at place
	for i, v := range values {
		if at.leaf, err = p.add(&p.columns[i].kind, v, at); err != nil {
			return p.columns[i].blame(err)
		}
	}
	if p.batched+len(p.text) < batchBytes {
		return nil
	}
	return p.flush()
}

// add appends a value to the Parquet columns that it consists of, and returns the index of the column after those.
func (p *parquetFile) add(k *kind, v reflect.Value, at place) (next int, err error) {
	if v = content(v); !v.IsValid() {
		return p.addNothing(k, at), nil
	}
	if k.nullable {
		at.definition++
	}
	switch k.class {
	case tuple:
		for i := 0; i < len(k.elements) && err == nil; i++ {
			at.leaf, err = p.add(&k.elements[i].kind, k.element(v, i), at)
		}
		return at.leaf, err
	case list, mapping:
		return p.addRepeated(k, v, at)
	}
	value, err := p.leafValue(k, v)
	return p.put(value, at), err
}

func (p *parquetFile) addRepeated(k *kind, v reflect.Value, at place) (next int, err error) {
	if v.Len() == 0 {
		return p.addNothing(k, at), nil
	}
	var keys []reflect.Value
	if k.class == mapping {
		keys = k.keys(v)
	}
	at.definition++
	at.depth++
	for i := 0; i < v.Len() && err == nil; i++ {
		if keys == nil {
			next, err = p.add(&k.elements[0].kind, v.Index(i), at)
		} else if next, err = p.add(&k.elements[0].kind, keys[i], at); err == nil {
			next, err = p.add(&k.elements[1].kind, v.MapIndex(keys[i]), place{next, at.repetition, at.definition, at.depth})
		}
		at.repetition = at.depth
	}
	return next, err
}

// addNothing marks a NULL or an empty list in each of its Parquet columns.
func (p *parquetFile) addNothing(k *kind, at place) (next int) {
	if len(k.elements) == 0 {
		return p.put(parquet.NullValue(), at)
	}
	for i := range k.elements {
		at.leaf = p.addNothing(&k.elements[i].kind, at)
	}
	return at.leaf
}

func (p *parquetFile) put(value parquet.Value, at place) (next int) {
	p.leaves[at.leaf] = append(p.leaves[at.leaf], value.Level(at.repetition, at.definition, at.leaf))
	p.batched += 8
	return at.leaf + 1
}

func (p *parquetFile) leafValue(k *kind, v reflect.Value) (_ parquet.Value, err error) {
	integer := func(n int64) parquet.Value {
		if k.bits == 64 {
			return parquet.Int64Value(n)
		}
		return parquet.Int32Value(int32(n))
	}
	switch k.class {
	case boolean:
		return parquet.BooleanValue(v.Bool()), nil
	case signed:
		return integer(v.Int()), nil
	case unsigned:
		return integer(int64(v.Uint())), nil
	case float:
		return parquet.DoubleValue(v.Float()), nil
	case date:
		year, month, day := timeOf(v).Date()
		return integer(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / (24 * 60 * 60)), nil
	case instant:
		if k.bits > 6 {
			return parquet.Int64Value(timeOf(v).UnixNano()), nil
		}
		return parquet.Int64Value(timeOf(v).UnixMicro()), nil
	}
	start := len(p.text)
	p.text, err = k.appendText(p.text, v)
	return parquet.ByteArrayValue(slices.Clip(p.text[start:])), err
}

func (p *parquetFile) flush() error {
	for i, column := range p.writer.ColumnWriters() {
		if _, err := column.WriteRowValues(p.leaves[i]); err != nil {
			return err
		}
		p.leaves[i] = p.leaves[i][:0]
	}
	p.grouped += p.batched + len(p.text)
	p.batched, p.text = 0, p.text[:0]
	if p.grouped < rowGroupBytes {
		return nil
	}
	p.grouped = 0
	return p.writer.Flush()
}

func (p *parquetFile) finish() error {
	if err := p.flush(); err != nil {
		return err
	}
	return p.writer.Close()
}
