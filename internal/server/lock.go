package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/mpat-go/mpat/internal/retry"
)

// ClickHouse has no locks, but it refuses a query whose id is already in use. So a lock is an endless query whose id is
// the lock's name. The query sends a row every 50 ms, and the server ends it as soon as a send fails, which releases
// the lock of a killed client. The first row comes without delay, so that taking the lock is quick.
const lockQuery = "SELECT 0 AS `sleep()` UNION ALL SELECT sleep(0.05) FROM numbers(1000000000000000)"

// ErrBusy means that another run holds a lock.
var ErrBusy = errors.New("another run is writing it")

// LockWait is long enough for the server to notice that a lock's holder has died.
const LockWait = 1500 * time.Millisecond

// A Lock tells other runs that this one is alive. It lapses while the server is out
// of reach, so it cannot by itself keep two writers apart.
type Lock struct {
	cancel context.CancelFunc
	holder sync.WaitGroup
}

func openLockPool(config clickhouse.Options) (Node, error) {
	config.Compression = nil // compression would buffer the first row
	config.ReadTimeout = 10 * 365 * 24 * time.Hour
	config.MaxOpenConns = 1024
	return openNode(config)
}

// Lock takes the lock of that name, or returns [ErrBusy] if it is still held after the wait.
func (d *Database) Lock(ctx context.Context, name string, wait time.Duration) (*Lock, error) {
	// The lock query must outlive ctx, because a cancelled write still needs the lock while it aborts.
	holding, cancel := context.WithCancel(context.Background())
	var held *heldQuery
	err := d.Retry(ctx, func(ctx context.Context) (err error) {
		for busyUntil := time.Now().Add(wait); ; {
			if held, err = d.startLockQuery(ctx, holding, name); !HasCode(err, codeQueryIDInUse) {
				return err
			}
			if time.Now().After(busyUntil) {
				return ErrBusy
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
	if err != nil {
		cancel()
		return nil, err
	}
	l := &Lock{cancel: cancel}
	l.holder.Go(func() {
		for {
			held.drain()
			if retry.Sleep(holding, 100*time.Millisecond) != nil {
				return
			}
			held, _ = d.startLockQuery(holding, holding, name) // on failure, the next round tries again
		}
	})
	return l, nil
}

// Release releases the lock.
func (l *Lock) Release() {
	l.cancel()
	l.holder.Wait()
}

type heldQuery struct {
	rows   driver.Rows
	cancel context.CancelFunc
}

// startLockQuery starts the lock query. ctx limits only the start; the query then runs until holding is cancelled.
func (d *Database) startLockQuery(ctx, holding context.Context, name string) (*heldQuery, error) {
	queryCtx, cancel := context.WithCancel(holding)
	defer context.AfterFunc(ctx, cancel)()
	rows, err := d.locks.conn.Query(clickhouse.Context(queryCtx, clickhouse.WithQueryID(name), clickhouse.WithSettings(clickhouse.Settings{
		"max_block_size": 1, "max_threads": 2, "max_execution_time": 0, "max_rows_to_read": 0, "max_result_rows": 0, "replace_running_query": 0,
		"http_wait_end_of_query": 0, "http_response_buffer_size": 0,
	})), lockQuery)
	if err != nil {
		cancel()
		return nil, Failure(err)
	}
	return &heldQuery{rows: rows, cancel: cancel}, nil
}

func (q *heldQuery) drain() {
	if q == nil {
		return
	}
	defer q.rows.Close()
	defer q.cancel()
	for q.rows.Next() {
		continue
	}
}
