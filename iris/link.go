package iris

import (
	"sync"
	"time"
)

// maxFramedRows keeps a chunk's frames, which are held whole, far below the store's limit.
const maxFramedRows = 2_000_000

// A link chooses between the two ways in which ClickHouse compresses an answer. Its
// own LZ4 frames cost both servers least, and the destination takes them as they are.
// HTTP's zstd is a third smaller, which matters more where rows mostly wait for the network.
type link struct {
	now func() time.Time // the clock that times the chunks; tests replace it

	mu                 sync.Mutex
	chunks             int
	receiving, storing time.Duration
}

// observe notes where the time of a chunk in frames went.
func (l *link) observe(receiving, storing time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.chunks++
	l.receiving += receiving
	l.storing += storing
}

func (l *link) slow() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.chunks >= 2 && l.receiving > 4*l.storing
}
