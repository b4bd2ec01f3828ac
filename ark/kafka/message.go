package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/go-faster/jx"
	"github.com/tinylib/msgp/msgp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mpat-go/mpat/ark"
)

// toMessages fills one message for each line.
func toMessages(messages []kgo.Record, lines []ark.Line) error {
	size := 0
	for _, line := range lines {
		size += len(line.JSON())
	}
	p := packer{out: make([]byte, 0, size)}
	for i, line := range lines {
		value, err := p.pack(line.JSON())
		if err != nil {
			return fmt.Errorf("packing the result %.200q: %w", line.JSON(), err)
		}
		messages[i] = kgo.Record{Key: keyOf(value), Value: value, Timestamp: line.Time()}
	}
	return nil
}

func keyOf(value []byte) []byte {
	if key, _, err := msgp.ReadStringZC(msgp.Locate("hostname", msgp.Locate("ark_metadata", value))); err == nil {
		return key
	}
	key, _, _ := msgp.ReadStringZC(msgp.Locate("from", value)) // nil without one
	return key
}

// partition is librdkafka's consistent_random, which differs from Java's default.
func partition(message *kgo.Record, partitions int) int {
	if len(message.Key) == 0 {
		return rand.IntN(partitions)
	}
	return int(crc32.ChecksumIEEE(message.Key) % uint32(partitions))
}

// A packer turns JSON into the bytes that Python's msgpack makes of it.
type packer struct {
	in  jx.Decoder
	out []byte
}

func (p *packer) pack(json []byte) ([]byte, error) {
	start := len(p.out)
	p.in.ResetBytes(json)
	err := p.value()
	return slices.Clip(p.out[start:]), err
}

func (p *packer) value() error {
	switch p.in.Next() {
	case jx.String:
		text, err := p.in.StrBytes()
		p.out = msgp.AppendStringFromBytes(p.out, text)
		return err
	case jx.Number:
		return p.number()
	case jx.Object:
		start, n := p.begin(), 0
		err := p.in.ObjBytes(func(_ *jx.Decoder, key []byte) error {
			n++
			p.out = msgp.AppendStringFromBytes(p.out, key)
			return p.value()
		})
		p.end(start, n, msgp.AppendMapHeader)
		return err
	case jx.Array:
		start, n := p.begin(), 0
		err := p.in.Arr(func(*jx.Decoder) error {
			n++
			return p.value()
		})
		p.end(start, n, msgp.AppendArrayHeader)
		return err
	case jx.Bool:
		truth, err := p.in.Bool()
		p.out = msgp.AppendBool(p.out, truth)
		return err
	default:
		p.out = msgp.AppendNil(p.out)
		return p.in.Null()
	}
}

// begin leaves room for the header of up to 15 items, as their number is unknown.
func (p *packer) begin() int {
	p.out = append(p.out, 0)
	return len(p.out) - 1
}

func (p *packer) end(start, n int, appendHeader func([]byte, uint32) []byte) {
	if n < 16 {
		appendHeader(p.out[:start], uint32(n))
		return
	}
	p.out = slices.Replace(p.out, start, start+1, appendHeader(nil, uint32(n))...)
}

func (p *packer) number() error {
	text, err := p.in.Raw()
	switch {
	case err != nil:
		return err
	case bytes.ContainsAny(text, ".eE"):
		f, _ := strconv.ParseFloat(string(text), 64) // beyond the range it is infinite, as in Python
		p.out = msgp.AppendFloat64(p.out, f)
	case text[0] == '-':
		var n int64
		n, err = strconv.ParseInt(string(text), 10, 64)
		p.out = msgp.AppendInt64(p.out, n)
	default:
		var n uint64
		n, err = strconv.ParseUint(string(text), 10, 64)
		p.out = msgp.AppendUint64(p.out, n)
	}
	if err != nil {
		return errors.New("an integer does not fit in MessagePack's 64 bits")
	}
	return nil
}
