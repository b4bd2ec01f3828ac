package bzip2

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
)

// A bitReader reads the most significant bit first. Past the end it gives zeros.
type bitReader struct {
	in     *bufio.Reader
	unread []byte // taken from in's buffer
	word   uint64 // the next bits, from the top
	count  int    // how many of them are real; negative once past the end
	err    error  // of in
}

// fill makes 32 bits ready, if the input has them.
func (r *bitReader) fill() {
	if r.count < 32 && len(r.unread) >= 4 {
		r.word |= uint64(binary.BigEndian.Uint32(r.unread)) << (32 - r.count)
		r.unread, r.count = r.unread[4:], r.count+32
	}
	for r.count < 32 && r.hasByte() {
		r.word |= uint64(r.unread[0]) << (56 - r.count)
		r.unread, r.count = r.unread[1:], r.count+8
	}
}

func (r *bitReader) hasByte() bool {
	if len(r.unread) == 0 && r.err == nil {
		_, r.err = r.in.Peek(1)
		r.unread, _ = r.in.Peek(r.in.Buffered())
		_, _ = r.in.Discard(len(r.unread)) // they stay valid until the next Peek
	}
	return len(r.unread) > 0
}

func (r *bitReader) skip(n int) { r.word, r.count = r.word<<(n&63), r.count-n }

// read returns up to 32 bits.
func (r *bitReader) read(n int) uint32 {
	r.fill()
	value := uint32(r.word >> (64 - n))
	r.skip(n)
	return value
}

// explain returns the input's fault if the reader is past the end, and otherwise err.
func (r *bitReader) explain(err error) error {
	switch {
	case r.count >= 0:
		return err
	case errors.Is(r.err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return r.err
}
