package server

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/sqltext"
)

// OpenSession returns a connection to the head on which temporary tables last from one statement to the next.
func (d *Database) OpenSession() (driver.Conn, error) {
	options := d.options
	options.MaxOpenConns, options.MaxIdleConns, options.ConnMaxLifetime = 1, 1, 365*24*time.Hour
	if options.Protocol == clickhouse.HTTP {
		options.Settings = maps.Clone(options.Settings)
		options.Settings["session_id"] = ReservedPrefix + RandomWord()
	}
	return clickhouse.Open(&options)
}

// followInterval is how often Follow polls the server. A statement that ends sooner is never polled.
const followInterval = 250 * time.Millisecond

// Follow is like [Cancellable], but also reports how many rows the statement has read and expects to read. It polls
// system.processes, because the driver receives no progress over HTTP.
func Follow(ctx context.Context, conn driver.Conn, report func(read, total int64), run func(context.Context) error) error {
	id := ReservedPrefix + RandomWord()
	asking, stop := context.WithCancel(ctx)
	var asker sync.WaitGroup
	defer asker.Wait()
	defer stop()
	asker.Go(func() {
		for retry.Sleep(asking, followInterval) == nil {
			var running uint64
			var read, total int64
			err := conn.QueryRow(asking, "SELECT count(), toInt64(max(read_rows)), toInt64(max(total_rows_approx)) "+
				"FROM system.processes WHERE query_id = "+sqltext.String(id)).Scan(&running, &read, &total)
			if err != nil {
				return // the user may lack the grant; the statement runs on without progress
			}
			if running > 0 {
				report(read, total)
			}
		}
	})
	return cancellable(ctx, conn, id, run)
}
