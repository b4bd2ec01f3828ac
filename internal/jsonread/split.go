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

// maxRecordSize limits the bytes of one record. It is a hundred times the size of an Atlas
// result with 255 hops.
const maxRecordSize = 16 << 20

// A Record is the undecoded text of one JSON object, or of one message of a streaming API. A message
// is an array whose first element is a string.
type Record struct {
	JSON []byte

	noun         string
	line, number int
}

// Locate prefixes an error with the record's line and number.
func (r Record) Locate(err error) error {
	return fmt.Errorf("line %d, %s %d: %w", r.line, r.noun, r.number, err)
}

// A Splitter cuts a stream into records. The records may be in arrays, one to a line, or indented over
// several lines.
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

// Next returns the next record, which the caller may keep. It returns io.EOF if the stream ends
// between records. Any other error gives the line and the record's number.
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

// readRecord reads up to the record's closing bracket. After an error it also returns the text so far,
// which [ShapeOf] needs.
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
	next, _ := s.in.Peek(mostIndentation) // the next read returns any error again
	return bytes.HasPrefix(bytes.TrimSpace(next[1:]), []byte(`"`))
}

// nesting tracks the open brackets and quotes of a record that spans several buffers.
type nesting struct {
	depth           int
	quoted, escaped bool
}

var significant = [256]bool{'{': true, '}': true, '[': true, ']': true, '"': true, '\\': true}

// scan returns the number of bytes at the start of text that belong to the record.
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

// A Shape describes the first record of a stream, so that a caller can detect the stream's format. It
// is zero if the stream is not JSON.
type Shape struct {
	Empty   bool               // the stream has only white space and empty arrays
	Message string             // the first element, if the record is a message
	Keys    map[string]jx.Type // the keys and their values' types, if the record is an object
	Type    string             // the value of the key "type"
}

// ShapeOf returns the shape of a stream that starts with head. Head may end inside the first record.
func ShapeOf(head []byte) (shape Shape) {
	first, err := NewSplitter(bufio.NewReader(bytes.NewReader(head)), "").Next()
	if first.JSON == nil {
		return Shape{Empty: errors.Is(err, io.EOF)}
	}
	var d Decoder
	shape.Type = d.TypeOf(first.JSON)
	// These loops fail if head holds only some of the record. That is expected, so their errors are ignored.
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
