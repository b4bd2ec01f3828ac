package ark

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync/atomic"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
)

// blockSize is about how much text makes a batch of lines.
const blockSize = 256 << 10

// lastInput numbers the files that are read, for [Line.input].
var lastInput atomic.Uint32

// LineFiles is a source of the lines in files that hold one JSON object per line, compressed
// or not. Lines that are malformed or lack a timestamp are skipped and counted. A file that
// has only such lines is an error, and so is a line over 4 MiB.
func LineFiles(paths ...string) mpat.Source[Line] {
	return lineReader{}.source(paths...)
}

type lineReader struct {
	workers int
	strict  bool // no line may be malformed
	checked bool // the lines were checked when they were written
}

// A block holds whole lines of one file, first as text and then parsed.
type block struct {
	path  string
	input uint32
	text  []byte
	last  bool // of its file

	lines     []Line
	newlines  int
	malformed int
	fault     error // of the first malformed line
	faultLine int   // counted from the start of the block
}

func (r lineReader) source(paths ...string) mpat.Source[Line] {
	if r.workers <= 0 {
		r.workers = runtime.GOMAXPROCS(0)
	}
	blocks := mpat.Map(mpat.From(fileBlocks(paths)), r.parseBlock, mpat.Workers(r.workers+1))
	return mpat.SourceFunc[Line](func(ctx context.Context, emit func([]Line) error) error {
		var file fileTally
		for batch, err := range blocks.Batches(ctx) {
			if err != nil {
				return err
			}
			b := batch[0]
			if err := file.add(ctx, b, r.strict); err != nil {
				return files.Named(b.path, err)
			}
			if err := emit(b.lines); err != nil {
				return err
			}
		}
		return nil
	})
}

// A fileTally counts the good and the malformed lines of the current file, and resets at the file's end.
type fileTally struct {
	newlines, good, malformed int
	fault                     error
}

func (t *fileTally) add(ctx context.Context, b *block, strict bool) error {
	if t.fault == nil && b.fault != nil {
		t.fault = fmt.Errorf("line %d: %w", t.newlines+b.faultLine, b.fault)
	}
	t.newlines, t.good, t.malformed = t.newlines+b.newlines, t.good+len(b.lines), t.malformed+b.malformed
	switch {
	case t.fault != nil && strict:
		return fmt.Errorf("%w; to drop such lines, bin this folder into a new one", t.fault)
	case !b.last:
		return nil
	case t.fault != nil && t.good == 0:
		return fmt.Errorf("%w, and no other line is a result either; the file must hold one JSON object per line", t.fault)
	case t.fault != nil:
		mpat.Count(ctx, mpat.MalformedLines, int64(t.malformed))
		mpat.Announce(ctx, fmt.Sprintf("%s: malformed lines skipped: %d; the first is %v", b.path, t.malformed, t.fault))
	}
	*t = fileTally{}
	return nil
}

// fileBlocks yields each block as its own batch, and an empty block at the end of each file.
func fileBlocks(paths []string) mpat.Source[*block] {
	return mpat.SourceFunc[*block](func(ctx context.Context, emit func([]*block) error) error {
		buffer := make([]byte, 2*blockSize)
		for _, path := range paths {
			input := lastInput.Add(1)
			err := files.Read(ctx, path, func(content io.Reader) error {
				return splitBlocks(content, buffer, func(text []byte) error {
					return emit([]*block{{path: path, input: input, text: bytes.Clone(text)}})
				})
			})
			if err == nil {
				err = emit([]*block{{path: path, last: true}})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func splitBlocks(content io.Reader, buffer []byte, use func(text []byte) error) error {
	scanner := bufio.NewScanner(content)
	scanner.Buffer(buffer, maxLine+1)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		end := len(data)
		if !atEOF {
			end = bytes.LastIndexByte(data, '\n') + 1
		}
		if end == 0 {
			return 0, nil, nil
		}
		return end, data[:end], nil
	})
	// After a read error the scanner yields a cut line, which must not be used.
	for scanner.Scan() && scanner.Err() == nil {
		if err := use(scanner.Bytes()); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line is over the limit of %d MiB; the file must hold one JSON object per line", maxLine>>20)
	}
	return scanner.Err()
}

func (r lineReader) parseBlock(b *block) *block {
	parse := parseLine
	if r.checked {
		parse = parseCheckedLine
	}
	b.lines = make([]Line, 0, bytes.Count(b.text, []byte("\n"))+1)
	for text := range bytes.Lines(b.text) {
		b.newlines++
		if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF"))); len(text) == 0 {
			continue
		}
		line, err := parse(text)
		if err == nil {
			line.input = b.input
			b.lines = append(b.lines, line)
		} else if b.malformed++; b.fault == nil {
			b.fault, b.faultLine = err, b.newlines
		}
	}
	return b
}
