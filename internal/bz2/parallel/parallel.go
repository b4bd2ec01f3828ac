// Package parallel makes [bz2.Open] decompress on several cores. Its library builds
// tables at the start of every program that links it, which takes tens of milliseconds.
// So only the packages that read large bzip2 files import it.
package parallel

import (
	"context"
	"io"
	"runtime"

	"github.com/cosnicolaou/pbzip2"

	"github.com/mpat-go/mpat/internal/bz2"
)

func init() { bz2.Open = openBzip2 }

// maxBzip2Workers bounds memory, and is more than any parser here keeps up with.
const maxBzip2Workers = 8

// A bzip2Reader decompresses blocks on several cores, until its context ends.
type bzip2Reader struct{ blocks io.Reader }

func openBzip2(ctx context.Context, stored io.Reader) io.ReadCloser {
	workers := pbzip2.BZConcurrency(min(runtime.GOMAXPROCS(0), maxBzip2Workers))
	return bzip2Reader{pbzip2.NewReader(ctx, stored, pbzip2.DecompressionOptions(workers))}
}

func (r bzip2Reader) Read(p []byte) (int, error) {
	n, err := r.blocks.Read(p)
	if err != nil && err.Error() == "failed to find trailer" { // the library has no value for this error
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// Close must follow the end of the context. The library then waits for its
// goroutines in the next Read.
func (r bzip2Reader) Close() error {
	_, _ = r.blocks.Read(nil)
	return nil
}
