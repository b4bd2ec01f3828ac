package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// maxRetryAfter is the longest wait that a server can ask for.
const maxRetryAfter = 10 * time.Minute

// Retry says how often, and how patiently, something is tried. The zero value works.
type Retry struct {
	Attempts int           // in all, default 5; 1 turns retries off; negative means no limit
	Delay    time.Duration // before the second attempt, default 500 ms; it doubles, give or take a fifth
	MaxDelay time.Duration // at which the doubling stops, default 30 s; never below Delay
	// Notify, if set, is called before each wait.
	Notify func(err error, wait time.Duration)
}

// Permanent marks an error that no retry can mend. It keeps a nil error nil.
func Permanent(err error) error { return backoff.Permanent(err) }

// IsPermanent reports whether an error is marked by [Permanent], or is a
// [*StatusError] that is not temporary.
func IsPermanent(err error) bool {
	if _, marked := errors.AsType[*backoff.PermanentError](err); marked {
		return true
	}
	status, ok := errors.AsType[*StatusError](err)
	return ok && !status.Temporary()
}

// Do calls attempt until it succeeds or fails for good (see [IsPermanent]), the
// attempts are used up, or ctx ends. A wait lasts at least as long as the
// server's Retry-After, up to ten minutes.
func (r Retry) Do(ctx context.Context, attempt func() error) error {
	delay := cmp.Or(r.Delay, 500*time.Millisecond)
	pauses := backoff.ExponentialBackOff{
		InitialInterval:     delay,
		MaxInterval:         max(delay, cmp.Or(r.MaxDelay, 30*time.Second)),
		Multiplier:          2,
		RandomizationFactor: 0.2,
	}
	for n := 1; ; n++ {
		err := attempt()
		switch last := n == cmp.Or(r.Attempts, 5); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case IsPermanent(err), last && n == 1:
			return err
		case last:
			return fmt.Errorf("after %d attempts: %w", n, err)
		}
		wait := pauses.NextBackOff()
		if status, ok := errors.AsType[*StatusError](err); ok {
			wait = max(wait, min(status.RetryAfter, maxRetryAfter))
		}
		if r.Notify != nil {
			r.Notify(err, wait)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
