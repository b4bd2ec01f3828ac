package lookup

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/store"
)

// runPrefix begins the names of the look-ups that are not kept.
const runPrefix = "lookup_of_run_"

// A lease tells other runs that a set's look-ups are in use. The server refuses a query whose
// id is taken, so the holder keeps an idle query running, whose id begins the look-ups' names.
type lease struct {
	id      string
	cancel  context.CancelFunc
	renewer sync.WaitGroup
}

func takeLease(db *store.Store) *lease {
	ctx, cancel := context.WithCancel(context.Background())
	l := &lease{id: runPrefix + rand.Text(), cancel: cancel}
	l.renewer.Go(func() {
		for ctx.Err() == nil {
			if execAs(ctx, db, l.id, "SELECT sleep(1)") != nil {
				_ = retry.Sleep(ctx, 50*time.Millisecond) // the loop's condition sees a cancellation
			}
		}
	})
	return l
}

func (l *lease) release() {
	l.cancel()
	l.renewer.Wait()
}

func execAs(ctx context.Context, db *store.Store, id, query string) error {
	return db.Conn().Exec(clickhouse.Context(ctx, clickhouse.WithQueryID(id)), query)
}

// hasLapsed watches a lease for over a second, as it is free for a moment between two queries.
func hasLapsed(ctx context.Context, db *store.Store, id string) bool {
	for range 15 {
		if execAs(ctx, db, id, "SELECT 1") != nil || retry.Sleep(ctx, 100*time.Millisecond) != nil {
			return false
		}
	}
	return true
}

// sweep drops the look-ups of runs that were killed. What it cannot drop is left to the next run.
func sweep(ctx context.Context, db *store.Store) {
	var runs []struct {
		ID    string   `ch:"run"`
		Names []string `ch:"names"`
	}
	err := db.Conn().Select(ctx, &runs, `SELECT extract(name, '^(`+runPrefix+`[A-Z2-7]{26})_') AS run, groupArray(name) AS names
		FROM system.tables WHERE database = currentDatabase() AND run != '' GROUP BY run`)
	for _, run := range runs {
		if !hasLapsed(ctx, db, run.ID) {
			continue
		}
		mpat.Announce(ctx, "dropping "+strings.Join(run.Names, ", ")+", which a killed run left")
		for _, name := range run.Names {
			if dropErr := drop(ctx, db, name); dropErr != nil {
				err = dropErr
			}
		}
	}
	if err != nil && ctx.Err() == nil {
		mpat.Announce(ctx, fmt.Sprintf("could not drop the look-ups of killed runs: %v", err))
	}
}
