package retry_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
)

func TestRetry(t *testing.T) {
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		policy   retry.Policy
		err      error
		attempts int
		took     time.Duration
	}{
		"default":         {retry.Policy{}, broken, 5, 7500 * time.Millisecond},
		"off":             {retry.Policy{Attempts: 1}, broken, 1, 0},
		"capped":          {retry.Policy{Attempts: 4, Delay: time.Minute}, broken, 4, 3 * time.Minute},
		"out of patience": {retry.Policy{Attempts: -1, Delay: time.Minute, Patience: 90 * time.Second}, broken, 3, 2 * time.Minute},
		"permanent":       {retry.Policy{}, retry.Permanent(broken), 1, 0},
		"bad request":     {retry.Policy{}, &web.StatusError{HTTPError: mpat.HTTPError{StatusCode: 400}}, 1, 0},
		"asked to wait":   {retry.Policy{Attempts: 2}, &web.StatusError{HTTPError: mpat.HTTPError{StatusCode: 503, RetryAfter: time.Minute}}, 2, time.Minute},
		"asked for ages":  {retry.Policy{Attempts: 2}, &web.StatusError{HTTPError: mpat.HTTPError{StatusCode: 429, RetryAfter: time.Hour}}, 2, 10 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, attempts := time.Now(), 0
			err := c.policy.Do(t.Context(), func() error { attempts++; return c.err })
			assert.ErrorIs(t, err, c.err, name)
			assert.Equal(t, c.attempts, attempts, name)
			assert.InDelta(t, c.took, time.Since(start), float64(c.took)/5, name)
		})
	}
}

func TestRetryEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		assert.ErrorIs(t, retry.Policy{Attempts: -1}.Do(ctx, func() error { return io.EOF }), context.DeadlineExceeded)
	})
}
