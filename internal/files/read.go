package files

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/mpat-go/mpat"
)

const readAhead = 256 << 10

var (
	aheadWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, readAhead) }}
	aheadReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readAhead) }}
)

// Read calls use with the content of a file, as [Open] gives it, while another
// goroutine decompresses ahead. Reads fail once ctx is done. Errors name the file.
func Read(ctx context.Context, location string, use func(content io.Reader) error) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	file, err := Open(reading, location)
	if err != nil {
		return err
	}
	from, to := io.Pipe()
	filling, filled := aheadWriters.Get().(*bufio.Writer), aheadReaders.Get().(*bufio.Reader)
	filling.Reset(to)
	filled.Reset(from)

	var decompressor sync.WaitGroup
	decompressor.Go(func() {
		_, err := filling.ReadFrom(file)
		_ = filling.Flush() // fails only when nobody is reading
		to.CloseWithError(err)
	})
	release := context.AfterFunc(ctx, func() { to.CloseWithError(context.Cause(ctx)) })
	defer func() {
		release()
		stop() // the decompressor may be waiting to read, or to write
		_ = from.Close()
		decompressor.Wait()
		_ = file.Close() // it was only read
		aheadWriters.Put(filling)
		aheadReaders.Put(filled)
	}()
	return Named(location, use(filled))
}

// HeadSize is the most that [Peek] shows.
const HeadSize = 64 << 10

// Peek returns the first bytes of content, for detecting its format, and a reader of the whole
// content to use from then on. The head is shorter than [HeadSize] only if the content is.
// It is valid until the first read from whole.
func Peek(content io.Reader) (head []byte, whole *bufio.Reader, err error) {
	whole = bufio.NewReaderSize(content, HeadSize)
	if head, err = whole.Peek(HeadSize); err == io.EOF { // a wrapped EOF means a truncated file
		err = nil
	}
	return head, whole, err
}

// A batch ends at this weight, which is a few hundred traces.
const batchWeight = 4096

// Source reads the files in turn, and yields the items that decode finds in them.
//
// Decode is given the file's [Name]. It passes each item to add together with a weight, such as its
// number of replies, which keeps batches to a bounded size. At a clean end it returns nil or io.EOF.
// If it fails, the items that it added before the error are still delivered.
func Source[T any](locations []string, decode func(ctx context.Context, name string, content io.Reader, add func(item T, weight int) error) error) mpat.Source[T] {
	return mpat.SourceFunc[T](func(ctx context.Context, emit func([]T) error) error {
		var batch []T
		var total int
		add := func(item T, weight int) error {
			batch = append(batch, item)
			if total += 1 + weight; total < batchWeight {
				return nil
			}
			full := batch
			batch, total = make([]T, 0, len(full)+len(full)/8), 0
			return emit(full)
		}
		for _, location := range locations {
			err := Read(ctx, location, func(content io.Reader) error { return decode(ctx, Name(location), content, add) })
			if err != nil && !errors.Is(err, io.EOF) {
				_ = emit(batch) // the decoding error is the one to report
				return err
			}
		}
		return emit(batch)
	})
}
