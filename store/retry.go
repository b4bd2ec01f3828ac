package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat"
)

const (
	codeUnknownTable = 60
	codeQueryIDInUse = 216
)

// passingCodes are the errors of a server that is stopping, starting, overloaded
// or cut off from a shard.
var passingCodes = []int32{3, 32, 33, 159, 202, 209, 210, codeQueryIDInUse, 236, 241, 242, 243, 252, 279, 394, 473, 519, 735}

// A serverError came from ClickHouse or the way to it, and not from a source.
type serverError struct{ error }

func (e serverError) Unwrap() error { return e.error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return serverError{err}
}

func hasCode(err error, code int32) bool {
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	return ok && exception.Code == code
}

func mayPass(err error) bool {
	if !errors.As(err, new(serverError)) || errors.As(err, new(*fs.PathError)) { // the latter is this machine's
		return false
	}
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	return !ok || slices.Contains(passingCodes, exception.Code)
}

// persist repeats a step of any length while it fails in a way that may pass, for
// Options.Patience from its first failure. The step must be safe to repeat.
func (s *Store) persist(ctx context.Context, step func(context.Context) error) error {
	var giveUp time.Time
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		err := step(ctx)
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !mayPass(err) {
			return err
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(s.options.Patience)
			mpat.Announce(ctx, fmt.Sprintf("ClickHouse: %v; trying again for up to %v", err, s.options.Patience))
		} else if time.Now().After(giveUp) {
			return exhausted{fmt.Errorf("ClickHouse still fails after %v: %w", s.options.Patience, err)}
		}
		mpat.Count(ctx, "database retries", 1)
		if err := sleep(ctx, delay); err != nil {
			return err
		}
	}
}

// exhausted hides the serverError in it, so that an enclosing persist does not start over.
type exhausted struct{ error }

func (e exhausted) Is(target error) bool { return errors.Is(e.error, target) }

func (e exhausted) As(target any) bool {
	_, retrying := target.(*serverError)
	return !retrying && errors.As(e.error, target)
}

// retry is persist for a short step, which counts as failed if it hangs.
func (s *Store) retry(ctx context.Context, step func(context.Context) error) error {
	return s.persist(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, s.options.Patience)
		defer cancel()
		return step(ctx)
	})
}

var errNoAnswer = errors.New("the server did not answer")

// watched runs one statement that may rightly take long. It gives up once the
// server has not shown for the length of its patience that the statement is running.
func (n node) watched(ctx context.Context, statement func(context.Context) error) error {
	if deadline, ok := ctx.Deadline(); n.patience == 0 || ok && time.Until(deadline) <= n.patience {
		return statement(ctx)
	}
	ctx, cancel := context.WithCancelCause(clickhouse.Context(ctx, clickhouse.WithQueryID(reservedPrefix+randomWord())))
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel(nil)
	watcher.Go(func() {
		for running := time.Now(); sleep(ctx, n.patience/4) == nil; {
			probe, release := context.WithTimeout(ctx, n.patience)
			if hasCode(n.conn.Exec(probe, "SELECT 1"), codeQueryIDInUse) { // it has the statement's id
				running = time.Now()
			} else if time.Since(running) >= n.patience {
				cancel(errNoAnswer)
			}
			release()
		}
	})
	err := statement(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errNoAnswer) {
		return failed(errNoAnswer)
	}
	return err
}

// retryOnEach is retry on all nodes at once.
func (s *Store) retryOnEach(ctx context.Context, nodes []node, step func(ctx context.Context, i int, n node) error) error {
	return onEach(nodes, func(i int, n node) error {
		return s.retry(ctx, func(ctx context.Context) error { return step(ctx, i, n) })
	})
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
