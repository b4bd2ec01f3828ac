package retina

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/schema"
)

const (
	maxLine   = 64 << 10 // bytes; a real line has about 530
	readSize  = 256 << 10
	shortLine = 100 // bytes; no FIE is shorter

	// A body is not a stream if it has this many lines or bytes before its first FIE, and at
	// least one malformed line.
	maxForeignLines = 1000
	maxForeignBytes = 64 << 20
)

var errLongLine = fmt.Errorf("it is over the limit of %d KiB", maxLine>>10)

// A connection turns one response into FIEs.
type connection struct {
	*capture
	base      uint64 // the offset that is added to the server's sequence numbers
	batch     []fie.FIE
	lines     int
	bytes     int
	delivered bool
	firstBad  error
	skipping  bool // the rest of a line that is too long is being discarded
}

// read decodes the body and emits a batch after each read, so that no FIE is held back while
// the next read blocks.
func (c *connection) read(ctx context.Context, body io.Reader) error {
	buffer := make([]byte, 0, readSize)
	for {
		n, err := body.Read(buffer[len(buffer):cap(buffer)])
		c.bytes += n
		rest := c.takeLines(ctx, buffer[:len(buffer)+n])
		buffer = buffer[:copy(buffer[:len(rest)], rest)]
		if err != nil {
			err = c.finish(ctx, buffer, err)
		}
		if len(c.batch) > 0 {
			if err := c.emit(c.batch); err != nil {
				return emitError{err}
			}
		}
		if !c.delivered && c.firstBad != nil && (c.lines >= maxForeignLines || c.bytes > maxForeignBytes || errors.Is(err, errEnded) || ctx.Err() != nil) {
			return fmt.Errorf("%s: %w: %w", c.address(), ErrNotStream, c.firstBad)
		}
		if err != nil {
			return err
		}
	}
}

// takeLines decodes every complete line of data into a new c.batch, and returns the incomplete
// line that follows them.
func (c *connection) takeLines(ctx context.Context, data []byte) []byte {
	if c.batch = c.batch[:0]; !c.reuse {
		c.batch = make([]fie.FIE, 0, min(bytes.Count(data, []byte{'\n'}), len(data)/shortLine))
	}
	for {
		line, rest, whole := bytes.Cut(data, []byte{'\n'})
		switch {
		case c.skipping:
		case len(line) > maxLine:
			c.lines++
			c.reject(ctx, line, errLongLine)
		case !whole:
			return line
		default:
			c.take(ctx, line)
		}
		if c.skipping = !whole; c.skipping {
			return nil
		}
		data = rest
	}
}

// finish handles a last line that has no line feed. It returns errEnded if the body ended
// cleanly, and otherwise the read error.
func (c *connection) finish(ctx context.Context, last []byte, err error) error {
	last = bytes.TrimSpace(last)
	if errors.Is(err, io.EOF) {
		if !c.endsMidLine(last) {
			c.take(ctx, last)
			return errEnded
		}
		err = io.ErrUnexpectedEOF
	}
	if len(last) > 0 && ctx.Err() == nil {
		mpat.Count(ctx, CutLines, 1)
	}
	return fmt.Errorf("reading %s: %w", c.address(), err)
}

// endsMidLine reports whether the body stops in the middle of a line, as when a proxy turns a
// broken connection into a clean end. If the body had no FIE and the text does not start like
// a JSON object, it reports false: that answer is not a stream at all.
func (c *connection) endsMidLine(last []byte) bool {
	if bytes.HasPrefix(last, []byte("{")) {
		return !json.Valid(last)
	}
	return c.delivered && (len(last) > 0 || c.skipping)
}

func (c *connection) take(ctx context.Context, line []byte) {
	if line = bytes.TrimSpace(line); len(line) == 0 {
		return
	}
	c.lines++
	c.batch = append(c.batch, fie.FIE{})
	f := &c.batch[len(c.batch)-1]
	if err := c.decoder.decode(line, f); err != nil {
		c.batch = c.batch[:len(c.batch)-1]
		c.reject(ctx, line, err)
		return
	}
	for _, hop := range []*fie.Hop{&f.Near, &f.Far} {
		if hop.RTT < 0 {
			*hop = fie.NewHop(hop.TTL, hop.Addr, hop.Received, 0)
			mpat.Count(ctx, NegativeRTTs, 1)
		}
	}
	f.Platform, f.MeasurementID = schema.Retina, c.id
	f.SequenceNumber = c.renumber(ctx, f.SequenceNumber)
	c.delivered = true
}

func (c *connection) reject(ctx context.Context, line []byte, cause error) {
	describe := func() error { return fmt.Errorf("line %d: %w: %.80q", c.lines, cause, line) }
	if c.firstBad == nil {
		c.firstBad = describe()
	}
	c.countAndAnnounce(ctx, mpat.MalformedLines, func() string { return "skipping " + describe().Error() })
}

// renumber converts the server's sequence number into the run's, and counts any gap before it.
func (c *connection) renumber(ctx context.Context, number uint64) uint64 {
	// After a step back, base may have wrapped around. The difference is still right, because
	// the arithmetic is modulo 2^64.
	switch step := int64(c.base + number - c.next); {
	case step > 0:
		mpat.Count(ctx, FIEsMissingInGaps, step)
		c.countAndAnnounce(ctx, Gaps, func() string { return fmt.Sprintf("%d FIEs are missing before line %d", step, c.lines) })
	case step < 0:
		c.base = c.next - number
		c.countAndAnnounce(ctx, StepsBack, func() string { return fmt.Sprintf("the sequence number goes backwards at line %d", c.lines) })
	}
	c.next = c.base + number + 1
	return c.next - 1
}
