package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/native"
)

// Receive is a source of a transfer's rows as Go values; it needs no store. The transfer must have the codec's layout,
// whose columns must be unsigned integers, times, addresses or MPLS labels. Chunks are emitted in order, and each is
// held in memory until all of it has arrived.
func (c Codec[T]) Receive(transfer Transfer) mpat.Source[T] {
	return mpat.SourceFunc[T](func(ctx context.Context, emit func([]T) error) error {
		if !slices.Equal(transfer.Layout.Columns, c.layout.Columns) {
			return fmt.Errorf("the transfer has the layout %s, not %s", transfer.Layout.Name, c.layout.Name)
		}
		if err := transfer.validate(); err != nil {
			return err
		}
		_, chunks, err := transfer.plan(ctx, func(all []Piece) ([]Piece, error) { return all, nil })
		if err != nil {
			return err
		}
		for _, chunk := range chunks {
			mpat.Expect(ctx, chunk.Rows)
		}
		singly := mpat.From(mpat.Items(chunks...)).Rebatch(1, 0)
		download := func(ctx context.Context, one []Chunk) ([]receivedBlock, error) { return transfer.download(ctx, one[0]) }
		for blocks, err := range mpat.Transform(singly, download, mpat.Workers(cmp.Or(transfer.Workers, 4))).Batches(ctx) {
			if err != nil {
				return err
			}
			for _, block := range blocks {
				if err := c.decode(block, emit); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// A receivedBlock is some rows of a chunk.
type receivedBlock struct {
	rows     int
	columns  map[string]native.Column
	identity map[string]string // the columns that are the same in all rows
}

func (t Transfer) download(ctx context.Context, chunk Chunk) (blocks []receivedBlock, err error) {
	raw, err := native.NewBlock(t.Layout, t.dataColumns())
	if err != nil {
		return nil, err
	}
	whole := false
	err = chunk.Read(ctx, func(data io.Reader) error {
		blocks = nil
		err := raw.Relay(data, chunk.Rows, func() error {
			block := receivedBlock{rows: raw.Columns[0].Rows(), columns: map[string]native.Column{}, identity: t.identity(chunk)}
			for i, column := range raw.Columns {
				block.columns[raw.Input[i].Name] = *column
				column.Runs = make([][]byte, len(column.Runs))
			}
			blocks = append(blocks, block)
			return nil
		})
		whole = err == nil
		return err
	})
	if err == nil && !whole {
		err = errNothingLoaded
	}
	return blocks, err
}

// decode turns a block into rows and emits them. It uses the same column readers as [Codec.Source], so both
// give the same values.
func (c Codec[T]) decode(block receivedBlock, emit func([]T) error) error {
	var (
		scans    []func(row int)
		stores   []func(*T) error
		template T
	)
	for _, b := range c.bindings {
		if b.reader == nil {
			continue
		}
		column, sent := block.columns[b.name]
		if !sent {
			if err := b.storeText(&template, block.identity[b.name]); err != nil {
				return err
			}
			continue
		}
		kind := string(column.Type())
		reader, err := b.reader(receivedColumn(b.name, kind))
		scan := scanner(&column, reader.into)
		if err != nil || scan == nil {
			return fmt.Errorf("column %s is a %s, which cannot be received as rows", b.name, kind)
		}
		scans, stores = append(scans, scan), append(stores, reader.store)
	}
	for first, rows := 0, block.rows; first < rows; first += sourceBatchRows {
		batch := make([]T, min(sourceBatchRows, rows-first))
		for row := range batch {
			batch[row] = template
			for i, scan := range scans {
				scan(first + row)
				if err := stores[i](&batch[row]); err != nil {
					return err
				}
			}
		}
		if err := emit(batch); err != nil {
			return err
		}
	}
	return nil
}

// storeText sets the field of an identity column, which has the same value in all rows of a chunk. In a transfer
// without pieces the text is empty, and the field stays zero.
func (b binding[T]) storeText(row *T, text string) error {
	if text == "" {
		return nil
	}
	reader, err := b.reader(resultColumn{name: b.name, kind: "String", scanned: reflect.TypeFor[string]()})
	if err != nil {
		return err
	}
	reflect.ValueOf(reader.into).Elem().SetString(text)
	return reader.store(row)
}

// receivedColumn describes a column as the driver would.
func receivedColumn(name, kind string) resultColumn {
	if kind == native.LabelsType {
		kind = "String" // as labelsBinding selects them
	}
	return resultColumn{name: name, kind: kind, scanned: receivedTypes[kind]}
}

var receivedTypes = map[string]reflect.Type{
	"UInt8": reflect.TypeFor[uint8](), "UInt16": reflect.TypeFor[uint16](), "UInt32": reflect.TypeFor[uint32](), "UInt64": reflect.TypeFor[uint64](),
	"String": reflect.TypeFor[string](),
}

// scanner returns a function that copies one row's value from the column to into. It returns nil if it does
// not support the type.
func scanner(c *native.Column, into any) func(row int) {
	data, little := c.Runs[0], binary.LittleEndian
	switch into := into.(type) {
	case *uint8:
		return func(row int) { *into = data[row] }
	case *uint16:
		return func(row int) { *into = little.Uint16(data[2*row:]) }
	case *uint32:
		return func(row int) { *into = little.Uint32(data[4*row:]) }
	case *uint64:
		return func(row int) { *into = little.Uint64(data[8*row:]) }
	case *time.Time:
		return func(row int) { *into = time.Unix(int64(little.Uint32(data[4*row:])), 0) }
	case *netip.Addr:
		if c.Type() == "IPv6" {
			return func(row int) { *into = netip.AddrFrom16([16]byte(data[16*row:])) }
		}
	case *string:
		return func(row int) { *into = packedLabels(c, row) }
	}
	return nil
}

// packedLabels returns a row's MPLS labels in the packed form that labelsBinding reads: seven bytes for each label.
func packedLabels(c *native.Column, row int) string {
	var first uint64
	if row > 0 {
		first = binary.LittleEndian.Uint64(c.Runs[0][8*(row-1):])
	}
	packed := make([]byte, 0, 64)
	for i := first; i < binary.LittleEndian.Uint64(c.Runs[0][8*row:]); i++ {
		packed = append(append(packed, c.Runs[1][4*i:4*i+4]...), c.Runs[2][i], c.Runs[3][i], c.Runs[4][i])
	}
	return string(packed)
}
