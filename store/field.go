package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/mpat-go/mpat/internal/native"
	"github.com/mpat-go/mpat/schema"
)

// A Field ties a field of T to one or two columns, for [NewCodec].
type Field[T any] []binding[T]

// A Value is a type that [Column] can store.
//
// An IPv4 address is stored IPv4-mapped, and is unmapped when it is read. The zero Addr is stored as "::",
// and the zero Time as 0.
//
// A time keeps as much of its fraction of a second as its column allows. A DateTime column keeps none, and needs a time
// between 1970 and 2106. A Date or Date32 column keeps the time's day in UTC.
type Value interface {
	uint8 | uint16 | uint32 | uint64 | int8 | int16 | int32 | int64 | float32 | float64 | bool | string | netip.Addr | time.Time |
		[]uint32 | []float64 | []string | []netip.Addr | []schema.MPLSLabel
}

// Column ties a column to a field of T. The function at returns a pointer to that field in a row.
func Column[T any, V Value](name string, at func(*T) *V) Field[T] {
	var b binding[T]
	switch at := any(at).(type) {
	case func(*T) *uint8:
		b = plain(at, func() proto.ColumnOf[uint8] { return new(proto.ColUInt8) })
	case func(*T) *uint16:
		b = plain(at, func() proto.ColumnOf[uint16] { return new(proto.ColUInt16) })
	case func(*T) *uint32:
		b = plain(at, func() proto.ColumnOf[uint32] { return new(proto.ColUInt32) })
	case func(*T) *uint64:
		b = plain(at, func() proto.ColumnOf[uint64] { return new(proto.ColUInt64) })
		b.sequence = at
	case func(*T) *int8:
		b = plain(at, func() proto.ColumnOf[int8] { return new(proto.ColInt8) })
	case func(*T) *int16:
		b = plain(at, func() proto.ColumnOf[int16] { return new(proto.ColInt16) })
	case func(*T) *int32:
		b = plain(at, func() proto.ColumnOf[int32] { return new(proto.ColInt32) })
	case func(*T) *int64:
		b = plain(at, func() proto.ColumnOf[int64] { return new(proto.ColInt64) })
	case func(*T) *float32:
		b = plain(at, func() proto.ColumnOf[float32] { return new(proto.ColFloat32) })
	case func(*T) *float64:
		b = plain(at, func() proto.ColumnOf[float64] { return new(proto.ColFloat64) })
	case func(*T) *bool:
		b = plain(at, func() proto.ColumnOf[bool] { return new(proto.ColBool) })
	case func(*T) *string:
		b = textBinding(at)
	case func(*T) *[]uint32:
		b = plain(at, func() proto.ColumnOf[[]uint32] { return new(proto.ColUInt32).Array() })
	case func(*T) *[]float64:
		b = plain(at, func() proto.ColumnOf[[]float64] { return new(proto.ColFloat64).Array() })
	case func(*T) *[]string:
		b = plain(at, func() proto.ColumnOf[[]string] { return new(proto.ColStr).Array() })
	case func(*T) *netip.Addr:
		b = addrBinding(func(row *T) netip.Addr { return *at(row) }, func(row *T, addr netip.Addr) { *at(row) = fromStored(addr) })
	case func(*T) *time.Time:
		b = timeBinding(at)
	case func(*T) *[]netip.Addr:
		b = addrsBinding(at)
	case func(*T) *[]schema.MPLSLabel:
		b = labelsBinding(at)
	}
	b.name = name
	return Field[T]{b}
}

// Computed fills a UInt8 column with a value that is computed from the row. The column is not read back.
func Computed[T any](name string, value func(*T) uint8) Field[T] {
	return Field[T]{{name: name, writer: writerOf(func() proto.ColumnOf[uint8] { return new(proto.ColUInt8) }, value)}}
}

// Duration ties a UInt16 or UInt32 column to a duration, counted in the given
// unit. The value is rounded, and capped at the ends of the column's range.
func Duration[T any](name string, unit time.Duration, at func(*T) *time.Duration) Field[T] {
	units := func(row *T, most time.Duration) time.Duration { return max(0, min(at(row).Round(unit)/unit, most)) }
	return Field[T]{{
		name: name,
		writer: func(kind string) (proto.ColInput, func([]T) error, error) {
			if kind == "UInt16" {
				return writerOf(func() proto.ColumnOf[uint16] { return new(proto.ColUInt16) },
					func(row *T) uint16 { return uint16(units(row, math.MaxUint16)) })(kind)
			}
			return writerOf(func() proto.ColumnOf[uint32] { return new(proto.ColUInt32) },
				func(row *T) uint32 { return uint32(units(row, math.MaxUint32)) })(kind)
		},
		reader: readerOf(func(row *T, n uint32) { *at(row) = time.Duration(n) * unit }),
	}}
}

// Prefix ties a prefix to two columns: network, an IPv6, and length, a UInt8 that must come later in the layout. An
// IPv4 /24 is stored with the length 24.
func Prefix[T any](network, length string, at func(*T) *netip.Prefix) Field[T] {
	addr := addrBinding(func(row *T) netip.Addr { return at(row).Addr() },
		func(row *T, addr netip.Addr) {
			*at(row) = netip.PrefixFrom(cmp.Or(addr.Unmap(), netip.IPv6Unspecified()), 0)
		})
	addr.name = network
	bits := Computed(length, func(row *T) uint8 { return uint8(max(0, at(row).Bits())) })[0]
	bits.reader = readerOf(func(row *T, bits uint8) { *at(row) = netip.PrefixFrom(at(row).Addr(), int(bits)) })
	return Field[T]{addr, bits}
}

func checkType(column proto.ColInput, kind string) error {
	if !schema.Holds(kind, column.Type().String()) {
		return fmt.Errorf("%s cannot hold the field's %s", kind, column.Type())
	}
	return nil
}

func writerOf[T, V any](newColumn func() proto.ColumnOf[V], value func(*T) V) func(string) (proto.ColInput, func([]T) error, error) {
	return func(kind string) (proto.ColInput, func([]T) error, error) {
		column := newColumn()
		return column, func(rows []T) error {
			for i := range rows {
				column.Append(value(&rows[i]))
			}
			return nil
		}, checkType(column, kind)
	}
}

// readerOf returns a reader that reads a column as a V and passes it to store. If the driver can scan directly to a V,
// the reader skips the conversion. store may therefore get an address that is still mapped, or a time that is not in
// UTC, and must normalise it.
func readerOf[T, V any](store func(*T, V)) func(resultColumn) (columnReader[T], error) {
	return func(c resultColumn) (columnReader[T], error) {
		value := new(V)
		to := reflect.ValueOf(value).Elem()
		if c.scansTo(to.Type()) {
			return columnReader[T]{value, func(row *T) error { store(row, *value); return nil }}, nil
		}
		into, set, err := c.convertTo(to.Type())
		return columnReader[T]{into, func(row *T) error {
			err := set(to)
			store(row, *value)
			return err
		}}, err
	}
}

func plain[T, V any](at func(*T) *V, newColumn func() proto.ColumnOf[V]) binding[T] {
	return binding[T]{
		writer: writerOf(newColumn, func(row *T) V { return *at(row) }),
		reader: readerOf(func(row *T, value V) { *at(row) = value }),
	}
}

func addrBinding[T any](value func(*T) netip.Addr, store func(*T, netip.Addr)) binding[T] {
	return binding[T]{
		writer: writerOf(func() proto.ColumnOf[proto.IPv6] { return new(proto.ColIPv6) }, func(row *T) proto.IPv6 { return value(row).As16() }),
		reader: readerOf(store),
	}
}

func addrsBinding[T any](at func(*T) *[]netip.Addr) binding[T] {
	return binding[T]{
		writer: writerOf(func() proto.ColumnOf[[]proto.IPv6] { return new(proto.ColIPv6).Array() }, func(row *T) (stored []proto.IPv6) {
			for _, addr := range *at(row) {
				stored = append(stored, addr.As16())
			}
			return stored
		}),
		reader: readerOf(func(row *T, addrs []netip.Addr) { *at(row) = addrs }),
	}
}

func labelsBinding[T any](at func(*T) *[]schema.MPLSLabel) binding[T] {
	return binding[T]{
		writer: func(kind string) (proto.ColInput, func([]T) error, error) {
			column, _ := native.NewColumn(native.LabelsType)
			runs := column.Runs
			return column, func(rows []T) error {
				for i := range rows {
					for _, l := range *at(&rows[i]) {
						runs[1] = binary.LittleEndian.AppendUint32(runs[1], l.Label)
						runs[2], runs[3], runs[4] = append(runs[2], l.Exp), append(runs[3], l.BottomOfStack), append(runs[4], l.TTL)
					}
					runs[0] = binary.LittleEndian.AppendUint64(runs[0], uint64(len(runs[2])))
				}
				return nil
			}, checkType(column, kind)
		},
		// The driver decodes tuples slowly, by reflection, so the server packs the labels into a string of seven bytes each.
		selectAs: "arrayStringConcat(arrayMap(l -> char(l.1, bitShiftRight(l.1, 8), bitShiftRight(l.1, 16), bitShiftRight(l.1, 24), l.2, l.3, l.4), %s))",
		reader: readerOf(func(row *T, packed string) {
			for l := range slices.Chunk([]byte(packed), 7) {
				*at(row) = append(*at(row), schema.MPLSLabel{Label: binary.LittleEndian.Uint32(l), Exp: l[4], BottomOfStack: l[5], TTL: l[6]})
			}
		}),
	}
}
