package jsonread

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-faster/jx"
)

// maxRecordSize is a hundred times that of an Atlas result with 255 hops.
const maxRecordSize = 16 << 20

// A Record is an object that has been found but not yet decoded. It may also be a
// message of a streaming API, which is an array that starts with a string.
type Record struct {
	JSON []byte

	noun         string
	line, number int
}

// Locate puts the record's place before an error.
func (r Record) Locate(err error) error {
	return fmt.Errorf("line %d, %s %d: %w", r.line, r.noun, r.number, err)
}

// A Splitter cuts a stream into its records, be they in arrays, on lines or indented.
type Splitter struct {
	in           *bufio.Reader
	noun         string
	line, number int
	inArray      bool
}

// NewSplitter returns a splitter whose errors call a record by the given noun.
func NewSplitter(in *bufio.Reader, noun string) *Splitter {
	return &Splitter{in: in, noun: noun, line: 1}
}

// Next returns the next record, which the caller may keep. It returns io.EOF at a
// clean end. Any other error names the place.
func (s *Splitter) Next() (Record, error) {
	err := s.skipToRecord()
	s.number++
	record := Record{noun: s.noun, line: s.line, number: s.number}
	if err == nil {
		record.JSON, err = s.readRecord()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = record.Locate(err)
	}
	return record, err
}

// readRecord returns what it has read even after an error.
func (s *Splitter) readRecord() (text []byte, err error) {
	var n nesting
	for {
		if _, err := s.in.Peek(1); err == io.EOF {
			return text, fmt.Errorf("the %s is never closed: %w", s.noun, io.ErrUnexpectedEOF)
		} else if err != nil {
			return text, err
		}
		buffered, _ := s.in.Peek(s.in.Buffered())
		size := n.scan(buffered)
		if len(text)+size > maxRecordSize {
			return text, fmt.Errorf("the %s is not closed within the limit of %d MiB", s.noun, maxRecordSize>>20)
		}
		text = append(text, buffered[:size]...)
		_, _ = s.in.Discard(size)
		if n.depth == 0 {
			s.line += bytes.Count(text, []byte("\n"))
			return text, nil
		}
	}
}

func (s *Splitter) skipToRecord() error {
	for {
		next, err := s.in.Peek(1)
		if errors.Is(err, io.EOF) && s.inArray {
			return fmt.Errorf("the array is never closed: %w", io.ErrUnexpectedEOF)
		} else if err != nil {
			return err
		}
		switch c := next[0]; {
		case c == '{', c == '[' && s.atMessage():
			return nil
		case c == '\n':
			s.line++
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = !s.inArray
		case c != ' ' && c != '\t' && c != '\r' && c != ',':
			return fmt.Errorf("found %q where a %s should start with '{'", c, s.noun)
		}
		_, _ = s.in.Discard(1)
	}
}

// atMessage reports whether the array that is next starts with a string.
func (s *Splitter) atMessage() bool {
	const mostIndentation = 64
	next, _ := s.in.Peek(mostIndentation) // a fault comes again at the next read
	return bytes.HasPrefix(bytes.TrimSpace(next[1:]), []byte(`"`))
}

// nesting follows the brackets of a record across buffers.
type nesting struct {
	depth           int
	quoted, escaped bool
}

var significant = [256]bool{'{': true, '}': true, '[': true, ']': true, '"': true, '\\': true}

// scan returns how much of text belongs to the record.
func (n *nesting) scan(text []byte) int {
	for i, c := range text {
		switch {
		case n.escaped:
			n.escaped = false
		case !significant[c]:
		case c == '"':
			n.quoted = !n.quoted
		case n.quoted:
			n.escaped = c == '\\'
		case c == '{' || c == '[':
			n.depth++
		case c == '}' || c == ']':
			if n.depth--; n.depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

// A Shape is what the start of a stream shows of its first record, by which to
// know the stream's format. It is zero if the stream is not JSON.
type Shape struct {
	Empty   bool               // the stream has only white space and empty arrays
	Message string             // the string that a message starts with
	Keys    map[string]jx.Type // of an object, with the type of each value
	Type    string             // the value of the key "type"
}

// ShapeOf looks at the start of a stream, which may end within the first record.
func ShapeOf(head []byte) (shape Shape) {
	first, err := NewSplitter(bufio.NewReader(bytes.NewReader(head)), "").Next()
	if first.JSON == nil {
		return Shape{Empty: errors.Is(err, io.EOF)}
	}
	var d Decoder
	shape.Type = d.TypeOf(first.JSON)
	// These loops end in an error if the record is cut, which is to be expected.
	if d.ResetBytes(first.JSON); d.Next() == jx.Array {
		_ = d.Array(func() error { return errors.Join(Text(&d, &shape.Message), io.EOF) })
		return shape
	}
	shape.Keys = map[string]jx.Type{}
	_ = d.Object(func(key []byte) error {
		shape.Keys[string(key)] = d.Next()
		return d.Skip()
	})
	return shape
}

// Has reports whether the record has any of the keys.
func (s Shape) Has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return s.Keys[key] != jx.Invalid })
}
