package store

import (
	"strings"

	"github.com/ClickHouse/ch-go/proto"
)

func textBinding[T any](at func(*T) *string) binding[T] {
	b := plain(at, func() proto.ColumnOf[string] { return new(proto.ColStr) })
	asStrings := b.writer
	b.writer = func(kind string) (proto.ColInput, func([]T) error, error) {
		if !strings.HasPrefix(kind, "LowCardinality(String") {
			return asStrings(kind)
		}
		column := &textDictionary{keys: map[string]uint32{}}
		column.Index, column.Key = &column.texts, proto.KeyUInt32
		return column, func(rows []T) error {
			for i := range rows {
				column.append(*at(&rows[i]))
			}
			return nil
		}, nil
	}
	return b
}

// A textDictionary is a LowCardinality(String) column whose dictionary is built in the client, which saves the server
// from hashing each row. Neighbouring rows nearly always have the same platform, measurement and agent, so most rows
// cost only one comparison.
type textDictionary struct {
	proto.ColLowCardinalityRaw
	texts proto.ColStr
	keys  map[string]uint32
	last  string
}

func (c *textDictionary) append(text string) {
	if n := len(c.Keys32); n > 0 && text == c.last {
		c.Keys32 = append(c.Keys32, c.Keys32[n-1])
		return
	}
	key, known := c.keys[text]
	if !known {
		key = uint32(len(c.keys))
		c.keys[text] = key
		c.texts.Append(text)
	}
	c.Keys32, c.last = append(c.Keys32, key), text
}

func (c *textDictionary) Reset() {
	c.ColLowCardinalityRaw.Reset()
	clear(c.keys)
}
