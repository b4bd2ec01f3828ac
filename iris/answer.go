package iris

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/mpat-go/mpat/internal/native"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/store"
)

const (
	maxLeftover   = 1 << 20  // read past damaged data, in search of its cause
	maxZstdWindow = 32 << 20 // ClickHouse's is 2 MiB by default
)

// An answer is the decompressed body of a query's response. Where the body ends
// in an exception, reading fails with it, so such text is never taken for the
// last bytes of the data.
type answer struct {
	body    io.Closer
	wire    native.Tail // as sent, where the proxy adds its text
	content native.Tail // decompressed, where ClickHouse does
	zstd    *zstd.Decoder
	end     error
	onEnd   func() // if set, is called once, when the last byte has been read
}

var zstdDecoders = sync.Pool{New: func() any {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false), zstd.WithDecoderMaxWindow(maxZstdWindow))
	return decoder // the options are valid
}}

func newAnswer(body io.ReadCloser, encoding string) *answer {
	a := &answer{body: body, wire: native.Tail{Source: body}}
	var err error
	switch encoding {
	case "", "identity":
		a.content.Source = &a.wire
	case "zstd":
		a.zstd = zstdDecoders.Get().(*zstd.Decoder)
		a.content.Source, err = a.zstd, a.zstd.Reset(&a.wire)
	case "gzip":
		a.content.Source, err = gzip.NewReader(&a.wire)
	default:
		err = fmt.Errorf("the answer has the Content-Encoding %q, which the client did not ask for", encoding)
	}
	a.content.Err = err
	return a
}

func (a *answer) Read(p []byte) (int, error) {
	n, err := a.content.Read(p)
	if n > 0 {
		return n, nil // the tail repeats its error
	}
	if err != nil && a.end == nil {
		a.end = a.explain(err)
		if a.onEnd != nil {
			a.onEnd()
		}
	}
	return 0, a.end
}

// explain prefers the servers' account of why the content ended to the decompressor's.
func (a *answer) explain(err error) error {
	_, _ = io.CopyN(io.Discard, &a.wire, maxLeftover) // the tail keeps the error
	if exception := cmp.Or(a.content.Exception(), a.wire.Exception()); exception != nil {
		return exception
	}
	if a.wire.Err != nil && !errors.Is(a.wire.Err, io.EOF) {
		return a.wire.Err
	}
	return err
}

// feed passes the answer to the store's load, and tells why that found it incomplete.
// Any other failure of load is the destination's, which asking Iris again cannot mend.
func (a *answer) feed(load func(io.Reader) error) error {
	err := load(a)
	if !errors.Is(err, store.ErrIncomplete) {
		return retry.Permanent(err)
	}
	_, _ = io.CopyN(io.Discard, a, maxLeftover) // a.end keeps the error
	switch {
	case a.end == nil || errors.Is(a.end, io.EOF):
		return unexplainedError{err}
	case errors.Is(err, a.end):
		return err
	}
	return fmt.Errorf("%w: %w", store.ErrIncomplete, a.end)
}

// unexplainedError is the failure of an answer that shows no fault but its number of rows, or its shape.
type unexplainedError struct{ error }

func (e unexplainedError) Unwrap() error { return e.error }

func (a *answer) close() {
	_ = a.body.Close() // all that matters has been read
	if a.zstd != nil {
		_ = a.zstd.Reset(nil)
		zstdDecoders.Put(a.zstd)
	}
}
