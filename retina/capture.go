package retina

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
)

// maxRefusals is the number of refusals, with no FIE between them, that ends a capture which
// has already received FIEs. A refusal is a 4xx status that is not normally retried, or a body
// that is not a stream. A proxy can answer that way while the server behind it is being
// replaced.
const maxRefusals = 10

var (
	errEnded    = errors.New("the stream ended")
	errTimeIsUp = errors.New("the time is up")
)

// A capture is one run, over any number of connections.
type capture struct {
	*Client
	id        string // the MeasurementID of its FIEs
	emit      func([]fie.FIE) error
	reuse     bool // emit does not keep a batch, so its memory can be reused
	decoder   decoder
	next      uint64 // the sequence number after the last FIE's; 0 before the first
	refusals  int    // since the last FIE
	announced map[string]time.Time
}

// newCaptureID returns the current time with a random suffix, since two captures can start in
// the same second.
func newCaptureID() string {
	return time.Now().UTC().Format(time.RFC3339) + "-" + strings.ToLower(rand.Text()[:6])
}

func (c *capture) run(ctx context.Context) error {
	policy := c.web.Policy(ctx, "")
	policy.Permanent = func(error) bool { return false } // isFatal decides
	policy.Notify = func(err error, wait time.Duration) {
		mpat.Count(ctx, Reconnects, 1)
		mpat.Announce(ctx, fmt.Sprintf("Retina: %v; reconnecting in %v", err, wait.Round(time.Millisecond)))
	}
	// The backoff must start again after a connection that delivered FIEs or was only idle. So
	// attempt saves that connection's error in lost and returns nil, which ends policy.Do. The
	// next policy.Do gets the saved error from its first attempt, and so reports it and waits
	// the shortest delay.
	var lost, fatal error
	attempt := func() error {
		if err := lost; err != nil {
			lost = nil
			return err
		}
		before := c.next
		err := c.connect(ctx)
		if c.next > before {
			c.refusals = 0
		}
		switch {
		case errors.Is(err, errEnded) && !c.options.Follow:
		case c.isFatal(err):
			fatal = err
		case c.next > before || errors.Is(err, web.ErrIdle):
			lost = err
		default:
			return err
		}
		return nil
	}
	for {
		if err := cmp.Or(policy.Do(ctx, attempt), fatal); err != nil || lost == nil {
			return err
		}
	}
}

// These types mark where an error came from, for isFatal: a later stage of the pipeline, or a
// request that reached no server.
type (
	emitError        struct{ error }
	unreachableError struct{ error }
)

func (e emitError) Unwrap() error        { return e.error }
func (e unreachableError) Unwrap() error { return e.error }

// isFatal reports whether an error ends the capture, and counts refusals. Before the first
// FIE, an unreachable or refusing endpoint is probably a wrong URL, so it is fatal at once.
func (c *capture) isFatal(err error) bool {
	switch {
	case errors.As(err, new(emitError)):
		return true
	case errors.As(err, new(unreachableError)):
		return c.next == 0
	case errors.Is(err, ErrNotStream) || retry.IsPermanent(err):
		c.refusals++
		return c.next == 0 || c.refusals == maxRefusals
	}
	return false
}

// connect opens one connection and reads it to its end. It always returns an error, which is
// errEnded after a clean end of the body.
func (c *capture) connect(ctx context.Context) error {
	response, err := c.web.Send(web.NewRequest(ctx, http.MethodGet, c.web.Endpoint, ""))
	if err != nil {
		if ctx.Err() == nil && !wasConnected(err) {
			return unreachableError{err}
		}
		return err
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	if err := c.web.Check(response); err != nil {
		return err
	}
	if kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); kind == "text/html" || kind == "text/event-stream" {
		return fmt.Errorf("%s: %w: its content type is %s", c.address(), ErrNotStream, kind)
	}
	return (&connection{capture: c, base: c.next}).read(ctx, response.Body)
}

// wasConnected reports whether a failed request had reached a server and then broke or timed
// out, as opposed to finding no HTTP server.
func wasConnected(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "read" || op.Op == "write"
	}
	return errors.Is(err, web.ErrIdle) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// countAndAnnounce counts an event that may happen thousands of times a second. It announces
// each kind of event at most once in ten seconds.
func (c *capture) countAndAnnounce(ctx context.Context, what string, note func() string) {
	mpat.Count(ctx, what, 1)
	if time.Since(c.announced[what]) < 10*time.Second {
		return
	}
	if c.announced == nil {
		c.announced = map[string]time.Time{}
	}
	c.announced[what] = time.Now()
	mpat.Announce(ctx, "Retina: "+note())
}
