package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// ErrIdle means that a server sent nothing for the length of the idle timeout.
var ErrIdle = errors.New("the server sent nothing")

// A watchedBody is a response body that cancels its request when the wait for the headers, or
// one read, lasts longer than the idle timeout.
type watchedBody struct {
	body   io.ReadCloser
	ctx    context.Context // for the request
	cancel context.CancelCauseFunc
	timer  *time.Timer
	idle   time.Duration
}

// watch starts the idle timer for the response's headers. The caller sets the body once they
// have arrived.
func watch(ctx context.Context, idle time.Duration) *watchedBody {
	b := &watchedBody{idle: idle}
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	b.timer = time.AfterFunc(idle, func() { b.cancel(fmt.Errorf("%w for %s", ErrIdle, idle)) })
	return b
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.idle)
	n, err := b.body.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.explain(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// explain returns the [ErrIdle] error in place of err if the idle timer cancelled the request.
// Otherwise the timeout would look like a cancellation by the caller.
func (b *watchedBody) explain(err error) error {
	if cause := context.Cause(b.ctx); errors.Is(cause, ErrIdle) {
		return cause
	}
	return err
}
