package native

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
	// A frame's header is a 16-byte checksum, one byte for the compression method, and two 4-byte sizes:
	// compressed and uncompressed.
	frameChecksumBytes = 16
	frameHeaderBytes   = 25
)

// NewFrames wraps data that is in ClickHouse's compressed frames.
func NewFrames(source io.Reader) *Frames { return &Frames{source: source} }

// Frames is data in ClickHouse's compressed frames, held in memory. [Frames.Receive] returns the frames as they are,
// and [Frames.Read] decompresses them.
type Frames struct {
	source  io.Reader
	frames  []byte
	content io.Reader // nil until the frames have arrived
	err     error
}

// Read reads the decompressed data. It first receives all frames, unless that has been done.
func (f *Frames) Read(p []byte) (int, error) {
	if f.content == nil {
		_, f.err = f.Receive(new(bytes.Buffer))
	}
	if f.err != nil {
		return 0, f.err
	}
	return f.content.Read(p)
}

// Receive returns all frames, still compressed. The first call reads them from the source into buffer.
func (f *Frames) Receive(buffer *bytes.Buffer) ([]byte, error) {
	if f.content == nil {
		buffer.Reset()
		_, f.err = buffer.ReadFrom(io.LimitReader(f.source, maxFramedBytes+1))
		if f.frames = buffer.Bytes(); f.err == nil {
			f.err = checkFrames(f.frames)
		}
		f.content = decompressed(f.frames)
	}
	return f.frames, f.err
}

func decompressed(frames []byte) io.Reader { return compress.NewReader(bytes.NewReader(frames)) }

// checkFrames checks that the last frame is complete, and that the data does not end in an exception. A failing server
// appends its message to the data, where it could be mistaken for the last values.
func checkFrames(frames []byte) error {
	if len(frames) > maxFramedBytes {
		return fmt.Errorf("the compressed data is over the limit of %d MiB", maxFramedBytes>>20)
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
	tail := Tail{Source: decompressed(lastTwo)}
	if _, err := io.Copy(io.Discard, &tail); err != nil && !errors.Is(err, io.EOF) { // the decompressor wraps its EOF
		return err
	}
	return tail.Exception()
}

// HasColumns reports whether the first block has n columns. The caller must check this, because a server would fill
// missing columns with zeros.
func (f *Frames) HasColumns(n int) bool {
	var first [1]byte
	_, err := io.ReadFull(decompressed(f.frames), first[:])
	return err == nil && int(first[0]) == n
}
