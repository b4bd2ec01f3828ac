package warts

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
)

// An Error says where a stream stopped being readable.
type Error struct {
	Offset int64 // of the record, in the decompressed stream
	Err    error // matches [io.ErrUnexpectedEOF] if the stream was cut
}

func (e *Error) Error() string { return fmt.Sprintf("warts record at offset %d: %v", e.Offset, e.Err) }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// A Decoder reads traces from an uncompressed stream, which it buffers. It
// refuses a record of more than 16 MiB, unless it is of a kind that is skipped.
type Decoder struct {
	// OnCycle, if set, is called with each cycle as it is declared, whether or
	// not a trace follows. An error from it ends the decoding.
	OnCycle func(*Cycle) error
	// OnMultipath, if set, is called with each multipath trace, which the next call
	// overwrites. An error from it ends the decoding. If it is nil, such traces are skipped.
	OnMultipath func(*Multipath) error

	in      *bufio.Reader
	offset  int64
	body    []byte
	err     error
	skipped map[string]int64

	cursor
	lists       []*List      // by file id, from 1
	cycles      []*Cycle     // likewise
	fileAddrs   []netip.Addr // from address records, likewise
	recordAddrs []netip.Addr // defined inline in the current record, from 0
	inIPv4      bool         // the current record is an IPv4 trace
	multipath   Multipath
}

// NewDecoder returns a decoder that reads from r.
func NewDecoder(r io.Reader) *Decoder {
	return &Decoder{in: bufio.NewReaderSize(r, 32<<10), skipped: map[string]int64{}}
}

// Decode reads the next trace into t, overwriting the array behind t.Hops: to
// keep a trace, decode into a new one. It returns io.EOF at a clean end and
// otherwise an [*Error], after which every call returns that error again.
func (d *Decoder) Decode(t *Trace) error {
	for d.err == nil {
		start := d.offset
		switch kind, err := d.next(t); {
		case errors.Is(err, io.EOF):
			d.err = err
		case err != nil:
			d.err = &Error{Offset: start, Err: err}
		case kind == traceRecord:
			return nil
		}
	}
	return d.err
}

// Skipped counts the records of other measurements met so far, by scamper's name
// for them, such as "ping", or as "type 99".
func (d *Decoder) Skipped() map[string]int64 { return maps.Clone(d.skipped) }

func (d *Decoder) next(t *Trace) (kind uint16, err error) {
	kind, size, err := d.readHeader()
	if err != nil {
		return 0, err
	}
	d.offset += headerSize + size
	if kind > traceRecord && (kind != multipathRecord || d.OnMultipath == nil) {
		d.skipped[recordName(kind)]++
		_, err = io.CopyN(io.Discard, d.in, size)
	} else if err = d.readBody(size); err == nil {
		err = d.decodeBody(kind, t)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", recordName(kind), err)
	}
	return kind, nil
}

func (d *Decoder) readHeader() (kind uint16, size int64, err error) {
	header, err := d.in.Peek(headerSize)
	switch {
	case len(header) >= 2 && binary.BigEndian.Uint16(header) != magic:
		return 0, 0, fmt.Errorf("not warts: it starts with %#x instead of %#x", header[:2], magic)
	case len(header) > 0 && err == io.EOF:
		return 0, 0, io.ErrUnexpectedEOF
	case err != nil:
		return 0, 0, err
	}
	kind, size = binary.BigEndian.Uint16(header[2:]), int64(binary.BigEndian.Uint32(header[4:]))
	if kind == 0 || size == 0 {
		return 0, 0, errors.New("its type or its length is 0")
	}
	_, err = d.in.Discard(headerSize)
	return kind, size, err
}

func (d *Decoder) readBody(size int64) error {
	if size > maxRecordSize {
		return fmt.Errorf("%d bytes is over the limit of %d MiB", size, maxRecordSize>>20)
	}
	d.body = slices.Grow(d.body[:0], int(size))[:size]
	d.cursor = cursor{data: d.body}
	_, err := io.ReadFull(d.in, d.body)
	return err
}

func (d *Decoder) decodeBody(kind uint16, t *Trace) error {
	switch kind {
	case listRecord:
		d.list()
	case cycleStartRecord, cycleDefinitionRecord:
		if cycle := d.cycle(); d.OnCycle != nil && d.fault() == nil {
			return d.OnCycle(cycle)
		}
	case cycleStopRecord:
		lookUp(&d.cursor, "cycle", d.cycles)
		d.seconds()
	case addressRecord:
		if check, id := int(d.u8()), len(d.fileAddrs)+1; check != id%255 {
			d.failf("address %d has the check value %d instead of %d", id, check, id%255)
		}
		d.fileAddrs = append(d.fileAddrs, d.address(max(0, len(d.data)-2)))
	case traceRecord:
		d.trace(t)
	case multipathRecord:
		if d.multipathTrace(&d.multipath); d.fault() == nil {
			return d.OnMultipath(&d.multipath)
		}
	}
	return d.fault()
}

func (d *Decoder) list() {
	fileID := d.u32()
	if fileID == 1 && len(d.lists) > 0 { // a concatenated file starts here, and its ids restart at 1
		d.lists, d.cycles, d.fileAddrs = nil, nil, nil
	}
	list := &List{ID: d.u32(), Name: d.string()}
	present, outer := d.enterParameters()
	d.fieldString(present, 1, &list.Description)
	d.fieldString(present, 2, &list.Monitor)
	d.leave(outer)
	declare(&d.cursor, &d.lists, fileID, list)
}

func (d *Decoder) cycle() *Cycle {
	fileID := d.u32()
	cycle := &Cycle{List: lookUp(&d.cursor, "list", d.lists), ID: d.u32(), Start: d.seconds()}
	present, outer := d.enterParameters()
	if present.has(1) {
		cycle.Stop = d.seconds()
	}
	d.fieldString(present, 2, &cycle.Hostname)
	d.leave(outer)
	declare(&d.cursor, &d.cycles, fileID, cycle)
	return cycle
}

// declare stores an entry under a file id, which must be the next unused id or an earlier id that it redefines.
func declare[T any](c *cursor, table *[]T, fileID uint32, entry T) {
	switch next := uint32(len(*table)) + 1; {
	case fileID == next:
		*table = append(*table, entry)
	case fileID > 0 && fileID < next:
		(*table)[fileID-1] = entry
	default:
		c.failf("its file id is %d where %d is next", fileID, next)
	}
}

// lookUp reads a file id and returns its entry. Id 0 stands for none.
func lookUp[T any](c *cursor, what string, table []T) (entry T) {
	switch fileID := c.u32(); {
	case fileID > uint32(len(table)):
		c.failf("%s %d was never declared", what, fileID)
	case fileID > 0:
		entry = table[fileID-1]
	}
	return entry
}
