package web

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/retry"
)

// ErrChanged means that the file changed on the server during a download, so the bytes that
// were already delivered cannot be continued.
var ErrChanged = errors.New("the file changed on the server while it was being read")

var errBadRange = errors.New("the server did not resume where the download stopped")

// Download returns a reader of the file at a URL, without decompressing it. The first read
// sends the request. After a failure the download resumes, and the count of attempts starts
// again whenever a byte arrives. The errors do not name the file, so the caller should.
func (c *Client) Download(ctx context.Context, address *url.URL) io.ReadCloser {
	return &download{client: c, ctx: ctx, url: address, policy: c.Policy(ctx, Redact(address))}
}

// A download reads one version of the file at a URL, each byte once, over as many
// requests as that takes.
//
// After a broken connection it sends a Range request for the rest, if the server gave an ETag
// or a time that identifies the version. Otherwise it requests the whole file again, checks
// that the start equals the bytes already delivered, and skips them.
type download struct {
	client *Client
	ctx    context.Context
	url    *url.URL
	policy retry.Policy

	response  *http.Response // nil between requests
	version   version
	delivered int64
	digest    maphash.Hash // of the delivered bytes
	lastEnd   int64        // the offset at which the last response without a stated length ended
	ended     bool
}

// A version identifies the content that a file has on the server at one time.
type version struct {
	validator string // for If-Range; empty if resuming is not safe
	size      int64  // -1 if unknown
}

func (d *download) Read(p []byte) (n int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	err = d.policy.Do(d.ctx, func() (err error) {
		for n == 0 && !d.ended && err == nil {
			n, err = d.readOnce(p)
		}
		return err
	})
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

// readOnce reads from the open response, or from a new one. It returns bytes or an
// error, never both.
func (d *download) readOnce(p []byte) (int, error) {
	if d.response == nil {
		if err := d.request(); err != nil {
			_ = d.Close()
			return 0, err
		}
	}
	n, err := d.response.Body.Read(p)
	if n > 0 || err == nil { // if there is an error too, the body returns it again at the next read
		_, _ = d.digest.Write(p[:n])
		d.delivered += int64(n)
		return n, nil
	}
	endIsMarked := d.response.ContentLength >= 0 || len(d.response.TransferEncoding) > 0 || d.response.ProtoMajor > 1
	_ = d.Close()
	switch {
	case err != io.EOF: // only a bare EOF is a clean end; a wrapped EOF is a broken connection
		return 0, err
	case d.delivered < d.version.size:
		return 0, io.ErrUnexpectedEOF
	case d.version.size >= 0 || endIsMarked:
		d.ended = true
	default:
		// This server ends a body by closing the connection, which looks the same as a broken
		// connection. Accept the end only when a second response ends at the same offset.
		d.ended = d.delivered > 0 && d.delivered == d.lastEnd
		d.lastEnd = d.delivered
		if d.delivered == 0 {
			return 0, io.ErrUnexpectedEOF
		}
	}
	return 0, nil
}

// request opens a response whose body continues after the delivered bytes.
func (d *download) request() (err error) {
	request := NewRequest(d.ctx, http.MethodGet, d.url, "")
	request.Header.Set("Accept-Encoding", "identity") // or net/http would unpack a .gz file that a server labels as compressed
	resuming := d.delivered > 0 && d.version.validator != ""
	if resuming {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", d.delivered))
		request.Header.Set("If-Range", d.version.validator)
	}
	if d.response, err = d.client.send(request); err != nil { //nolint:bodyclose // d.Close closes it
		return err
	}
	switch code := d.response.StatusCode; code {
	case http.StatusPartialContent, http.StatusRequestedRangeNotSatisfiable:
		if resuming && code == http.StatusPartialContent && d.continues() {
			return nil
		}
		d.version.validator = ""
		return errBadRange
	case http.StatusOK:
		return d.skipDelivered()
	}
	status := statusOf(d.response) // the body is left unread, as an error page adds nothing to the status
	return reworded{"the server answered " + status.Status, status}
}

// continues reports whether a partial response starts at the right byte of the
// right version. Some servers obey Range and ignore If-Range.
func (d *download) continues() bool {
	var first, last, size int64
	header := d.response.Header
	_, err := fmt.Sscanf(header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size)
	return err == nil && first == d.delivered && (version{validator(header), size}) == d.version
}

// skipDelivered reads past the delivered bytes in a response that holds the whole file, and
// fails if they differ. The rest of the file may have changed. That is harmless, because the
// caller then gets exactly the file in this response.
func (d *download) skipDelivered() error {
	var digest maphash.Hash
	digest.SetSeed(d.digest.Seed())
	size := d.response.ContentLength
	if size >= 0 && size < d.delivered {
		return retry.Permanent(ErrChanged)
	}
	if _, err := io.CopyN(&digest, d.response.Body, d.delivered); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	if digest.Sum64() != d.digest.Sum64() {
		return retry.Permanent(ErrChanged)
	}
	d.version = version{size: size}
	if size >= 0 {
		d.version.validator = validator(d.response.Header)
	}
	return nil
}

// validator returns a value for If-Range that identifies the file's version exactly, or "" if
// the header has none. A weak ETag is not exact. Nor is a recent Last-Modified, because the
// file may have changed again within the same second.
func validator(header http.Header) string {
	if tag := header.Get("ETag"); tag != "" && !strings.HasPrefix(tag, "W/") {
		return tag
	}
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	now, _ := http.ParseTime(header.Get("Date"))
	if err != nil || now.Sub(modified) < time.Minute {
		return ""
	}
	return header.Get("Last-Modified")
}

// Close drops the open response, if there is one.
func (d *download) Close() error {
	if d.response != nil {
		_ = d.response.Body.Close() // nothing more is wanted from it
		d.response = nil
	}
	return nil
}
