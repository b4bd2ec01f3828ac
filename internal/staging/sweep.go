package staging

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
)

// StaleAfter is how long an interrupted run's chunks are kept for a rerun.
const StaleAfter = 7 * 24 * time.Hour

// FinishCommits finishes every commit in the database that a dead run left open. It changes nothing
// else. A commit that it cannot finish is announced, and is tried again by the next run.
func FinishCommits(ctx context.Context, db *server.Database) {
	tables, err := db.Reader.TableNames(ctx, home(db))
	for _, table := range tables {
		// The journal is read before it is claimed, as a claim would stop a live run whose lock has lapsed.
		j := journal{db: db, table: table}
		if !strings.HasSuffix(table, "_"+journalRole) || j.load(ctx, db.Reader) != nil || j.openCommit() == nil {
			continue
		}
		w, claimErr := claim(ctx, db, table[:len(areaOf(db, ""))], server.LockWait, false)
		if claimErr == nil {
			w.lock.Release()
		} else if !errors.Is(claimErr, server.ErrBusy) {
			err = errors.Join(err, fmt.Errorf("table %s may hold only some rows of an interrupted write: %w", sqltext.Name(j.openCommit().Table), claimErr))
		}
	}
	if err != nil && ctx.Err() == nil {
		mpat.Announce(ctx, fmt.Sprintf("could not finish an interrupted commit: %v", err))
	}
}

// Sweep drops the tables of the dead runs that are older than age, and returns the number of
// those runs. A run counts as alive if its lock is still held after wait.
func Sweep(ctx context.Context, db *server.Database, age, wait time.Duration) (swept int, err error) {
	areas := map[string]bool{}
	for _, n := range db.Everywhere() {
		var area string
		err := db.Retry(ctx, func(ctx context.Context) error {
			return n.Each(ctx, fmt.Sprintf(`SELECT substring(name, 1, %d) AS area FROM system.tables
				WHERE database = currentDatabase() AND startsWith(name, %s) GROUP BY area HAVING max(metadata_modification_time) <= now() - %d`,
				len(areaOf(db, "")), sqltext.String(home(db)), int(age.Seconds())), func() { areas[area] = true }, &area)
		})
		if err != nil {
			return 0, err
		}
	}
	for _, area := range slices.Sorted(maps.Keys(areas)) {
		w, err := claim(ctx, db, area, wait, false)
		if errors.Is(err, server.ErrBusy) {
			continue
		}
		if err == nil {
			err = db.Retry(ctx, w.discard)
			w.lock.Release()
		}
		if err != nil {
			return swept, err
		}
		swept++
	}
	return swept, nil
}
