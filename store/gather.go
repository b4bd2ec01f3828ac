package store

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mpat-go/mpat"
)

// Gather is [mpat.Pipeline.Gather] and [Codec.Stream] in one. The rows wait as
// columns, in buffers that are used again, which takes a fraction of the memory
// and time. It never keeps a batch.
//
// An insert starts when size rows are waiting or the first has waited maxAge, and
// takes all of them. Write waits only while limit rows do, and returns the error
// of an earlier insert. If an earlier stage fails, what waits is still stored; if
// the run is cancelled, it is not.
func (c Codec[T]) Gather(db *Store, dest Destination, size int, maxAge time.Duration, limit int) mpat.Sink[T] {
	return opener[T](func(ctx context.Context) (mpat.Writer[T], error) {
		if size < 1 || maxAge <= 0 {
			return nil, fmt.Errorf("batch size %d and age %v must be positive", size, maxAge)
		}
		s, err := c.Stream(db, dest).Open(ctx)
		if err != nil {
			return nil, err
		}
		g := &gatherer[T]{stream: s.(*stream[T]), size: size, maxAge: maxAge, limit: max(limit, size)}
		g.changed.L = &g.mu
		g.filling, _ = c.newBlock() // NewCodec has tried it
		g.inserter.Go(func() { g.insertAll(ctx) })
		return g, nil
	})
}

// A gatherer fills one block while the stream's own is on its way.
type gatherer[T any] struct {
	*stream[T]
	size, limit int
	maxAge      time.Duration
	inserter    sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	filling *block[T]
	due     time.Time // when its first row has waited maxAge
	closed  bool
	err     error // after which nothing more is inserted
}

func (g *gatherer[T]) Write(_ context.Context, batch []T) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.filling.rows >= g.limit && g.err == nil {
		g.changed.Wait() // a cancel fails the insert under way, which ends this wait
	}
	if g.err != nil {
		return g.err
	}
	if g.filling.rows == 0 {
		g.due = time.Now().Add(g.maxAge)
		time.AfterFunc(g.maxAge, g.wake)
	}
	g.renumber(batch)
	g.err = g.dest.describe(g.filling.add(batch))
	if g.filling.rows >= g.size {
		g.changed.Broadcast()
	}
	return g.err
}

func (g *gatherer[T]) wake() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changed.Broadcast()
}

func (g *gatherer[T]) insertAll(ctx context.Context) {
	for g.takeBlock() {
		if err := g.insert(ctx, g.block); err != nil {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.err = err
			g.changed.Broadcast()
			return
		}
	}
}

// takeBlock waits for an insert to be due, and reports false if none will be.
func (g *gatherer[T]) takeBlock() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for !g.closed && g.filling.rows < g.size && (g.filling.rows == 0 || time.Now().Before(g.due)) {
		g.changed.Wait()
	}
	g.block.reset()
	g.block, g.filling = g.filling, g.block
	g.changed.Broadcast()
	return g.block.rows > 0 && g.err == nil
}

// flush returns when all that waits is stored, or cannot be.
func (g *gatherer[T]) flush() error {
	g.mu.Lock()
	g.closed = true
	g.changed.Broadcast()
	g.mu.Unlock()
	g.inserter.Wait()
	return g.err
}

func (g *gatherer[T]) Commit(ctx context.Context) error {
	if err := g.flush(); err != nil {
		return err
	}
	return g.stream.Commit(ctx)
}

func (g *gatherer[T]) Abort(ctx context.Context) error {
	_ = g.flush() // the run has its own error
	return g.stream.Abort(ctx)
}
