package iris

import (
	"sync"
	"time"
)

// maxFramedRows is the largest chunk that is requested in LZ4 frames. The store holds all
// frames of a chunk in memory, and this keeps them far below its size limit.
const maxFramedRows = 2_000_000

// A link measures the network path to Iris, to choose between the two ways in which ClickHouse
// can compress an answer. ClickHouse's own LZ4 frames cost both servers the least processor
// time, and the destination accepts them unchanged. HTTP compression with zstd is a third
// smaller, so it is faster when the network is the bottleneck.
type link struct {
	now func() time.Time // the clock that times the chunks; tests replace it

	mu                 sync.Mutex
	chunks             int
	receiving, storing time.Duration
}

// observe records how long a chunk in LZ4 frames took to receive, and then to store.
func (l *link) observe(receiving, storing time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.chunks++
	l.receiving += receiving
	l.storing += storing
}

// slow reports whether receiving has taken over four times as long as storing, in total over
// at least two chunks.
func (l *link) slow() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.chunks >= 2 && l.receiving > 4*l.storing
}
