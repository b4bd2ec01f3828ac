package bzip2

import (
	"slices"
	"sync"
)

// Undoing the sort means following a chain of links through a table that is larger
// than a core's cache, so each step waits for memory. Here the chain is cut into
// stretches at every stride'th place of the table. Several stretches are followed at
// once, which lets their waits overlap, and then they are put in order.
const (
	stride = 1024
	lanes  = 8
)

// An unsorter is the working memory for one block.
type unsorter struct {
	links     [1 << 20]uint32 // next place<<8 | byte; a power of two spares the bounds checks
	found     [lanes][maxBlockSize]byte
	stretches [maxBlockSize/stride + 1]stretch // by their first place, divided by stride
}

type stretch struct {
	text []byte
	next uint32 // the stretch that follows
}

var unsorters = sync.Pool{New: func() any { return new(unsorter) }}

// unsort sets b.text to the inverse Burrows-Wheeler transform of b.runs.
func (b *block) unsort() {
	u := unsorters.Get().(*unsorter)
	defer unsorters.Put(u)
	u.link(b)
	u.follow(b.origin%stride, b.size)
	// The chain of a periodic text is a short loop, which this goes round many times.
	b.text = slices.Grow(b.text[:0], int(b.size))
	for s := u.stretches[b.origin/stride]; len(b.text) < int(b.size); s = u.stretches[s.next] {
		b.text = append(b.text, s.text[:min(len(s.text), int(b.size)-len(b.text))]...)
	}
}

// link gives each rotation its first byte, and the place of the rotation that starts
// one byte later.
func (u *unsorter) link(b *block) {
	var starts [256]uint32
	for value := 1; value < len(starts); value++ {
		starts[value] = starts[value-1] + b.counts[value-1]
	}
	var place uint32
	for _, run := range b.runs {
		value, length := byte(run), run>>8
		link, links := place<<8|uint32(value), u.links[starts[value]:][:length]
		for i := range links {
			links[i] = link
			link += 1 << 8
		}
		starts[value] += length
		place += length
	}
}

// follow finds the stretches that start at the places offset, offset+stride and so on.
// The links are a permutation, so every stretch ends, and no two overlap.
func (u *unsorter) follow(offset, size uint32) {
	var (
		at, first [lanes]uint32 // each lane's place, and where its stretch started
		since     [lanes]int    // the step at which it started
		unstarted = offset
		busy      int
	)
	// A lane without work circles at a place that is past the block and starts no stretch.
	parking := uint32(len(u.links)) - stride + (offset+1)%stride
	u.links[parking] = parking << 8
	start := func(lane, step int) {
		if at[lane] = parking; unstarted < size {
			at[lane], first[lane], since[lane] = unstarted, unstarted, step
			unstarted += stride
			busy++
		}
	}
	for lane := range lanes {
		start(lane, 0)
	}
	for step := 0; busy > 0; step++ {
		for lane := range lanes {
			link := u.links[at[lane]%uint32(len(u.links))]
			u.found[lane][step], at[lane] = byte(link), link>>8
			if link>>8%stride == offset {
				u.stretches[first[lane]/stride] = stretch{u.found[lane][since[lane] : step+1], link >> 8 / stride}
				busy--
				start(lane, step+1)
			}
		}
	}
}
