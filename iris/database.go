package iris

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/compress"

	"github.com/mpat-go/mpat/internal/native"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
	"github.com/mpat-go/mpat/store"
)

// ClickHouse's error codes, as they appear in the header X-ClickHouse-Exception-Code.
const (
	codeUnknownTable = "60"
	codeReadOnly     = "164"
	codeAccessDenied = "497"
)

const httpCompression = "enable_http_compression"

func hasCode(err error, codes ...string) bool {
	status, ok := errors.AsType[*web.StatusError](err)
	return ok && slices.Contains(codes, status.Header.Get("X-ClickHouse-Exception-Code"))
}

// open makes one attempt at a query. If framed is set, it asks for ClickHouse's own LZ4
// frames. Otherwise it asks for HTTP compression, where the database allows that.
func (d *database) open(ctx context.Context, sql string, framed bool) (a *answer, err error) {
	err = d.asUser(ctx, func(user *credentials) (err error) {
		compression := ""
		if framed {
			compression = "compress"
		} else if !d.client.noHTTPCompression.Load() {
			compression = httpCompression
		}
		a, err = d.send(ctx, user, sql, compression)
		if compression == httpCompression && hasCode(err, codeReadOnly) {
			// A user with readonly=1 may change no setting, not even this one.
			d.client.noHTTPCompression.Store(true)
			a, err = d.send(ctx, user, sql, "")
		}
		return err
	})
	if hasCode(err, codeAccessDenied, codeReadOnly) {
		err = retry.Permanent(err) // these errors can come with status 500, which would be retried
	}
	return a, err
}

// send posts a query. Compression is the name of the URL parameter that turns compression on,
// or empty for none.
func (d *database) send(ctx context.Context, user *credentials, sql, compression string) (*answer, error) {
	address, parameters := *user.endpoint, url.Values{"database": {user.database}}
	if compression != "" {
		parameters.Set(compression, "1")
	}
	address.RawQuery = parameters.Encode()
	request := web.NewRequest(ctx, http.MethodPost, &address, sql)
	request.SetBasicAuth(user.username, user.password)
	request.Header.Set("Accept-Encoding", "identity")
	if compression == httpCompression {
		request.Header.Set("Accept-Encoding", "zstd, gzip")
	}
	request.Header["Idempotency-Key"] = nil     // lets net/http resend the POST if a reused connection turns out to be closed
	response, err := d.client.web.Send(request) //nolint:bodyclose // answer.close closes it
	if err != nil {
		return nil, err
	}
	a := newAnswer(response.Body, response.Header.Get("Content-Encoding"))
	response.Body = io.NopCloser(&a.content) // errors are compressed too
	if compression == "compress" && response.StatusCode != http.StatusOK {
		response.Body = unframed(response.Body)
	}
	if err := d.client.web.Check(response); err != nil {
		a.close()
		return nil, err
	}
	user.accepted.Store(true)
	return a, nil
}

// rows runs a query whose result is small and has only string columns, with retries. It asks
// for one JSON document, so that a truncated answer fails to parse and is never taken for a
// result with fewer rows.
func (d *database) rows(ctx context.Context, columns int, sql string) (rows [][]string, err error) {
	err = d.client.web.Retry(ctx, func() error {
		a, err := d.open(ctx, sql+" FORMAT JSONCompact", false)
		if err != nil {
			return err
		}
		defer a.close()
		var document struct {
			Data      [][]string `json:"data"`
			Exception string     `json:"exception"`
		}
		err = web.DecodeJSON(a, &document)
		switch rows = document.Data; {
		case err != nil:
			return fmt.Errorf("reading the database's answer: %w", err)
		case document.Exception != "":
			return native.Exception(web.Excerpt([]byte(document.Exception)))
		case rows == nil || slices.ContainsFunc(rows, func(row []string) bool { return len(row) < columns }):
			return fmt.Errorf("the database's answer is not a table of %d columns", columns)
		}
		return nil
	})
	return rows, err
}

// row is like rows, for a query that must return exactly one row.
func (d *database) row(ctx context.Context, columns int, sql string) ([]string, error) {
	rows, err := d.rows(ctx, columns, sql)
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 {
		return nil, fmt.Errorf("the database's answer has %d rows, not one", len(rows))
	}
	return rows[0], nil
}

// stream makes one attempt at a chunk's query, and passes the answer to load. It chooses the
// compression from the expected number of rows and the speed of the [link].
func (d *database) stream(ctx context.Context, sql string, rows int64, load func(io.Reader) error) error {
	link := &d.client.link
	framed := rows <= maxFramedRows && (!link.slow() || d.client.noHTTPCompression.Load())
	start := link.now()
	a, err := d.open(ctx, sql, framed)
	if err != nil {
		return err
	}
	defer a.close()
	if !framed {
		return a.feed(load)
	}
	var arrived time.Time
	a.onEnd = func() { arrived = link.now() }
	if err := a.feed(func(r io.Reader) error { return load(store.Framed(r)) }); err != nil {
		return err
	}
	link.observe(arrived.Sub(start), link.now().Sub(arrived))
	return nil
}

// unframed returns the text of an error response to a request for LZ4 frames. ClickHouse may
// compress its errors into frames too, whereas the proxy's errors are plain text.
func unframed(body io.Reader) io.ReadCloser {
	text, _ := io.ReadAll(io.LimitReader(body, native.TailBytes)) // an incomplete text is still useful
	if content, _ := io.ReadAll(io.LimitReader(compress.NewReader(bytes.NewReader(text)), native.TailBytes)); len(content) > 0 {
		text = content
	}
	return io.NopCloser(bytes.NewReader(text))
}
