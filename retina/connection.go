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

	// A body that begins with this much of anything but FIEs is no stream.
	maxForeignLines = 1000
	maxForeignBytes = 64 << 20
)

var errLongLine = fmt.Errorf("it is over the limit of %d KiB", maxLine>>10)

// A connection turns one response into FIEs.
type connection struct {
	*capture
	base      uint64 // is added to the server's sequence numbers
	batch     []fie.FIE
	lines     int
	bytes     int
	delivered bool
	firstBad  error
	skipping  bool // the rest of a line that is too long
}

// read emits what each read of the body brings, so nothing is held back when the next one blocks.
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

// takeLines takes every whole line, and returns what follows the last.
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

// finish deals with a last line that has no line feed, and says how the body ended.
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

// endsMidLine detects a cut that a proxy has turned into a clean end of the body.
// Text that is no JSON, in a body without any FIE, is another kind of answer instead.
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

// renumber turns the server's number into the run's, and counts what is missing before it.
func (c *connection) renumber(ctx context.Context, number uint64) uint64 {
	// The base may have wrapped round; the difference is right all the same.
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
