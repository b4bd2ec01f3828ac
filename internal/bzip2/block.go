package bzip2

import (
	"bufio"
	"errors"
	"io"
	"math/bits"
	"sync"
)

const (
	streamMagic = 'B'<<16 | 'Z'<<8 | 'h'
	blockMagic  = 0x314159265359
	endMagic    = 0x177245385090

	sizePerLevel = 100_000
	maxBlockSize = 9 * sizePerLevel
	maxCodes     = 6
	groupSize    = 50 // symbols that share a code
)

// A block is a piece of the content, in Burrows-Wheeler order until it is unsorted.
type block struct {
	crc    uint32
	origin uint32   // the place of the unrotated text among the sorted rotations
	runs   []uint32 // the last byte of each rotation, as length<<8 | byte
	counts [256]uint32
	size   uint32

	unsorted sync.WaitGroup
	text     []byte
}

// A decoder reads the stored form of blocks.
type decoder struct {
	bitReader

	codes     [maxCodes]code
	selectors []byte // the code of each group
}

func newDecoder(stored io.Reader) *decoder {
	return &decoder{bitReader: bitReader{in: bufio.NewReaderSize(stored, 64<<10)}}
}

// streams passes on every block, and returns io.EOF after the last whole stream.
func (d *decoder) streams(emit func(*block) error) error {
	for {
		if err := d.explain(d.stream(emit)); err != nil {
			return err
		}
		d.skip(d.count % 8) // a stream is padded to whole bytes
		if d.fill(); d.count == 0 {
			return d.err
		}
	}
}

func (d *decoder) stream(emit func(*block) error) error {
	magic, level := d.read(24), d.read(8)-'0'
	if magic != streamMagic || level < 1 || level > 9 {
		return errCorrupt
	}
	for combined := uint32(0); ; {
		magic, crc := uint64(d.read(24))<<24|uint64(d.read(24)), d.read(32)
		switch {
		case magic == endMagic && crc == combined:
			return nil
		case magic == endMagic:
			return errChecksum
		case magic != blockMagic:
			return errCorrupt
		}
		b := spareBlocks.Get().(*block)
		b.crc, combined = crc, bits.RotateLeft32(combined, 1)^crc
		if err := d.explain(d.block(b, level*sizePerLevel)); err != nil {
			return err
		}
		if err := emit(b); err != nil {
			return err
		}
	}
}

func (d *decoder) block(b *block, maxSize uint32) error {
	if randomized := d.read(1); randomized == 1 {
		return errors.New("the bzip2 data is corrupt, or from before version 0.9.5")
	}
	b.origin = d.read(24)
	used := d.usedBytes()
	if len(used) == 0 || !d.readCodes(len(used)+2) || !d.readRuns(b, used, maxSize) || b.origin >= b.size {
		return errCorrupt
	}
	return nil
}

// usedBytes reads a bitmap of two levels.
func (d *decoder) usedBytes() (used []byte) {
	rows := d.read(16)
	for row := range 16 {
		if rows&(0x8000>>row) == 0 {
			continue
		}
		columns := d.read(16)
		for column := range 16 {
			if columns&(0x8000>>column) != 0 {
				used = append(used, byte(16*row+column))
			}
		}
	}
	return used
}

func moveToFront(list []byte, i int) byte {
	value := list[i]
	copy(list[1:i+1], list)
	list[0] = value
	return value
}

// readCodes reads which code each group uses, and then the codes.
func (d *decoder) readCodes(symbols int) (ok bool) {
	codes, groups := int(d.read(3)), d.read(15)
	if codes < 2 || codes > maxCodes {
		return false
	}
	recent := []byte{0, 1, 2, 3, 4, 5}
	d.selectors = d.selectors[:0]
	for range groups {
		rank := 0
		for d.read(1) == 1 {
			if rank++; rank == codes {
				return false
			}
		}
		d.selectors = append(d.selectors, moveToFront(recent, rank))
	}
	lengths := make([]uint8, symbols)
	for i := range codes {
		length := int(d.read(5))
		for symbol := range lengths { // each length is given as steps from the one before
			for length >= 1 && length <= maxCodeLength && d.read(1) == 1 {
				length += 1 - 2*int(d.read(1))
			}
			if length < 1 || length > maxCodeLength {
				return false
			}
			lengths[symbol] = uint8(length)
		}
		d.codes[i].build(lengths)
	}
	return true
}

// readRuns decodes a block's symbols. 0 and 1 are the digits of a number of repeats,
// the last symbol ends the block, and the others pick one of the recent bytes.
func (d *decoder) readRuns(b *block, recent []byte, maxSize uint32) (ok bool) {
	b.runs, b.counts, b.size = b.runs[:0], [256]uint32{}, 0
	length, digit := uint32(0), uint32(1) // of the run of recent[0]
	for _, selector := range d.selectors {
		c := &d.codes[selector]
		for range groupSize {
			if d.count < maxCodeLength {
				d.fill()
			}
			entry := c.quick[d.word>>(64-quickBits)]
			if entry == 0 {
				if entry = c.slow(d.word); entry == 0 {
					return false
				}
			}
			d.skip(int(entry & 31))
			symbol := int(entry >> 5)
			if symbol <= 1 {
				if length, digit = length+digit<<symbol, 2*digit; length > maxSize {
					return false
				}
				continue
			}
			b.runs = append(b.runs, length<<8|uint32(recent[0]))
			b.counts[recent[0]] += length
			if b.size += length; b.size > maxSize || symbol > len(recent) {
				return b.size <= maxSize
			}
			moveToFront(recent, symbol-1)
			length, digit = 1, 1
		}
	}
	return false
}
