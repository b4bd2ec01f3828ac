// Package bz2 chooses the decompressor for bzip2 files.
package bz2

import (
	"compress/bzip2"
	"context"
	"io"
)

// Open decompresses on one core, unless the program links package parallel.
// Cancel the context before closing the reader.
var Open = func(_ context.Context, stored io.Reader) io.ReadCloser { return io.NopCloser(bzip2.NewReader(stored)) }
