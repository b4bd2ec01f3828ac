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
	maxLeftover   = 1 << 20  // bytes to read past damaged data, to find an exception that explains it
	maxZstdWindow = 32 << 20 // ClickHouse's is 2 MiB by default
)

// An answer is the decompressed body of a query's response. If the body ends in the text of an
// exception, Read returns that exception in place of io.EOF, so that the text is never taken
// for the last bytes of the data.
type answer struct {
	body    io.Closer
	wire    native.Tail // the body as sent; the proxy appends its errors here
	content native.Tail // the decompressed body; ClickHouse appends its exceptions here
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
		return n, nil // if there is an error too, a.content returns it again at the next read
	}
	if err != nil && a.end == nil {
		a.end = a.explain(err)
		if a.onEnd != nil {
			a.onEnd()
		}
	}
	return 0, a.end
}

// explain returns the best reason why the content ended: an exception from ClickHouse or the
// proxy, else a network error, else err, which comes from the decompressor.
func (a *answer) explain(err error) error {
	_, _ = io.CopyN(io.Discard, &a.wire, maxLeftover) // a.wire.Err keeps the error
	if exception := cmp.Or(a.content.Exception(), a.wire.Exception()); exception != nil {
		return exception
	}
	if a.wire.Err != nil && !errors.Is(a.wire.Err, io.EOF) {
		return a.wire.Err
	}
	return err
}

// feed passes the answer to the store's load function. If load finds the data incomplete, feed
// adds the reason why the answer ended, where there is one. Any other error comes from the
// destination. It is marked permanent, because asking Iris again cannot help.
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

// An unexplainedError means that the store found an answer incomplete, although neither the
// servers nor the network reported a fault. The table may have changed.
type unexplainedError struct{ error }

func (e unexplainedError) Unwrap() error { return e.error }

func (a *answer) close() {
	_ = a.body.Close() // all that matters has been read
	if a.zstd != nil {
		_ = a.zstd.Reset(nil)
		zstdDecoders.Put(a.zstd)
	}
}
