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

// ErrChanged ends a download whose file is no longer the one that it began to deliver.
var ErrChanged = errors.New("the file changed on the server while it was being read")

var errBadRange = errors.New("the server did not resume where the download stopped")

// Download returns the file at a URL, as it is stored. It asks for it at the first read,
// and again after a fault, with the attempts counted from the last byte that arrived.
// Its errors leave it to the caller to name the file.
func (c *Client) Download(ctx context.Context, address *url.URL) io.ReadCloser {
	return &download{client: c, ctx: ctx, url: address, policy: c.Policy(ctx, Redact(address))}
}

// A download reads one version of the file at a URL, each byte once, over as many
// requests as that takes.
//
// After a cut it asks for the rest, if the server has named the version. Otherwise
// it gets the whole file again and skips what was delivered, having checked that
// those bytes are the same.
type download struct {
	client *Client
	ctx    context.Context
	url    *url.URL
	policy retry.Policy

	response  *http.Response // nil between requests
	version   version
	delivered int64
	digest    maphash.Hash // of the delivered bytes
	lastEnd   int64        // where the last response of unstated length ended
	ended     bool
}

// A version tells one state of a file on a server from another.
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
	if n > 0 || err == nil { // a body repeats its error at the next read
		_, _ = d.digest.Write(p[:n])
		d.delivered += int64(n)
		return n, nil
	}
	endIsMarked := d.response.ContentLength >= 0 || len(d.response.TransferEncoding) > 0 || d.response.ProtoMajor > 1
	_ = d.Close()
	switch {
	case err != io.EOF: // a wrapped EOF is a cut
		return 0, err
	case d.delivered < d.version.size:
		return 0, io.ErrUnexpectedEOF
	case d.version.size >= 0 || endIsMarked:
		d.ended = true
	default:
		// The server ends a body by hanging up, which is also how a cut looks. Believe
		// the end when a second response has it in the same place.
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
	if d.response, err = d.client.send(request); err != nil { //nolint:bodyclose // Close does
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
	status := statusOf(d.response) // a page says no more than its status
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

// skipDelivered passes over the start of a whole file. If that is the same as
// before, the caller gets exactly this response's file, even if its end is new.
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

// validator returns what names a version exactly. A weak ETag does not, and nor
// does a time so recent that the file may have changed again within its second.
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
