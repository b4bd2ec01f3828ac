package warts

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"
)

var errShort = errors.New("a field runs past the end of its block or record")

// A cursor reads values from a record's body. After a fault it reads zeros, so
// that callers check once, at the end.
type cursor struct {
	data []byte // up to the end of the current block
	at   int    // past the end of data once a value did not fit
	err  error
}

// fields has bit n set if field n of a parameter block is present.
type fields uint64

func (f fields) has(n uint) bool { return f&(1<<n) != 0 }

// failf keeps the first fault, which is the cause of the rest.
func (c *cursor) failf(format string, args ...any) {
	if c.fault() == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

func (c *cursor) fault() error {
	if c.err == nil && c.at > len(c.data) {
		c.err = errShort
	}
	return c.err
}

func (c *cursor) bytes(n int) []byte {
	if c.at += n; c.at > len(c.data) {
		return nil
	}
	return c.data[c.at-n : c.at]
}

func (c *cursor) u8() uint8 {
	if c.at++; c.at > len(c.data) {
		return 0
	}
	return c.data[c.at-1]
}

func (c *cursor) u16() uint16 {
	if c.at += 2; c.at > len(c.data) {
		return 0
	}
	return binary.BigEndian.Uint16(c.data[c.at-2:])
}

func (c *cursor) u32() uint32 {
	if c.at += 4; c.at > len(c.data) {
		return 0
	}
	return binary.BigEndian.Uint32(c.data[c.at-4:])
}

func (c *cursor) string() string {
	text, _, _ := bytes.Cut(c.data[min(c.at, len(c.data)):], []byte{0})
	c.at += len(text) + 1
	return string(text)
}

func (c *cursor) seconds() time.Time { return unixTime(c.u32(), 0) }

func (c *cursor) timeval() time.Time { return unixTime(c.u32(), c.u32()) }

func unixTime(seconds, microseconds uint32) time.Time {
	if seconds == 0 && microseconds == 0 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), int64(microseconds)*1000).UTC()
}

// address reads a type and then size bytes. A link-layer address is the zero Addr.
func (c *cursor) address(size int) netip.Addr {
	kind, b := c.u8(), c.bytes(size)
	switch {
	case kind == ipv4Address && len(b) == 4:
		return netip.AddrFrom4([4]byte(b))
	case kind == ipv6Address && len(b) == 16:
		return netip.AddrFrom16([16]byte(b))
	case kind == 3 && len(b) == 6, kind == 4 && len(b) == 8: // Ethernet, FireWire
	default:
		c.failf("an address of type %d has %d bytes", kind, size)
	}
	return netip.Addr{}
}

// enter confines the cursor to the next size bytes, until leave is called with the result.
func (c *cursor) enter(size int) (outer []byte) {
	outer = c.data
	if c.at+size > len(outer) {
		c.failf("%w", errShort)
	}
	c.data = outer[:min(c.at+size, len(outer))]
	return outer
}

// leave skips whatever is left of a block, such as fields that are not known here.
func (c *cursor) leave(outer []byte) {
	if c.fault() == nil {
		c.at, c.data = len(c.data), outer
	}
}

// enterParameters reads the head of a parameter block and enters its values.
func (c *cursor) enterParameters() (present fields, outer []byte) {
	b := c.u8()
	if b == 0 {
		return 0, c.enter(0)
	}
	present = fields(b&0x7f) << 1
	for shift := uint(8); b&0x80 != 0; shift += 7 {
		b = c.u8()
		present |= fields(b&0x7f) << shift
	}
	return present, c.enter(int(c.u16()))
}

// These read field n into place if it is present, and are called in order of n.

func (c *cursor) field8(present fields, n uint, into *uint8) {
	if present.has(n) {
		*into = c.u8()
	}
}

func (c *cursor) field16(present fields, n uint, into *uint16) {
	if present.has(n) {
		*into = c.u16()
	}
}

func (c *cursor) fieldString(present fields, n uint, into *string) {
	if present.has(n) {
		*into = c.string()
	}
}

// skipFields passes over the fields from number first on, which have the given sizes.
func (c *cursor) skipFields(present fields, first uint, sizes ...int) {
	for i, size := range sizes {
		if present.has(first + uint(i)) {
			c.at += size
		}
	}
}
