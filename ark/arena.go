package ark

const arenaChunk = 64 << 10

// An arena makes many small byte slices out of few allocations.
type arena struct{ free []byte }

func (a *arena) take(n int) []byte {
	if n > len(a.free) {
		a.free = make([]byte, max(n, arenaChunk))
	}
	taken := a.free[:n:n]
	a.free = a.free[n:]
	return taken
}

func (a *arena) clone(text []byte) []byte { return append(a.take(len(text))[:0], text...) }

// A reusableArena is an arena that remembers its memory, so that it can be filled again.
type reusableArena struct {
	arena

	chunks [][]byte
	used   int // how many of the chunks are in use
}

func (a *reusableArena) clone(text []byte) []byte {
	if len(text) > len(a.free) && len(text) <= arenaChunk {
		if a.used == len(a.chunks) {
			a.chunks = append(a.chunks, make([]byte, arenaChunk))
		}
		a.free = a.chunks[a.used]
		a.used++
	}
	return a.arena.clone(text)
}

// reuse lets later clones overwrite all earlier ones.
func (a *reusableArena) reuse() { a.free, a.used = nil, 0 }
