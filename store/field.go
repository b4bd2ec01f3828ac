package store

import (
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/mpat-go/mpat/internal/native"
	"github.com/mpat-go/mpat/schema"
)

// A Field ties part of T to one or two columns, for [NewCodec].
type Field[T any] []binding[T]

// A Value is a type that [Column] can store. An IPv4 address is mapped on its way
// in and unmapped on its way out; the zero Addr is "::" and the zero Time is 0.
// A time keeps as much of its fraction of a second as its column can: none in a
// DateTime, where it must also lie between 1970 and 2106.
type Value interface {
	uint8 | uint16 | uint32 | uint64 | int64 | float64 | bool | string | netip.Addr | time.Time |
		[]uint32 | []netip.Addr | []schema.MPLSLabel
}

// Column ties a column to the field that at points to.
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
	case func(*T) *int64:
		b = plain(at, func() proto.ColumnOf[int64] { return new(proto.ColInt64) })
	case func(*T) *float64:
		b = plain(at, func() proto.ColumnOf[float64] { return new(proto.ColFloat64) })
	case func(*T) *bool:
		b = plain(at, func() proto.ColumnOf[bool] { return new(proto.ColBool) })
	case func(*T) *string:
		b = textBinding(at)
	case func(*T) *[]uint32:
		b = plain(at, func() proto.ColumnOf[[]uint32] { return new(proto.ColUInt32).Array() })
		b.reader = readerOf("accurateCast(%s, 'Array(UInt32)')", func(row *T, values []uint32) { *at(row) = append([]uint32(nil), values...) })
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

// Computed fills a UInt8 column from the rest of a row. It is not read back.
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
		reader: readerOf("accurateCast(%s, 'UInt32')", func(row *T, n uint32) { *at(row) = time.Duration(n) * unit }),
	}}
}

// Prefix ties an IPv6 column and a later UInt8 column to a prefix. An IPv4 /24 has the length 24.
func Prefix[T any](network, length string, at func(*T) *netip.Prefix) Field[T] {
	addr := addrBinding(func(row *T) netip.Addr { return at(row).Addr() },
		func(row *T, addr netip.Addr) { *at(row) = netip.PrefixFrom(addr.Unmap(), 0) })
	addr.name = network
	bits := Computed(length, func(row *T) uint8 { return uint8(max(0, at(row).Bits())) })[0]
	bits.reader = readerOf("accurateCast(%s, 'UInt8')", func(row *T, bits uint8) { *at(row) = netip.PrefixFrom(at(row).Addr(), int(bits)) })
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

func readerOf[T, V any](format string, store func(*T, V)) func(column, kind string) (string, any, func(*T)) {
	return func(column, _ string) (string, any, func(*T)) {
		value := new(V)
		return fmt.Sprintf(format, column), value, func(row *T) { store(row, *value) }
	}
}

func plain[T, V any](at func(*T) *V, newColumn func() proto.ColumnOf[V]) binding[T] {
	return binding[T]{
		writer: writerOf(newColumn, func(row *T) V { return *at(row) }),
		reader: readerOf("accurateCast(%s, '"+newColumn().Type().String()+"')", func(row *T, value V) { *at(row) = value }),
	}
}

func fromStored(addr netip.Addr) netip.Addr {
	if addr == netip.IPv6Unspecified() {
		return netip.Addr{}
	}
	return addr.Unmap()
}

func addrBinding[T any](value func(*T) netip.Addr, store func(*T, netip.Addr)) binding[T] {
	return binding[T]{
		writer: writerOf(func() proto.ColumnOf[proto.IPv6] { return new(proto.ColIPv6) }, func(row *T) proto.IPv6 { return value(row).As16() }),
		reader: readerOf("toIPv6(%s)", store),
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
		reader: readerOf("CAST(%s, 'Array(IPv6)')", func(row *T, stored []net.IP) {
			for _, ip := range stored {
				addr, _ := netip.AddrFromSlice(ip)
				*at(row) = append(*at(row), fromStored(addr))
			}
		}),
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
		// The driver decodes tuples by reflection, and a string at once.
		reader: readerOf("arrayStringConcat(arrayMap(l -> char(l.1, bitShiftRight(l.1, 8), bitShiftRight(l.1, 16), bitShiftRight(l.1, 24), l.2, l.3, l.4), %s))",
			func(row *T, packed string) {
				for l := range slices.Chunk([]byte(packed), 7) {
					*at(row) = append(*at(row), schema.MPLSLabel{Label: binary.LittleEndian.Uint32(l), Exp: l[4], BottomOfStack: l[5], TTL: l[6]})
				}
			}),
	}
}
