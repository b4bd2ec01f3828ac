// Package parallel makes [bz2.Open] decompress on several cores. Import it for that side effect.
//
// The library behind it builds tables when a program starts, which takes tens of milliseconds.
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

// maxBzip2Workers bounds memory. That many workers are faster than any parser in this module.
const maxBzip2Workers = 8

// A bzip2Reader decompresses blocks on several cores, until its context ends.
type bzip2Reader struct{ blocks io.Reader }

func openBzip2(ctx context.Context, stored io.Reader) io.ReadCloser {
	workers := pbzip2.BZConcurrency(min(runtime.GOMAXPROCS(0), maxBzip2Workers))
	return bzip2Reader{pbzip2.NewReader(ctx, stored, pbzip2.DecompressionOptions(workers))}
}

func (r bzip2Reader) Read(p []byte) (int, error) {
	n, err := r.blocks.Read(p)
	if err != nil && err.Error() == "failed to find trailer" { // the library has no sentinel for this error
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// Close waits for the library's goroutines. Cancel the context first: the library stops
// them in the first Read after that.
func (r bzip2Reader) Close() error {
	_, _ = r.blocks.Read(nil)
	return nil
}
