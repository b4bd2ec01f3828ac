package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/mpat-go/mpat/internal/retry"
)

// ReservedPrefix begins the names of mpat's own tables and queries.
const ReservedPrefix = "_mpat_"

// cancelTimeout is how long a cancelled run waits for the server to stop its statement.
const cancelTimeout = 6 * time.Second

var errNoAnswer = errors.New("the server did not answer")

// RandomWord returns ten random letters and digits, to make a name unique.
func RandomWord() string { return strings.ToLower(rand.Text()[:10]) }

// Cancellable calls run with a context for one statement. If ctx is cancelled meanwhile, it also stops the statement in
// the server, where an INSERT would otherwise keep running after its client has disconnected.
func Cancellable(ctx context.Context, conn driver.Conn, run func(context.Context) error) error {
	return cancellable(ctx, conn, ReservedPrefix+RandomWord(), run)
}

func cancellable(ctx context.Context, conn driver.Conn, id string, run func(context.Context) error) error {
	err := run(clickhouse.Context(ctx, clickhouse.WithQueryID(id)))
	if err == nil || !errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	// A query with the same id and replace_running_query stops the statement, and waits until it has ended. Unlike KILL
	// QUERY, that needs no grant.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	_ = conn.Exec(clickhouse.Context(ctx, clickhouse.WithQueryID(id), clickhouse.WithSettings(clickhouse.Settings{"replace_running_query": 1})),
		"SELECT 1") // this fails for a read-only user, whose statement can only be a harmless read
	return err
}

// watch runs one statement, which may legitimately take a long time. Meanwhile it probes whether the server is still
// running the statement, and gives up if no probe has confirmed that for the length of the patience.
func (n Node) watch(ctx context.Context, statement func(context.Context) error) error {
	ctx, id := n.withSettings(ctx, nil), cmp.Or(n.queryID, ReservedPrefix+RandomWord())
	if deadline, ok := ctx.Deadline(); n.patience == 0 || ok && time.Until(deadline) <= n.patience {
		return statement(clickhouse.Context(ctx, clickhouse.WithQueryID(id)))
	}
	return cancellable(ctx, n.conn, id, func(ctx context.Context) error {
		ctx, cancel := context.WithCancelCause(ctx)
		var watcher sync.WaitGroup
		defer watcher.Wait()
		defer cancel(nil)
		watcher.Go(func() {
			for lastSeen := time.Now(); retry.Sleep(ctx, n.patience/4) == nil; {
				// ctx gives the probe the statement's query id, so the server refuses the probe while the statement runs.
				probe, release := context.WithTimeout(ctx, n.patience)
				if HasCode(n.conn.Exec(probe, "SELECT 1"), codeQueryIDInUse) {
					lastSeen = time.Now()
				} else if time.Since(lastSeen) >= n.patience {
					cancel(errNoAnswer)
				}
				release()
			}
		})
		err := statement(ctx)
		if err != nil && errors.Is(context.Cause(ctx), errNoAnswer) {
			return Failure(errNoAnswer)
		}
		return err
	})
}
