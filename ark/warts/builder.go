package warts

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// A builder appends values to records, as a cursor reads them. If the format cannot hold a
// value, the builder keeps the first such error.
type builder struct {
	data  []byte
	err   error
	addrs map[netip.Addr]uint32 // defined in the current record

	present fields // of the open parameter block; blocks do not nest
}

func (b *builder) failf(format string, args ...any) {
	if b.err == nil {
		b.err = fmt.Errorf(format, args...)
	}
}

func (b *builder) fit(what string, n, limit int64) int64 {
	if n < 0 || n > limit {
		b.failf("%s is %d, outside 0 to %d", what, n, limit)
	}
	return n
}

func (b *builder) u8(v uint8)   { b.data = append(b.data, v) }
func (b *builder) u16(v uint16) { b.data = binary.BigEndian.AppendUint16(b.data, v) }
func (b *builder) u32(v uint32) { b.data = binary.BigEndian.AppendUint32(b.data, v) }

func (b *builder) count(what string, n int) { b.u16(uint16(b.fit(what, int64(n), math.MaxUint16))) }

func (b *builder) string(s string) {
	if strings.Contains(s, "\x00") {
		b.failf("%q holds a NUL", s)
	}
	b.data = append(append(b.data, s...), 0)
}

func (b *builder) seconds(t time.Time) {
	if t.IsZero() {
		t = time.Unix(0, 0)
	}
	b.u32(uint32(b.fit("a Unix time", t.Unix(), math.MaxUint32)))
}

func (b *builder) timeval(t time.Time) {
	b.seconds(t)
	b.u32(uint32(t.Nanosecond() / 1000))
}

func (b *builder) defineAddress(addr netip.Addr) {
	switch {
	case addr.Is4():
		b.data = append(b.data, 4, ipv4Address)
	case addr.Is6():
		b.data = append(b.data, 16, ipv6Address)
	default:
		b.failf("a destination or a hop has no address")
	}
	b.data = append(b.data, addr.AsSlice()...)
}

func (b *builder) address(addr netip.Addr) {
	if index, defined := b.addrs[addr]; defined {
		b.u8(0)
		b.u32(index)
		return
	}
	b.addrs[addr] = uint32(len(b.addrs))
	b.defineAddress(addr)
}

// sized calls write, and puts a u16 before the bytes that it appends: their size, which must not exceed limit, ORed with high.
func (b *builder) sized(what string, high, limit uint16, write func()) {
	b.u16(0)
	start := len(b.data)
	write()
	binary.BigEndian.PutUint16(b.data[start-2:], high|uint16(b.fit(what, int64(len(b.data)-start), int64(limit))))
}

func (b *builder) record(kind uint16, write func()) {
	b.u16(magic)
	b.u16(kind)
	b.u32(0)
	start := len(b.data)
	clear(b.addrs)
	write()
	binary.BigEndian.PutUint32(b.data[start-4:], uint32(b.fit("the size of a record", int64(len(b.data)-start), maxRecordSize)))
}

// parameters makes a block of the fields that write appends, in order of number.
func (b *builder) parameters(write func()) {
	start := len(b.data)
	b.present = 0
	b.sized("the size of a parameter block", 0, math.MaxUint16, write)
	if b.present == 0 {
		b.data = append(b.data[:start], 0)
		return
	}
	flags := make([]byte, (bits.Len64(uint64(b.present>>1))+6)/7)
	for i := range flags {
		flags[i] = byte(b.present>>(1+7*i)) | 0x80
	}
	flags[len(flags)-1] &^= 0x80
	b.data = slices.Insert(b.data, start, flags...)
}

// field appends field n.
func field[T any](b *builder, n uint, value T, write func(T)) {
	b.present |= 1 << n
	write(value)
}

// nonZero appends field n unless it is zero. A decoder reads an absent field as zero.
func nonZero[T comparable](b *builder, n uint, value T, write func(T)) {
	var zero T
	if value != zero {
		field(b, n, value, write)
	}
}
