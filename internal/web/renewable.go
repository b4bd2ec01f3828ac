package web

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// A Renewable caches a secret, such as a token, that concurrent requests share. When the
// secret is missing, one request obtains a new one while the others wait. The zero value holds
// no secret.
type Renewable[T any] struct {
	current atomic.Pointer[T]
	once    sync.Once
	turn    *semaphore.Weighted // a mutex whose wait ends when the context is cancelled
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
