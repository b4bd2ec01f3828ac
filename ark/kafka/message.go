package kafka

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"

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
