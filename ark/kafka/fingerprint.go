package kafka

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"

	"github.com/tinylib/msgp/msgp"
)

// A fingerprint stands for a message's value: 33 bits of the result's time in seconds, and
// then 95 bits of hash. Fingerprints from different processes cannot be compared.
type fingerprint struct{ high, low uint64 }

var highSeed, lowSeed = maphash.MakeSeed(), maphash.MakeSeed()

// fingerprintOf takes the time from the value, since a broker may replace the message's timestamp.
// A value that is not a result gets the time 0.
func fingerprintOf(value []byte) fingerprint {
	var timestamp msgp.Number
	_, _ = timestamp.UnmarshalMsg(msgp.Locate("timestamp", value))
	seconds := timestamp.CoerceFloat()
	return fingerprint{uint64(seconds)<<31 | maphash.Bytes(highSeed, value)>>33, maphash.Bytes(lowSeed, value)}
}

func (f fingerprint) compare(other fingerprint) int {
	if f.high != other.high {
		return cmp.Compare(f.high, other.high)
	}
	return cmp.Compare(f.low, other.low)
}

func (f fingerprint) appendTo(out []byte) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(out, f.high), f.low)
}

func decodeFingerprint(in []byte) fingerprint {
	return fingerprint{binary.LittleEndian.Uint64(in), binary.LittleEndian.Uint64(in[8:])}
}
