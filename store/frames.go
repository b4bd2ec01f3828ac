package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/ClickHouse/ch-go/compress"
)

const (
	maxFramedBytes = 256 << 20
	// A frame begins with a checksum of 16 bytes, a method, and its sizes with and without compression.
	frameChecksumBytes = 16
	frameHeaderBytes   = 25
)

// Framed marks a [Chunk]'s data as being in ClickHouse's own compressed frames, as
// its HTTP interface sends them with compress=1. [Store.Copy] then passes them on as
// they are, if the DSN is HTTP without compression. Reading the result gives the
// content. The frames are held in memory, and may have 256 MiB.
func Framed(frames io.Reader) io.Reader { return &framed{source: frames} }

type framed struct {
	source  io.Reader
	frames  []byte
	content io.Reader // nil until the frames have arrived
	err     error
}

func (f *framed) Read(p []byte) (int, error) {
	if f.content == nil {
		f.err = f.receive(new(bytes.Buffer))
	}
	if f.err != nil {
		return 0, f.err
	}
	return f.content.Read(p)
}

// receive reads all frames into the buffer, unless it has them.
func (f *framed) receive(buffer *bytes.Buffer) error {
	if f.content == nil {
		buffer.Reset()
		_, f.err = buffer.ReadFrom(io.LimitReader(f.source, maxFramedBytes+1))
		if f.frames = buffer.Bytes(); f.err == nil {
			f.err = checkFrames(f.frames)
		}
		f.content = decompressed(f.frames)
	}
	return f.err
}

func decompressed(frames []byte) io.Reader { return compress.NewReader(bytes.NewReader(frames)) }

// checkFrames makes sure that the last frame is whole, and that it holds data: a
// failing server puts its message there, which could pass for the last values.
func checkFrames(frames []byte) error {
	if len(frames) > maxFramedBytes {
		return fmt.Errorf("it is past the limit of %d MiB", maxFramedBytes>>20)
	}
	var lastTwo, last []byte
	for rest := frames; len(rest) > 0; {
		if len(rest) < frameHeaderBytes {
			return io.ErrUnexpectedEOF
		}
		size := frameChecksumBytes + int64(binary.LittleEndian.Uint32(rest[frameChecksumBytes+1:]))
		if size < frameHeaderBytes || size > int64(len(rest)) {
			return io.ErrUnexpectedEOF
		}
		if lastTwo = last; last == nil {
			lastTwo = rest
		}
		last, rest = rest, rest[size:]
	}
	tail, err := lastBytes(decompressed(lastTwo))
	if err != nil {
		return err
	}
	if before, _, found := bytes.Cut(tail, []byte(". DB::")); found && bytes.Contains(tail[len(before):], []byte("Exception: ")) {
		message, _, _ := bytes.Cut(tail[max(0, bytes.LastIndex(before, []byte("Code: "))):], []byte("\n"))
		return fmt.Errorf("the database broke off: %.500s", bytes.ToValidUTF8(message, nil))
	}
	return nil
}

// lastBytes returns at least the last 32 KiB, which is twice the longest message.
func lastBytes(r io.Reader) ([]byte, error) {
	const keep = 32 << 10
	for tail := make([]byte, 0, 4*keep); ; {
		if len(tail) > 3*keep {
			tail = tail[:copy(tail, tail[len(tail)-keep:])]
		}
		n, err := r.Read(tail[len(tail):cap(tail)])
		if tail = tail[:len(tail)+n]; errors.Is(err, io.EOF) {
			return tail, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// hasColumns reports whether the first block has that many. A server would fill missing ones with zeros.
func (f *framed) hasColumns(n int) bool {
	var first [1]byte
	_, err := io.ReadFull(decompressed(f.frames), first[:])
	return err == nil && int(first[0]) == n
}
