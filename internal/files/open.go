// Package files opens inputs, compressed or not, and writes outputs that appear
// whole or not at all.
//
// An input is given by its location: the path of a file or a pipe, or an http(s)
// URL. A URL may hold credentials, so only its [Name] may be shown or stored.
package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz/lzma"

	"github.com/mpat-go/mpat/internal/bz2"
)

// A file may expand to freeBytes plus maxRatio times the bytes read from it so
// far. Measurement data expands less than 50 times.
const (
	freeBytes = 64 << 20
	maxRatio  = 500
)

// maxWindow is the most memory that an xz or zstd file may ask for its dictionary.
// The highest presets, xz -9 and zstd --ultra -22, stay within it.
const maxWindow = 128 << 20

var errWindow = fmt.Errorf("its dictionary is over the limit of %d MiB; decompress the file first", maxWindow>>20)

// ErrTooLarge is the cause of a read error once a file has expanded past the limit.
var ErrTooLarge = fmt.Errorf("the file expands to more than %d MiB plus %d times its size", freeBytes>>20, maxRatio)

// Open reads a gzip, bzip2, xz, zstd or plain file, and detects the format from its first bytes.
// A URL is streamed, and a failed download is retried. Reads fail once ctx is done.
// Every error but io.EOF is an [fs.PathError] with the file's [Name].
func Open(ctx context.Context, location string) (io.ReadCloser, error) {
	r := &reader{location: location}
	r.ctx, r.cancel = context.WithCancel(ctx)
	var err error
	if r.stored.ReadCloser, err = openStored(r.ctx, location); err != nil {
		r.cancel()
		return nil, err
	}
	r.content, err = decompress(r.ctx, bufio.NewReaderSize(&r.stored, 64<<10))
	if err == nil && r.stored.n.Load() == 0 && IsCompressedName(location) {
		// Even empty content has a header, so a download or a writer was interrupted.
		err = fmt.Errorf("the compressed file has 0 bytes: %w", io.ErrUnexpectedEOF)
	}
	if err != nil {
		defer r.cancel()
		return nil, errors.Join(r.named(err), r.stored.Close())
	}
	return r, nil
}

// IsCompressedName reports whether a location has the suffix of a compression that [Open] reads.
func IsCompressedName(location string) bool {
	return slices.Contains([]string{".gz", ".bz2", ".xz", ".zst"}, strings.ToLower(filepath.Ext(Name(location))))
}

func decompress(ctx context.Context, stored *bufio.Reader) (io.ReadCloser, error) {
	head, err := stored.Peek(6)
	switch {
	case err != nil && err != io.EOF:
		return nil, err
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return gzip.NewReader(stored)
	case bytes.HasPrefix(head, []byte("BZh")):
		return bz2.Open(ctx, stored), nil
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		return openXZ(stored)
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), bytes.HasPrefix(head, []byte("\x50\x2a\x4d\x18")): // pzstd starts its files with the second, a skippable frame
		content, err := zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return content.IOReadCloser(), nil
	}
	return io.NopCloser(stored), nil
}

// A counter counts the compressed bytes that were read. The count is atomic because the parallel
// bzip2 reader reads on its own goroutine.
type counter struct {
	io.ReadCloser

	n atomic.Int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.n.Add(int64(n))
	return n, err
}

type reader struct {
	ctx      context.Context
	cancel   context.CancelFunc
	location string
	stored   counter
	content  io.ReadCloser
	expanded int64
	err      error // repeated by every later Read
}

func (r *reader) Read(p []byte) (n int, err error) {
	if r.err != nil {
		return 0, r.err
	}
	if r.expanded > freeBytes+maxRatio*r.stored.n.Load() {
		err = ErrTooLarge
	} else {
		n, err = r.content.Read(p)
	}
	r.expanded += int64(n)
	if r.ctx.Err() != nil || err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF means a truncated file
		err = r.named(err)
	}
	r.err = err
	return n, err
}

func (r *reader) Close() error {
	r.cancel()
	_ = r.content.Close() // only repeats the error of a Read
	return r.stored.Close()
}

func (r *reader) named(err error) error {
	switch _, xzWindow := errors.AsType[*lzma.ErrDictSize](err); {
	case r.ctx.Err() != nil:
		err = context.Cause(r.ctx)
	case errors.Is(err, io.EOF): // callers take an EOF, even a wrapped one, for a clean end
		err = io.ErrUnexpectedEOF
	case xzWindow, errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		err = errWindow
	}
	return Named(r.location, err)
}
