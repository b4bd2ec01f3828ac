package traces

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/jsonread"
)

// A format reads one kind of trace file. Each has a source file of its own, whose
// init function adds it to formats.
type format interface {
	// String names the format in the list of known ones.
	String() string
	// matches reports whether a file's head or shape is of this format. No two formats match the same file.
	matches(f *file) bool
	// read passes all of the file's traces to f.emit.
	read(f *file) error
}

var formats []format

var errUnknownFormat = errors.New("its format is unknown")

// A file is an open input.
type file struct {
	ctx     context.Context
	name    string // the name to show in messages
	clues   nameClues
	head    []byte         // the first bytes; valid only until content is read
	shape   jsonread.Shape // of the first record, if the file is JSON
	content *bufio.Reader

	options   Options
	emit      func(*batch) error
	batchSize atomic.Int64 // replies in the previous batch, as an estimate of the next batch's size
}

// read finds the format of a location's content, and reads it.
func (f *file) read(location string) error {
	return files.Read(f.ctx, location, func(content io.Reader) (err error) {
		f.head, f.content, err = files.Peek(content)
		if err == nil && hasByteOrderMark(f.head) {
			f.head, f.content, err = files.Peek(transform.NewReader(f.content, unicode.BOMOverride(transform.Nop)))
		}
		if err != nil {
			return err
		}
		f.shape = jsonread.ShapeOf(f.head)
		names := make([]string, len(formats))
		for i, format := range formats {
			if format.matches(f) {
				return format.read(f)
			}
			names[i] = format.String()
		}
		return fmt.Errorf("%w: it starts with %.24q. The known formats are %s", errUnknownFormat, f.head, strings.Join(names, "; "))
	})
}

func hasByteOrderMark(head []byte) bool {
	return slices.ContainsFunc([]string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"}, func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) })
}

// A batch ends after about this many replies, or this much JSON.
const (
	batchReplies = 2048
	batchJSON    = 192 << 10
)

func (f *file) newBatch() *batch {
	return newBatch(f.options, int(min(f.batchSize.Load(), 2*batchReplies))*9/8)
}

// readInOrder reads a format that must be decoded sequentially. Decode must call next before each
// trace, to get the batch to add it to. Next emits the current batch when it is full.
func (f *file) readInOrder(decode func(next func() (*batch, error)) error) error {
	b := f.newBatch()
	err := decode(func() (*batch, error) {
		if len(b.replies) < batchReplies && b.traces < batchReplies {
			return b, nil
		}
		f.batchSize.Store(int64(len(b.replies)))
		full := b
		b = f.newBatch()
		return b, f.emit(full)
	})
	if err != nil {
		return err
	}
	return f.emit(b)
}

// readRecords reads a format of JSON records, and decodes them on all cores. It calls plan with each
// record in the file's order, so plan can track state between records. The function that plan returns
// does the decoding. It runs later, in parallel with other batches, with a Decoder that the records of
// its batch share.
func readRecords[Decoder any](f *file, noun string, plan func(record []byte) func(*Decoder, *batch) error) error {
	type planned struct {
		jsonread.Record
		decode func(*Decoder, *batch) error
	}
	splitter := jsonread.NewSplitter(f.content, noun)
	for atEnd := false; !atEnd; {
		var records []planned
		for size := 0; size < batchJSON; {
			record, err := splitter.Next()
			if atEnd = errors.Is(err, io.EOF); atEnd {
				break
			} else if err != nil {
				return err
			}
			records, size = append(records, planned{record, plan(record.JSON)}), size+len(record.JSON)
		}
		b := f.newBatch()
		b.fill = func() error {
			decoder := new(Decoder)
			for _, record := range records {
				if err := record.decode(decoder, b); err != nil {
					return files.Named(f.name, record.Locate(err))
				}
			}
			f.batchSize.Store(int64(len(b.replies)))
			return nil
		}
		if err := f.emit(b); err != nil {
			return err
		}
	}
	return nil
}
