package web

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// A Renewable is a secret that many requests share, and that one of them at a
// time replaces. The zero value holds none.
type Renewable[T any] struct {
	current atomic.Pointer[T]
	once    sync.Once
	turn    *semaphore.Weighted // a mutex that a cancelled context can leave
}

// Current returns the secret, or nil if there is none.
func (r *Renewable[T]) Current() *T { return r.current.Load() }

// Get returns the secret, and calls obtain first if there is none.
func (r *Renewable[T]) Get(ctx context.Context, obtain func(context.Context) (*T, error)) (*T, error) {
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

// Discard forgets a secret, unless another request has replaced it already.
func (r *Renewable[T]) Discard(secret *T) { r.current.CompareAndSwap(secret, nil) }
