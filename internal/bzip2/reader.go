// Package bzip2 decompresses bzip2 on several cores.
//
// Atlas and RouteViews publish their dumps in bzip2, and with compress/bzip2 or the
// parallel libraries built on it, decompressing costs more than all the rest of a
// load. They spend most of that time waiting for memory, which unsort.go avoids.
//
// A block passes three stages. One goroutine decodes the Huffman codes of each block
// in turn (block.go). Each block then gets a goroutine that undoes its sorting
// (unsort.go). Read expands the result and checks its checksum (this file).
package bzip2

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/bits"
	"runtime"
	"sync"
)

// maxAhead bounds the blocks in progress. The first stage cannot keep more busy.
const maxAhead = 4

var (
	errCorrupt  = errors.New("the bzip2 data is corrupt")
	errChecksum = errors.New("the bzip2 data does not match its checksum")
)

// A Reader gives the content of one or more joined bzip2 streams.
type Reader struct {
	stop   context.CancelFunc
	blocks chan *block
	end    error // why blocks was closed

	current *block
	rest    []byte // of current's text
	literal int    // bytes at the start of rest that need no expanding
	count   bool   // after them comes a number of repeats
	repeats int    // of last, still to be given
	last    byte
	crc     uint32
	mirror  [4096]byte
	err     error
}

// NewReader starts decompressing, ahead of the reads. The caller must call Close.
func NewReader(stored io.Reader) *Reader {
	ctx, stop := context.WithCancel(context.Background())
	r := &Reader{stop: stop, blocks: make(chan *block, min(runtime.GOMAXPROCS(0), maxAhead))}
	go func() {
		defer close(r.blocks)
		r.end = newDecoder(stored).streams(func(b *block) error {
			b.unsorted.Go(b.unsort)
			r.blocks <- b
			return ctx.Err()
		})
	}()
	return r
}

// Close waits for the reader's goroutines, and so for any read of the stored data
// that is under way.
func (r *Reader) Close() error {
	r.stop()
	for b := range r.blocks {
		b.unsorted.Wait()
	}
	return nil
}

// Read returns [io.ErrUnexpectedEOF] for data that is cut short.
func (r *Reader) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && r.err == nil {
		if len(r.rest) == 0 && r.repeats == 0 {
			r.err = r.nextBlock()
		} else {
			n = r.expand(p)
			r.addToCRC(p[:n])
		}
	}
	return n, r.err
}

var spareBlocks = sync.Pool{New: func() any { return new(block) }}

func (r *Reader) nextBlock() error {
	if r.current != nil {
		if bits.Reverse32(r.crc) != r.current.crc {
			return errChecksum
		}
		spareBlocks.Put(r.current)
	}
	if r.current = <-r.blocks; r.current == nil {
		return r.end
	}
	r.current.unsorted.Wait()
	r.rest, r.crc, r.count = r.current.text, 0, false
	return nil
}

// expand undoes bzip2's first step, in which four equal bytes are followed by the
// number of further ones.
func (r *Reader) expand(p []byte) (n int) {
	for n < len(p) {
		switch {
		case r.repeats > 0:
			run := p[n:min(len(p), n+r.repeats)]
			for i := range run {
				run[i] = r.last
			}
			n, r.repeats = n+len(run), r.repeats-len(run)
		case len(r.rest) == 0:
			return n
		case r.literal > 0:
			copied := copy(p[n:], r.rest[:r.literal])
			r.last, r.rest, r.literal = r.rest[copied-1], r.rest[copied:], r.literal-copied
			n += copied
		case r.count:
			r.repeats, r.rest, r.count = int(r.rest[0]), r.rest[1:], false
		default:
			r.literal, r.count = throughFourEqual(r.rest)
		}
	}
	return n
}

// throughFourEqual returns the length of text up to the end of its first four equal
// bytes, or all of it.
func throughFourEqual(text []byte) (length int, found bool) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	i := 0
	for ; i+11 <= len(text); i += 8 { // eight places at a time
		window := text[i : i+11]
		word := binary.LittleEndian.Uint64(window)
		differs := (word ^ binary.LittleEndian.Uint64(window[1:])) | (word ^ binary.LittleEndian.Uint64(window[2:])) | (word ^ binary.LittleEndian.Uint64(window[3:]))
		if zeros := (differs - ones) &^ differs & highs; zeros != 0 {
			return i + bits.TrailingZeros64(zeros)/8 + 4, true
		}
	}
	for ; i+4 <= len(text); i++ {
		if bytes.Equal(text[i:i+3], text[i+1:i+4]) {
			return i + 4, true
		}
	}
	return len(text), false
}

// addToCRC uses the processor's CRC-32, which is bzip2's with all bits mirrored.
func (r *Reader) addToCRC(p []byte) {
	for len(p) > 0 {
		n := copy(r.mirror[:], p)
		for i := 0; i < n; i += 8 {
			binary.BigEndian.PutUint64(r.mirror[i:], bits.Reverse64(binary.LittleEndian.Uint64(r.mirror[i:])))
		}
		r.crc, p = crc32.Update(r.crc, crc32.IEEETable, r.mirror[:n]), p[n:]
	}
}
