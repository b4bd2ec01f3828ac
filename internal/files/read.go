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
// goroutine decompresses ahead. Reads fail once ctx is done. An error is [Named].
func Read(ctx context.Context, path string, use func(content io.Reader) error) error {
	file, err := open(path)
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
		_, _ = from.Close(), file.stored.file.Close() // either may be blocking the decompressor
		decompressor.Wait()
		aheadWriters.Put(filling)
		aheadReaders.Put(filled)
	}()
	return Named(path, use(filled))
}

// A batch ends at this weight, which is a few hundred traces.
const batchWeight = 4096

// Source is a source of what decode finds in each file in turn. Decode passes each
// item to add with its weight, such as its number of replies, which keeps batches
// to a bounded size; it returns nil or io.EOF at a clean end. The items before a
// fault are delivered.
func Source[T any](paths []string, decode func(ctx context.Context, path string, content io.Reader, add func(item T, weight int) error) error) mpat.Source[T] {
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
		for _, path := range paths {
			err := Read(ctx, path, func(content io.Reader) error { return decode(ctx, path, content, add) })
			if err != nil && !errors.Is(err, io.EOF) {
				_ = emit(batch) // the fault matters more
				return err
			}
		}
		return emit(batch)
	})
}
