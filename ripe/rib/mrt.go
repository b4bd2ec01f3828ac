package rib

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"
)

// The types of MRT records (RFC 6396).
const (
	typeTableDump    = 12
	typeTableDumpV2  = 13
	typeUpdates      = 16
	typeTimedUpdates = 17
)

// The subtypes of TABLE_DUMP.
const (
	dumpIPv4 = 1
	dumpIPv6 = 2
)

// The subtypes of TABLE_DUMP_V2, with those for add-path (RFC 8050).
const (
	peerIndexTable = 1
	ribIPv4        = 2
	ribIPv6        = 4
	ribIPv4AddPath = 8
	ribIPv6AddPath = 10
)

const (
	mrtHeaderSize = 12
	maxRecord     = 16 << 20
)

var errRecordLength = errors.New("its content does not match its length")

type mrtFormat struct{}

func init() { register("MRT", mrtFormat{}) }

// recognizes checks the type of the first record, because MRT has no magic number. The high
// bytes of the type and subtype are zero. Text has zero bytes there only in UTF-16, which the
// test for a byte order mark rules out.
func (mrtFormat) recognizes(head []byte) bool {
	return len(head) >= 8 && !bytes.HasPrefix(head, []byte("\xfe\xff")) && !bytes.HasPrefix(head, []byte("\xff\xfe")) &&
		head[4] == 0 && head[6] == 0 && slices.Contains([]byte{typeTableDump, typeTableDumpV2, typeUpdates, typeTimedUpdates}, head[5])
}

func (mrtFormat) read(content *bufio.Reader, to *table) error {
	r := mrtReader{content: content, to: to, peerNumbers: map[peer]int{}}
	for offset := int64(0); ; offset += int64(mrtHeaderSize + len(r.body)) {
		err := r.next()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a cut file
			break
		}
		if err == nil {
			err = r.decode()
		}
		if err != nil {
			return fmt.Errorf("MRT record at offset %d: %w", offset, err)
		}
	}
	if r.updates && len(r.peerNumbers) == 0 {
		return errors.New(`the file holds BGP updates, not a routing table; the tables' names start with "rib" or "bview"`)
	}
	return nil
}

// An mrtReader reads one dump, a record at a time.
type mrtReader struct {
	content *bufio.Reader
	to      *table

	header [mrtHeaderSize]byte
	body   []byte

	peerNumbers map[peer]int // from 0, in the order in which peers come
	peerTable   []int        // the number of the peer at each index
	updates     bool         // some record held BGP updates
}

// A peer is one BGP session of the collector.
type peer struct {
	addr    netip.Addr
	asn, id uint32
	index   int // identifies a peer that no peer table lists
}

// next reads a record. It returns io.EOF only at the end of a whole record.
func (r *mrtReader) next() error {
	if _, err := io.ReadFull(r.content, r.header[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(r.header[8:])
	if size > maxRecord {
		return fmt.Errorf("it is over the limit of %d MiB", maxRecord>>20)
	}
	r.body = slices.Grow(r.body[:0], int(size))[:size]
	_, err := io.ReadFull(r.content, r.body)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (r *mrtReader) decode() error {
	body := cursor{rest: r.body}
	var err error
	switch kind, subtype := binary.BigEndian.Uint16(r.header[4:]), binary.BigEndian.Uint16(r.header[6:]); {
	case kind == typeTableDump && (subtype == dumpIPv4 || subtype == dumpIPv6):
		err = r.decodeTableDump(&body, addrSize(subtype == dumpIPv6))
	case kind == typeTableDumpV2 && subtype == peerIndexTable:
		err = r.decodePeerTable(&body)
	case kind == typeTableDumpV2 && (subtype == ribIPv4 || subtype == ribIPv6):
		err = r.decodeRIB(&body, addrSize(subtype == ribIPv6), 0)
	case kind == typeTableDumpV2 && (subtype == ribIPv4AddPath || subtype == ribIPv6AddPath):
		err = r.decodeRIB(&body, addrSize(subtype == ribIPv6AddPath), 4)
	default:
		r.updates = r.updates || kind == typeUpdates || kind == typeTimedUpdates
		r.to.counts[OtherMRTRecords]++
		return nil
	}
	if err == nil && (body.short || len(body.rest) > 0) {
		return errRecordLength
	}
	return err
}

func addrSize(ipv6 bool) int {
	if ipv6 {
		return 16
	}
	return 4
}

// noteTime passes the record's time to [table.setSnapshot], if the record starts a dump or no
// time is known yet. The times of other records are ignored: they are later, since writing a
// dump takes minutes.
func (r *mrtReader) noteTime(startsDump bool) error {
	if !startsDump && !r.to.snapshot.IsZero() {
		return nil
	}
	return r.to.setSnapshot(time.Unix(int64(binary.BigEndian.Uint32(r.header[:])), 0).UTC())
}

// decodeTableDump reads one peer's route to one prefix.
func (r *mrtReader) decodeTableDump(body *cursor, addrSize int) error {
	body.take(2) // view
	if err := r.noteTime(body.uint16() == 0); err != nil {
		return err
	}
	addr := body.take(addrSize)
	prefix, err := prefixOf(addr, addrSize, body.uint8())
	if err != nil {
		return err
	}
	body.take(1 + 4) // status, time
	number, err := r.number(peer{addr: body.addr(addrSize), asn: uint32(body.uint16())})
	if err != nil {
		return err
	}
	return r.addEntry(prefix, number, oldPathEnd(body.take(body.uint16())))
}

func (r *mrtReader) decodePeerTable(body *cursor) error {
	const ipv6Peer, wideASN = 1, 2
	body.take(4)             // collector
	body.take(body.uint16()) // view name
	r.peerTable = r.peerTable[:0]
	for count := body.uint16(); count > 0 && !body.short; count-- {
		flags := body.uint8()
		p := peer{id: body.uint32(), addr: body.addr(addrSize(flags&ipv6Peer != 0))}
		if flags&wideASN != 0 {
			p.asn = body.uint32()
		} else {
			p.asn = uint32(body.uint16())
		}
		number, err := r.number(p)
		if err != nil {
			return err
		}
		r.peerTable = append(r.peerTable, number)
	}
	return r.noteTime(true)
}

// decodeRIB reads every peer's route to one prefix.
func (r *mrtReader) decodeRIB(body *cursor, addrSize, pathIDSize int) error {
	body.take(4) // sequence
	length := body.uint8()
	prefix, err := prefixOf(body.take((length+7)/8), addrSize, length)
	if err != nil {
		return err
	}
	for count := body.uint16(); count > 0 && !body.short; count-- {
		number, err := r.numberAt(body.uint16())
		if err != nil {
			return err
		}
		body.take(4 + pathIDSize) // time, path id
		if err := r.addEntry(prefix, number, pathEnd(body.take(body.uint16()))); err != nil {
			return err
		}
	}
	return r.noteTime(false)
}

func prefixOf(start []byte, addrSize, length int) (packedPrefix, error) {
	if length > 8*addrSize {
		return packedPrefix{}, fmt.Errorf("the prefix length is %d, but the address has only %d bits", length, 8*addrSize)
	}
	var raw [16]byte
	copy(raw[:], start)
	addr, _ := netip.AddrFromSlice(raw[:addrSize])
	return pack(canonical(netip.PrefixFrom(addr, length))), nil
}

func (r *mrtReader) numberAt(index int) (int, error) {
	if index < len(r.peerTable) {
		return r.peerTable[index], nil
	}
	return r.number(peer{index: index})
}

// number returns a peer's number, and assigns the next one to a new peer. A peer keeps its
// number across all peer tables of a file.
func (r *mrtReader) number(p peer) (int, error) {
	number, known := r.peerNumbers[p]
	if !known {
		if number = len(r.peerNumbers); number == maxPeers {
			return 0, fmt.Errorf("the dump is over the limit of %d peers", maxPeers)
		}
		r.peerNumbers[p] = number
	}
	return number, nil
}

func (r *mrtReader) addEntry(prefix packedPrefix, peer int, end pathOrigins) error {
	switch {
	case end.malformed:
		r.to.counts[MalformedMRTEntries]++
	case len(end.ases) == 0:
		r.to.counts[MRTEntriesWithoutPath]++
	}
	inSet := end.several()
	for i := 0; i < len(end.ases); i += end.asSize {
		if err := r.to.origins.addPeer(prefix, end.at(i), inSet, peer); err != nil {
			return err
		}
	}
	return nil
}

// A cursor reads big-endian fields. Past the end it gives zeros and sets short.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n int) []byte {
	if n > len(c.rest) {
		c.rest, c.short = nil, true
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) uint8() int {
	if b := c.take(1); len(b) == 1 {
		return int(b[0])
	}
	return 0
}

func (c *cursor) uint16() int {
	if b := c.take(2); len(b) == 2 {
		return int(binary.BigEndian.Uint16(b))
	}
	return 0
}

func (c *cursor) uint32() uint32 { return uint32(c.uint16())<<16 | uint32(c.uint16()) }

func (c *cursor) addr(size int) netip.Addr {
	addr, _ := netip.AddrFromSlice(c.take(size))
	return addr
}
