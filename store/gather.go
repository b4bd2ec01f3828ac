package store

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
)

// gatherRows is the number of rows after which a new block begins, so that a backlog needs no single large buffer.
const gatherRows = 100_000

// Gather combines [mpat.Pipeline.Gather] and [Codec.Stream]. It keeps the waiting rows as columns in reusable buffers,
// which takes a fraction of the memory and time. It does not retain the batches that it is given.
//
// An insert starts when size rows are waiting or the oldest has waited for maxAge, and takes all waiting rows. The sink's Write
// blocks only while limit or more rows are not yet stored. If an insert fails, the next Write returns its error.
//
// If an earlier stage of the pipeline fails, the waiting rows are still stored. If the run is cancelled, they are not.
func (c Codec[T]) Gather(db *Store, dest Destination, size int, maxAge time.Duration, limit int) mpat.Sink[T] {
	return opener[T](func(ctx context.Context) (mpat.Writer[T], error) {
		if size < 1 || maxAge <= 0 {
			return nil, fmt.Errorf("batch size %d and age %v must be positive", size, maxAge)
		}
		s, err := c.openStream(ctx, db, dest)
		if err != nil {
			return nil, err
		}
		g := &gatherer[T]{stream: s, codec: c, layout: s.write.keptLayout(), size: size, maxAge: maxAge, limit: max(limit, size)}
		g.changed.L = &g.mu
		g.inserter.Go(func() { g.insertAll(ctx) })
		return g, nil
	})
}

// A gatherer is the writer of [Codec.Gather]. It fills blocks while a goroutine inserts the earlier ones.
type gatherer[T any] struct {
	stream      *stream[T]
	codec       Codec[T]
	layout      *schema.Table // see [Codec.newBlock]
	size, limit int
	maxAge      time.Duration
	inserter    sync.WaitGroup

	mu               sync.Mutex
	changed          sync.Cond
	filled, spare    []*block[T]
	waiting, sending int       // rows
	due              time.Time // when the first waiting row is maxAge old
	closed           bool
	err              error // after which nothing more is inserted
}

func (g *gatherer[T]) Write(_ context.Context, batch []T) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.waiting+g.sending >= g.limit && g.err == nil {
		g.changed.Wait() // a cancel fails the insert under way, which ends this wait
	}
	if g.err != nil {
		return g.err
	}
	if g.waiting == 0 {
		g.due = time.Now().Add(g.maxAge)
		time.AfterFunc(g.maxAge, g.wake)
	}
	g.stream.renumber(batch)
	g.err = g.stream.write.dest.wrap(g.blockWithRoom().add(batch))
	if g.waiting += len(batch); g.waiting >= g.size {
		g.changed.Broadcast()
	}
	return g.err
}

func (g *gatherer[T]) blockWithRoom() *block[T] {
	if n := len(g.filled); n > 0 && g.filled[n-1].rows < gatherRows {
		return g.filled[n-1]
	}
	var b *block[T]
	if n := len(g.spare); n > 0 {
		b, g.spare = g.spare[n-1], g.spare[:n-1]
		b.reset()
	} else {
		b, _ = g.codec.newBlock(g.layout) // cannot fail, as NewCodec has made such a block
	}
	g.filled = append(g.filled, b)
	return b
}

func (g *gatherer[T]) wake() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changed.Broadcast()
}

// insertAll inserts the waiting rows whenever they are due, until the gatherer is closed or fails. It holds g.mu except
// while it waits or inserts.
func (g *gatherer[T]) insertAll(ctx context.Context) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.err == nil && (g.waiting > 0 || !g.closed) {
		if !g.closed && g.waiting < g.size && (g.waiting == 0 || time.Now().Before(g.due)) {
			g.changed.Wait()
			continue
		}
		blocks := g.filled
		g.filled, g.waiting, g.sending = nil, 0, g.waiting
		g.mu.Unlock()
		err := g.stream.write.dest.wrap(g.stream.insert(ctx, blocks...))
		g.mu.Lock()
		g.spare, g.sending, g.err = append(g.spare, blocks...), 0, cmp.Or(g.err, err)
		g.changed.Broadcast()
	}
}

// flush closes the gatherer, and returns once all waiting rows are stored or an insert has failed.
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
