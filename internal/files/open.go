// Package files opens inputs, compressed or not, and writes outputs that appear
// whole or not at all.
package files

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz/lzma"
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

// Open reads a gzip, bzip2, xz, zstd or plain file, known by its first bytes.
// Every error but io.EOF is an [fs.PathError], so it names the file.
func Open(path string) (io.ReadCloser, error) {
	r, err := open(path)
	if err != nil {
		return nil, err
	}
	return r, nil
}

func open(path string) (*reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &reader{stored: counter{file: file}}
	r.content, err = decompress(bufio.NewReaderSize(&r.stored, 64<<10))
	if err == nil && r.stored.n == 0 && IsCompressedName(path) {
		// Even empty content has a header, so a download or a writer was interrupted.
		err = fmt.Errorf("the compressed file has 0 bytes: %w", io.ErrUnexpectedEOF)
	}
	if err != nil {
		return nil, errors.Join(r.named(err), file.Close())
	}
	return r, nil
}

// IsCompressedName reports whether a path has the suffix of a compression that [Open] reads.
func IsCompressedName(path string) bool {
	return slices.Contains([]string{".gz", ".bz2", ".xz", ".zst"}, strings.ToLower(filepath.Ext(path)))
}

func decompress(stored *bufio.Reader) (io.ReadCloser, error) {
	head, err := stored.Peek(6)
	switch {
	case err != nil && err != io.EOF:
		return nil, err
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return gzip.NewReader(stored)
	case bytes.HasPrefix(head, []byte("BZh")):
		return io.NopCloser(bzip2.NewReader(stored)), nil
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		return openXZ(stored)
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), bytes.HasPrefix(head, []byte("\x50\x2a\x4d\x18")): // the second is pzstd's
		content, err := zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return content.IOReadCloser(), nil
	}
	return io.NopCloser(stored), nil
}

type counter struct {
	file *os.File
	n    int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.file.Read(p)
	c.n += int64(n)
	return n, err
}

type reader struct {
	stored   counter
	content  io.ReadCloser
	expanded int64
}

func (r *reader) Read(p []byte) (int, error) {
	if r.expanded > freeBytes+maxRatio*r.stored.n {
		return 0, r.named(ErrTooLarge)
	}
	n, err := r.content.Read(p)
	r.expanded += int64(n)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a cut file
		err = r.named(err)
	}
	return n, err
}

func (r *reader) Close() error {
	_ = r.content.Close() // only repeats the error of a Read
	return r.stored.file.Close()
}

func (r *reader) named(err error) error {
	switch _, xzWindow := errors.AsType[*lzma.ErrDictSize](err); {
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	case xzWindow, errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		err = errWindow
	}
	return Named(r.stored.file.Name(), err)
}

// Named makes an error about the content of a file name that file, unless it
// names one already, as the errors of [Open] do. It returns nil for nil.
func Named(path string, err error) error {
	if _, named := errors.AsType[*fs.PathError](err); named || err == nil {
		return err
	}
	return &fs.PathError{Op: "read", Path: path, Err: err}
}
