package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/netip"
	"slices"

	"github.com/mpat-go/mpat"
)

// Receive is a source of a transfer's rows, for which it needs no store. The transfer
// must have the codec's layout, of unsigned integers, times, addresses and MPLS
// labels. Chunks come in order, and each is held until all of it has arrived.
func (c Codec[T]) Receive(transfer Transfer) mpat.Source[T] {
	return mpat.SourceFunc[T](func(ctx context.Context, emit func([]T) error) error {
		if !slices.Equal(transfer.Layout.Columns, c.layout.Columns) {
			return fmt.Errorf("the transfer has the layout %s, not %s", transfer.Layout.Name, c.layout.Name)
		}
		_, chunks, err := transfer.Plan(ctx)
		if err != nil {
			return err
		}
		for _, chunk := range chunks {
			mpat.Expect(ctx, chunk.Rows)
		}
		singly := mpat.From(mpat.Items(chunks...)).Rebatch(1, 0)
		for blocks, err := range mpat.Transform(singly, c.download, mpat.Workers(cmp.Or(transfer.Workers, 4))).Batches(ctx) {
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

// download returns the blocks of a batch of one chunk.
func (c Codec[T]) download(ctx context.Context, chunk []Chunk) (blocks [][]rawColumn, err error) {
	raw, err := newRawBlock(c.layout)
	if err != nil {
		return nil, err
	}
	whole := false
	err = chunk[0].Read(ctx, func(native io.Reader) error {
		blocks = nil
		err := raw.relay(native, chunk[0].Rows, func() error {
			var block []rawColumn
			for _, column := range raw.columns {
				block = append(block, *column)
				column.runs = make([][]byte, len(column.runs))
			}
			blocks = append(blocks, block)
			return nil
		})
		whole = err == nil
		return err
	})
	if err == nil && !whole {
		err = fmt.Errorf("%w: nothing was loaded", ErrIncomplete)
	}
	return blocks, err
}

// decode hands each value to its binding as a scan of [Codec.Source] would.
func (c Codec[T]) decode(block []rawColumn, emit func([]T) error) error {
	var scans []func(row int)
	var stores []func(*T)
	for i, b := range c.bindings {
		if b.reader == nil {
			continue
		}
		_, into, store := b.reader("")
		scan := block[i].scanner(into)
		if scan == nil {
			return fmt.Errorf("column %s is a %s, which cannot be received as rows", b.name, block[i].kind)
		}
		scans, stores = append(scans, scan), append(stores, store)
	}
	for first, rows := 0, block[0].Rows(); first < rows; first += sourceBatchRows {
		batch := make([]T, min(sourceBatchRows, rows-first))
		for row := range batch {
			for i, scan := range scans {
				scan(first + row)
				stores[i](&batch[row])
			}
		}
		if err := emit(batch); err != nil {
			return err
		}
	}
	return nil
}

// scanner returns the function that copies one row's value to into, or nil.
func (c *rawColumn) scanner(into any) func(row int) {
	data, little := c.runs[0], binary.LittleEndian
	switch into := into.(type) {
	case *uint8:
		if c.kind == "UInt8" {
			return func(row int) { *into = data[row] }
		}
	case *uint16:
		if c.kind == "UInt16" {
			return func(row int) { *into = little.Uint16(data[2*row:]) }
		}
	case *uint32:
		switch c.kind {
		case "UInt16":
			return func(row int) { *into = uint32(little.Uint16(data[2*row:])) }
		case "UInt32", "DateTime":
			return func(row int) { *into = little.Uint32(data[4*row:]) }
		}
	case *uint64:
		if c.kind == "UInt64" {
			return func(row int) { *into = little.Uint64(data[8*row:]) }
		}
	case *netip.Addr:
		return func(row int) { *into = netip.AddrFrom16([16]byte(data[16*row:])) }
	case *string:
		if c.kind == labelsType {
			return func(row int) { *into = c.packedLabels(row) }
		}
	}
	return nil
}

// packedLabels gives the labels of a row as labelsBinding reads them.
func (c *rawColumn) packedLabels(row int) string {
	var first uint64
	if row > 0 {
		first = binary.LittleEndian.Uint64(c.runs[0][8*(row-1):])
	}
	packed := make([]byte, 0, 64)
	for i := first; i < binary.LittleEndian.Uint64(c.runs[0][8*row:]); i++ {
		packed = append(append(packed, c.runs[1][4*i:4*i+4]...), c.runs[2][i], c.runs[3][i], c.runs[4][i])
	}
	return string(packed)
}
