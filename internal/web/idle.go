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

// A watchedBody cancels its request when the headers or a read take too long.
type watchedBody struct {
	body   io.ReadCloser
	ctx    context.Context // for the request
	cancel context.CancelCauseFunc
	timer  *time.Timer
	idle   time.Duration
}

// watch starts the timer for the headers.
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

// explain keeps an idle timeout from passing for the caller's own cancellation.
func (b *watchedBody) explain(err error) error {
	if cause := context.Cause(b.ctx); errors.Is(cause, ErrIdle) {
		return cause
	}
	return err
}
