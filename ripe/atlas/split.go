package atlas

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// maxResultSize is a hundred times that of a result with 255 hops.
const maxResultSize = 16 << 20

// A splitter cuts a stream into its JSON objects, be they in arrays, on lines or
// indented, so that they can be decoded on all cores.
type splitter struct {
	in      *bufio.Reader
	line    int
	inArray bool
}

// next returns the next object and the line where it starts, or io.EOF.
func (s *splitter) next() (object []byte, line int, err error) {
	if err := s.skipToObject(); err != nil {
		return nil, s.line, err
	}
	line = s.line
	var n nesting
	for {
		if _, err := s.in.Peek(1); err == io.EOF {
			return nil, line, fmt.Errorf("the result is never closed: %w", io.ErrUnexpectedEOF)
		} else if err != nil {
			return nil, line, err
		}
		buffered, _ := s.in.Peek(s.in.Buffered())
		size := n.scan(buffered)
		if len(object)+size > maxResultSize {
			return nil, line, fmt.Errorf("the result is not closed within the limit of %d MiB", maxResultSize>>20)
		}
		object = append(object, buffered[:size]...)
		_, _ = s.in.Discard(size)
		if n.depth == 0 {
			s.line += n.lines
			return object, line, nil
		}
	}
}

func (s *splitter) skipToObject() error {
	for {
		c, err := s.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF) && s.inArray:
			return fmt.Errorf("the array is never closed: %w", io.ErrUnexpectedEOF)
		case err != nil:
			return err
		case c == '{':
			return s.in.UnreadByte()
		case c == '\n':
			s.line++
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = !s.inArray
		case c != ' ' && c != '\t' && c != '\r' && c != ',':
			return fmt.Errorf("found %q where a result should start with '{'", c)
		}
	}
}

// nesting follows the braces of an object across buffers.
type nesting struct {
	depth, lines    int
	quoted, escaped bool
}

var significant = [256]bool{'{': true, '}': true, '"': true, '\\': true, '\n': true}

// scan returns how much of text belongs to the object.
func (n *nesting) scan(text []byte) int {
	for i, c := range text {
		switch {
		case n.escaped:
			n.escaped = false
		case !significant[c]:
		case c == '"':
			n.quoted = !n.quoted
		case c == '\n':
			n.lines++
		case n.quoted:
			n.escaped = c == '\\'
		case c == '{':
			n.depth++
		case c == '}':
			if n.depth--; n.depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}
