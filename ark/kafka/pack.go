package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"
	"github.com/tinylib/msgp/msgp"
)

var errNotJSON = errors.New("it is not JSON")

// A packer turns JSON into the same bytes as Python's msgpack does. An [ark.Line] is known
// to be valid JSON, so the packer skips punctuation without checking the grammar. That is much
// faster than a decoder.
type packer struct {
	out  []byte
	open []container // around the current value, the innermost last
}

// A container is an open map or array. It starts with a one-byte header, which is widened when
// the container closes if its count does not fit.
type container struct {
	header int // its place in the output
	before int // values before it in its own container
}

func (p *packer) pack(json []byte) ([]byte, error) {
	out, open, start := p.out, p.open[:0], len(p.out)
	values := 0 // in the innermost container, keys included
	for i := 0; i < len(json); {
		var err error
		length := 1
		switch c := json[i]; c {
		case ',', ':', ' ', '\t', '\r', '\n':
			i++
			continue
		case '{', '[':
			out, open = append(out, 0), append(open, container{len(out), values})
			values = -1
		case '}', ']':
			if len(open) == 0 {
				return nil, errNotJSON
			}
			last := open[len(open)-1]
			out = setHeader(out, last.header, c == '}', values)
			open, values = open[:len(open)-1], last.before
		case '"':
			out, length, err = appendString(out, json[i:])
		case 't':
			out, length = msgp.AppendBool(out, true), len("true")
		case 'f':
			out, length = msgp.AppendBool(out, false), len("false")
		case 'n':
			out, length = msgp.AppendNil(out), len("null")
		default:
			out, length, err = appendNumber(out, json[i:])
		}
		if err != nil {
			return nil, err
		}
		i, values = i+length, values+1
	}
	if len(open) != 0 || values != 1 {
		return nil, errNotJSON
	}
	p.out, p.open = out, open
	return slices.Clip(out[start:]), nil
}

func setHeader(out []byte, place int, isMap bool, values int) []byte {
	header := make([]byte, 0, msgp.MapHeaderSize)
	if isMap {
		header = msgp.AppendMapHeader(header, uint32(values/2))
	} else {
		header = msgp.AppendArrayHeader(header, uint32(values))
	}
	if out[place] = header[0]; len(header) > 1 {
		return slices.Insert(out, place+1, header[1:]...)
	}
	return out
}

// The functions below pack the value that json starts with, and return its length there.

func appendString(out, json []byte) ([]byte, int, error) {
	escaped := false
	for i := 1; i < len(json); i++ {
		switch json[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			if !escaped {
				return msgp.AppendStringFromBytes(out, json[1:i]), i + 1, nil
			}
			text, err := jx.DecodeBytes(json).StrBytes()
			return msgp.AppendStringFromBytes(out, text), i + 1, err
		}
	}
	return nil, 0, errNotJSON
}

func appendNumber(out, json []byte) ([]byte, int, error) {
	// Up to 15 digits and their power of ten are exact in a float64, so one division
	// rounds as ParseFloat would.
	var digits uint64
	length, point := 0, -1
	for ; length < len(json); length++ {
		if c := json[length]; c >= '0' && c <= '9' {
			digits = digits*10 + uint64(c-'0')
		} else if c == '.' {
			point = length
		} else {
			break
		}
	}
	switch {
	case length == 0 || length > 15 || length < len(json) && json[length]|0x20 == 'e':
		return appendAnyNumber(out, json)
	case point < 0:
		return msgp.AppendUint64(out, digits), length, nil
	}
	return msgp.AppendFloat64(out, float64(digits)/math.Pow10(length-point-1)), length, nil
}

func appendAnyNumber(out, json []byte) ([]byte, int, error) {
	text := string(json[:len(json)-len(bytes.TrimLeft(json, "0123456789+-.eE"))])
	var err error
	switch {
	case strings.ContainsAny(text, ".eE"):
		var f float64
		f, err = strconv.ParseFloat(text, 64)
		out = msgp.AppendFloat64(out, f)
	case json[0] == '-':
		var n int64
		n, err = strconv.ParseInt(text, 10, 64)
		out = msgp.AppendInt64(out, n)
	default:
		var n uint64
		n, err = strconv.ParseUint(text, 10, 64)
		out = msgp.AppendUint64(out, n)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("the number %.40q does not fit in MessagePack's 64 bits", text)
	}
	return out, len(text), nil
}
