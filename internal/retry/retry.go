// Package retry repeats failed work with exponential backoff. It is the only retry loop of
// this module: fill in a [Policy] and call [Policy.Do].
package retry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// maxAdvisedWait caps the wait that a server can ask for, as with Retry-After.
const maxAdvisedWait = 10 * time.Minute

// A Policy says how many times work is attempted, and how long to wait between the attempts.
// The zero value works.
type Policy struct {
	Attempts int           // including the first, default 5; 1 turns retries off; negative means no limit
	Patience time.Duration // how long to keep trying after the first failure; default no limit
	Delay    time.Duration // before the second attempt, default 500 ms; it then doubles, with 20% jitter
	MaxDelay time.Duration // the delay at which the doubling stops, default 30 s; never below Delay
	// Permanent reports whether an error is not worth retrying. The default is [IsPermanent].
	Permanent func(error) bool
	// Notify, if set, is called before each wait.
	Notify func(err error, wait time.Duration)
}

// An Advisor is an error that knows whether another attempt can help, and how long to wait first.
type Advisor interface {
	error
	RetryAdvice() (helps bool, wait time.Duration)
}

// Permanent marks an error as not worth retrying. It returns nil for a nil error.
func Permanent(err error) error { return backoff.Permanent(err) }

// Temporary marks an error as worth retrying, even if it wraps an [Advisor] that says
// otherwise.
func Temporary(err error) error { return temporary{err} }

type temporary struct{ error }

func (e temporary) Unwrap() error                    { return e.error }
func (temporary) RetryAdvice() (bool, time.Duration) { return true, 0 }

// IsPermanent reports whether an error is marked by [Permanent], or advises against a retry.
func IsPermanent(err error) bool {
	if _, marked := errors.AsType[*backoff.PermanentError](err); marked {
		return true
	}
	helps, _ := adviceOf(err)
	return !helps
}

func adviceOf(err error) (helps bool, wait time.Duration) {
	if advisor, ok := errors.AsType[Advisor](err); ok {
		return advisor.RetryAdvice()
	}
	return true, 0
}

// Do calls attempt until it succeeds or returns a permanent error, until Attempts or Patience
// is used up, or until ctx ends. If the error is an [Advisor], Do waits at least as long as it
// advises, up to ten minutes.
func (p Policy) Do(ctx context.Context, attempt func() error) error {
	delay := cmp.Or(p.Delay, 500*time.Millisecond)
	pauses := backoff.ExponentialBackOff{
		InitialInterval:     delay,
		MaxInterval:         max(delay, cmp.Or(p.MaxDelay, 30*time.Second)),
		Multiplier:          2,
		RandomizationFactor: 0.2,
	}
	if p.Permanent == nil {
		p.Permanent = IsPermanent
	}
	var firstFailure time.Time
	for n := 1; ; n++ {
		err := attempt()
		if n == 1 {
			firstFailure = time.Now()
		}
		switch last := n == cmp.Or(p.Attempts, 5); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case p.Permanent(err), last && n == 1:
			return err
		case last:
			return fmt.Errorf("after %d attempts: %w", n, err)
		case p.Patience > 0 && time.Since(firstFailure) > p.Patience:
			return fmt.Errorf("still fails after %v: %w", p.Patience, err)
		}
		_, advised := adviceOf(err)
		wait := max(pauses.NextBackOff(), min(advised, maxAdvisedWait))
		if p.Notify != nil {
			p.Notify(err, wait)
		}
		if err := Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

// Sleep waits for d. If ctx ends first, it returns the context's cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
