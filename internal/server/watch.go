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

// RandomWord returns ten random letters and digits, for a name that nobody else has.
func RandomWord() string { return strings.ToLower(rand.Text()[:10]) }

// Cancellable calls run with a context for one statement. If ctx is cancelled
// meanwhile, it stops the statement in the server too, where an INSERT would
// otherwise go on after its client has left.
func Cancellable(ctx context.Context, conn driver.Conn, run func(context.Context) error) error {
	return cancellable(ctx, conn, ReservedPrefix+RandomWord(), run)
}

func cancellable(ctx context.Context, conn driver.Conn, id string, run func(context.Context) error) error {
	err := run(clickhouse.Context(ctx, clickhouse.WithQueryID(id)))
	if err == nil || !errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	// A query that replaces the statement ends it and waits for that. Unlike KILL QUERY, it needs no grant.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	_ = conn.Exec(clickhouse.Context(ctx, clickhouse.WithQueryID(id), clickhouse.WithSettings(clickhouse.Settings{"replace_running_query": 1})),
		"SELECT 1") // a read-only user is refused, and has nothing to stop but a read
	return err
}

// watch runs one statement, which may rightly take long. It gives up once the server
// has not shown for the length of its patience that the statement is running.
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
				// The probe has the statement's id, so the server refuses it while the statement runs.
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
