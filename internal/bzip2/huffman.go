package bzip2

const (
	maxSymbols    = 258
	maxCodeLength = 20
	quickBits     = 10
)

// A code is a canonical Huffman code.
type code struct {
	// quick has, for the next bits of the input, symbol<<5 | length, or 0 if the
	// code is longer than those bits.
	quick [1 << quickBits]uint16
	// The codes of each length end below limit, when padded to maxCodeLength bits.
	// Their symbols are in sorted, from first on.
	limit, first [maxCodeLength + 1]uint32
	sorted       [maxSymbols]uint16
}

// build takes the length of each symbol's code. If they are too short to be a code,
// nothing decodes, which is an error only if a block uses it.
func (c *code) build(lengths []uint8) {
	*c = code{}
	var next, placed uint32
	for length := 1; length <= maxCodeLength; length++ {
		c.first[length] = placed
		for symbol, l := range lengths {
			if int(l) != length {
				continue
			}
			end := next + 1<<(maxCodeLength-length)
			if end > 1<<maxCodeLength {
				*c = code{}
				return
			}
			for i := next >> (maxCodeLength - quickBits); length <= quickBits && i < end>>(maxCodeLength-quickBits); i++ {
				c.quick[i] = uint16(symbol<<5 | length)
			}
			c.sorted[placed], placed, next = uint16(symbol), placed+1, end
		}
		c.limit[length] = next
	}
}

// slow returns what quick would for a long code, or 0 if the bits are no code.
func (c *code) slow(word uint64) uint16 {
	padded := uint32(word >> (64 - maxCodeLength))
	for length := quickBits + 1; length <= maxCodeLength; length++ {
		if padded < c.limit[length] {
			return c.sorted[c.first[length]+(padded-c.limit[length-1])>>(maxCodeLength-length)]<<5 | uint16(length)
		}
	}
	return 0
}
