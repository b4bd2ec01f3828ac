package iris

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// A renewable is a secret that many requests share, and that one of them at a
// time replaces. The zero value holds none.
type renewable[T any] struct {
	current atomic.Pointer[T]
	once    sync.Once
	turn    *semaphore.Weighted // a mutex that a cancelled context can leave
}

func (r *renewable[T]) get(ctx context.Context, obtain func(context.Context) (*T, error)) (*T, error) {
	r.once.Do(func() { r.turn = semaphore.NewWeighted(1) })
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.turn.Release(1)
	if secret := r.current.Load(); secret != nil {
		return secret, nil
	}
	secret, err := obtain(ctx)
	if err == nil {
		r.current.Store(secret)
	}
	return secret, err
}

// discard forgets a secret, unless another request has replaced it already.
func (r *renewable[T]) discard(secret *T) { r.current.CompareAndSwap(secret, nil) }
