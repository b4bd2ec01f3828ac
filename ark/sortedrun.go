package ark

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"

	"github.com/klauspost/compress/s2"

	"github.com/mpat-go/mpat/internal/files"
)

const (
	runBlockSize  = 64 << 10
	runHeaderSize = 16 // of each line: time, input and length
)

// A sortedRun is a temporary file of sorted lines.
type sortedRun struct {
	file  *os.File
	level int // how many merges its lines have been through
}

func writeRun(ctx context.Context, dir string, next cursor) (*sortedRun, error) {
	file, err := files.CreateScratch(dir, ".mpat-sort.*.tmp")
	if err != nil {
		return nil, err
	}
	run := &sortedRun{file: file}
	out := s2.NewWriter(file, s2.WriterBlockSize(runBlockSize))
	if err := cmp.Or(writeLines(ctx, out, next), out.Close()); err != nil {
		run.remove()
		return nil, err
	}
	return run, nil
}

func writeLines(ctx context.Context, out io.Writer, next cursor) error {
	var header [runHeaderSize]byte
	for ctx.Err() == nil {
		line, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		binary.LittleEndian.PutUint64(header[:], uint64(line.millis))
		binary.LittleEndian.PutUint32(header[8:], line.input)
		binary.LittleEndian.PutUint32(header[12:], uint32(len(line.json)))
		if _, err := out.Write(header[:]); err != nil {
			return err
		}
		if _, err := out.Write(line.json); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (r *sortedRun) cursor() cursor {
	in := s2.NewReader(io.NewSectionReader(r.file, 0, math.MaxInt64), s2.ReaderMaxBlockSize(runBlockSize))
	var header [runHeaderSize]byte
	var texts arena
	return func() (Line, error) {
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return Line{}, err
		}
		line := Line{
			millis: int64(binary.LittleEndian.Uint64(header[:])),
			input:  binary.LittleEndian.Uint32(header[8:]),
			json:   texts.take(int(binary.LittleEndian.Uint32(header[12:]))),
		}
		_, err := io.ReadFull(in, line.json)
		if err == io.EOF {
			err = io.ErrUnexpectedEOF
		}
		return line, err
	}
}

func (r *sortedRun) remove() { files.RemoveScratch(r.file) }
