package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/retry"
)

const codeQueryIDInUse = 216

// temporaryCodes are the exception codes of a server that is stopping, starting, overloaded or cut off from a shard.
var temporaryCodes = []int32{3, 32, 33, 159, 202, 209, 210, codeQueryIDInUse, 236, 241, 242, 243, 252, 279, 394, 473, 519, 735}

// A failure is an error from ClickHouse or the connection to it, as opposed to one from a source of rows.
type failure struct{ error }

func (e failure) Unwrap() error { return e.error }

// Failure marks an error as coming from the server, and returns nil for nil. [Database.Retry] repeats a step after such
// an error, unless it is an exception whose code is not in temporaryCodes.
func Failure(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

// HasCode reports whether err is a ClickHouse exception with that code.
func HasCode(err error, code int32) bool {
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	return ok && exception.Code == code
}

// IsMissingTable reports whether err says that a table does not exist.
func IsMissingTable(err error) bool {
	const unknownTable, cannotGetCreateQuery = 60, 390
	return HasCode(err, unknownTable) || HasCode(err, cannotGetCreateQuery) || errors.Is(err, ErrNoTable)
}

// IsTemporary reports whether err comes from a server that is out of reach or busy.
func IsTemporary(err error) bool {
	if !errors.As(err, new(failure)) || errors.As(err, new(*fs.PathError)) { // a PathError comes from this machine's disk
		return false
	}
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	return !ok || slices.Contains(temporaryCodes, exception.Code)
}

// exhausted wraps a temporary error that lasted longer than the patience, so that an enclosing retry does not start over.
type exhausted struct{ error }

func (e exhausted) Unwrap() error { return e.error }

// RetryLong runs a step, and repeats it after temporary errors until the database's patience is used up. The step may
// take any time, and must be safe to repeat.
func (d *Database) RetryLong(ctx context.Context, step func(context.Context) error) error {
	lasting := func(err error) bool { return !IsTemporary(err) || errors.As(err, new(exhausted)) }
	announced := false
	err := retry.Policy{
		Attempts: -1, Patience: d.Patience, Delay: 20 * time.Millisecond, MaxDelay: time.Second, Permanent: lasting,
		Notify: func(err error, _ time.Duration) {
			if !announced {
				mpat.Announce(ctx, fmt.Sprintf("ClickHouse: %v; trying again for up to %v", err, d.Patience))
			}
			announced = true
			mpat.Count(ctx, mpat.DatabaseRetries, 1)
		},
	}.Do(ctx, func() error { return step(ctx) })
	if !lasting(err) {
		return exhausted{fmt.Errorf("ClickHouse %w", err)}
	}
	return err
}

// Retry is [Database.RetryLong] for a short step. A try that takes longer than the patience is cancelled and counts as failed.
func (d *Database) Retry(ctx context.Context, step func(context.Context) error) error {
	return d.RetryLong(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, d.Patience)
		defer cancel()
		return step(ctx)
	})
}

// RetryOnEach is [Database.RetryLong] on all nodes at once.
func (d *Database) RetryOnEach(ctx context.Context, nodes []Node, step func(ctx context.Context, i int, n Node) error) error {
	return OnEach(nodes, func(i int, n Node) error {
		return d.RetryLong(ctx, func(ctx context.Context) error { return step(ctx, i, n) })
	})
}
