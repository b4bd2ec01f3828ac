package atlasapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/go-faster/jx"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/web"
	"github.com/mpat-go/mpat/ripe/atlas"
)

const (
	maxResultSize = 16 << 20 // as for results in files
	batchSize     = 256 << 10
)

var (
	errBrokeOff = errors.New("the answer broke off")
	errBlank    = errors.New("the answer is blank")
)

// An element is one entry of an answer's array, not yet decoded.
type element struct {
	number int // from 1
	json   []byte
}

// decodeAnswer is a source of the results in an answer, decoded on all cores. The answer
// must be an array, whose closing bracket is the only proof that nothing is missing.
// When the results are no longer wanted, hangUp must end a read of the body that is waiting.
func (c *Client) decodeAnswer(body io.Reader, hangUp func()) mpat.Source[atlas.Result] {
	elements := mpat.SourceFunc[element](func(ctx context.Context, emit func([]element) error) error {
		defer context.AfterFunc(ctx, hangUp)()
		return splitArray(body, emit)
	})
	return mpat.Transform(mpat.From(elements), c.decodeElements, mpat.Workers(runtime.GOMAXPROCS(0)))
}

func splitArray(body io.Reader, emit func([]element) error) error {
	in := &rationedReader{body: body, left: maxResultSize}
	d := jx.Decode(in, 64<<10)
	if d.Next() != jx.Array {
		if in.err == nil && !in.hasText {
			return errBlank
		}
		return cmp.Or(in.err, errors.New("the answer is not a list of results"))
	}
	var (
		batch []element
		text  []byte // of the batch's elements
		count int
	)
	err := d.Arr(func(d *jx.Decoder) error {
		raw, err := d.Raw()
		if err != nil {
			return err
		}
		if text == nil {
			text = make([]byte, 0, batchSize+batchSize/8)
		}
		in.left, count, text = maxResultSize, count+1, append(text, raw...)
		if batch = append(batch, element{count, text[len(text)-len(raw):]}); len(text) < batchSize {
			return nil
		}
		full := batch
		batch, text = nil, nil
		return emit(full)
	})
	switch {
	case err == nil && errors.Is(d.Skip(), io.EOF): // nothing follows
		return emit(batch)
	case in.left <= 0:
		return web.Permanent(fmt.Errorf("result %d is over the limit of %d MiB", count+1, maxResultSize>>20))
	}
	// jx's error is left out, as it may quote the server's text.
	return fmt.Errorf("%w after %d results: %w", errBrokeOff, count, cmp.Or(in.err, errors.New("it is not one whole list")))
}

func (c *Client) decodeElements(_ context.Context, elements []element) ([]atlas.Result, error) {
	results := make([]atlas.Result, len(elements))
	for i, e := range elements {
		err := results[i].UnmarshalJSON(e.json)
		if err == nil {
			continue
		}
		if reason := reasonIn(e.json); reason != "" {
			return nil, fmt.Errorf("%w after %d results: %s", errBrokeOff, e.number-1, web.Excerpt([]byte(c.withoutKey(reason))))
		}
		return nil, web.Permanent(fmt.Errorf("result %d: %w", e.number, err))
	}
	return results, nil
}

// A rationedReader ends when it has read the bytes that are left, so that one endless
// result cannot fill the memory. It keeps what jx does not tell about a failure.
type rationedReader struct {
	body    io.Reader
	left    int
	hasText bool  // something other than white space was read
	err     error // of the body, other than its end
}

func (r *rationedReader) Read(p []byte) (int, error) {
	if r.left <= 0 {
		return 0, io.EOF
	}
	n, err := r.body.Read(p)
	r.left -= n
	r.hasText = r.hasText || len(bytes.TrimSpace(p[:n])) > 0
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}
