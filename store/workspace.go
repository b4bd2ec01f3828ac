package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqltext"
)

const (
	reservedPrefix = "_mpat_"
	journalSuffix  = "journal"
	stagingSuffix  = "rows"

	// staleAfter is how long an interrupted run can count on its chunks.
	staleAfter = 7 * 24 * time.Hour
)

// A workspace is the lock on a destination and the tables of one run on it, which
// are named _mpat_<database>_<destination>_<run>_<role>. The part up to the run is
// the destination's area.
type workspace struct {
	*Store
	lock    *lock
	area    string
	run     string // the area and the run
	journal journal
	landed  *commit // of an interrupted run, which could not tell its user so
}

// home begins the names of this database's workspaces. Its UUID keeps them apart
// from those that another server has placed here as on a shard.
func (s *Store) home() string { return reservedPrefix + digest(s.id)[:8] + "_" }

func (s *Store) area(table string) string { return s.home() + digest(table)[:16] + "_" }

func (w *workspace) staging() string { return w.run + stagingSuffix }

func digest(texts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}

func randomWord() string { return strings.ToLower(rand.Text()[:10]) }

// claim locks an area and takes over what was left in it. Afterwards the journal
// is empty, or describes a whole staging table that was not committed.
func (s *Store) claim(ctx context.Context, area string, wait time.Duration) (*workspace, error) {
	lock, err := s.lock(ctx, area, wait)
	if err != nil {
		return nil, err
	}
	w := &workspace{Store: s, lock: lock, area: area, run: area + randomWord() + "_"}
	w.journal = journal{db: s, table: w.run + journalSuffix}
	if err := s.retry(ctx, w.inherit); err != nil {
		lock.release()
		return nil, err
	}
	return w, nil
}

func (w *workspace) inherit(ctx context.Context) error {
	found, err := w.head.adopt(ctx, w.area, w.journal.table, journalSuffix)
	if err != nil {
		return err
	}
	if !found {
		return w.dropTables(ctx, w.area)
	}
	if err := w.journal.load(ctx); err != nil {
		return err
	}
	begun, nodes := w.journal.beginning(), []node{w.head}
	if begun != nil && begun.Sharded {
		if nodes = w.shards; len(nodes) == 0 {
			return errors.New("an interrupted run on a cluster left staging tables for it; name that cluster")
		}
	}
	err = onEach(nodes, func(_ int, n node) error {
		_, err := n.adopt(ctx, w.area, w.staging(), stagingSuffix)
		return err
	})
	if err != nil {
		return err
	}
	whole, err := w.completeLastChunk(ctx, nodes)
	if err != nil {
		return err
	}
	if err := w.dropTables(ctx, w.area, w.journal.table, w.staging()); err != nil {
		return err
	}
	if c := w.journal.commit(); c != nil {
		landed, err := w.hasLanded(ctx, *c)
		if err != nil {
			return err
		}
		if landed {
			w.landed = c
			return w.finish(ctx)
		}
	}
	if !whole || begun.Job == "" {
		return w.discard(ctx)
	}
	return nil
}

// adopt gives the name to the area's table of that role, and reports whether there is one.
func (n node) adopt(ctx context.Context, area, name, role string) (bool, error) {
	tables, err := n.tables(ctx, area)
	if err != nil || slices.Contains(tables, name) {
		return true, err
	}
	i := slices.IndexFunc(tables, func(table string) bool { return strings.HasSuffix(table, "_"+role) })
	if i < 0 {
		return false, nil
	}
	return true, n.change(ctx, "RENAME TABLE %s TO %s", tables[i], name)
}

func (n node) tables(ctx context.Context, prefix string) ([]string, error) {
	return list[string](ctx, n, "SELECT name FROM system.tables WHERE database = currentDatabase() AND startsWith(name, "+
		sqltext.String(prefix)+") ORDER BY metadata_modification_time DESC")
}

// completeLastChunk finishes the move that the journal announced last, and reports
// whether the staging table then holds exactly the journal's chunks.
func (w *workspace) completeLastChunk(ctx context.Context, nodes []node) (bool, error) {
	chunks := w.journal.chunks()
	if len(chunks) == 0 || len(chunks[0].Rows) != len(nodes) {
		return false, nil
	}
	last := chunks[len(chunks)-1]
	for i, n := range nodes {
		rows, err := n.count(ctx, w.staging())
		if err == nil && rows != w.journal.staged(i) && rows == w.journal.staged(i)-last.Rows[i] {
			if err = n.move(ctx, last.Part, w.staging()); err == nil {
				rows, err = n.count(ctx, w.staging())
			}
		}
		if hasCode(err, codeUnknownTable) {
			return false, nil
		}
		if err != nil || rows != w.journal.staged(i) {
			return false, err
		}
	}
	return true, nil
}

// finish records the commit, which has landed, and clears the workspace.
func (w *workspace) finish(ctx context.Context) error {
	if c := w.journal.commit(); c != nil {
		if err := w.record(ctx, *c); err != nil {
			return err
		}
	}
	return w.discard(ctx)
}

// discard drops the run's tables. The journal goes before the staging table that it describes.
func (w *workspace) discard(ctx context.Context) error {
	if err := w.dropTables(ctx, w.run, w.journal.table, w.staging()); err != nil {
		return err
	}
	if err := w.dropOldShards(ctx); err != nil {
		return err
	}
	if err := w.head.drop(ctx, w.journal.table); err != nil {
		return err
	}
	w.journal.entries = nil
	return onEach(w.everywhere(), func(_ int, n node) error { return n.drop(ctx, w.staging()) })
}

func (s *Store) everywhere() []node { return append([]node{s.head}, s.shards...) }

func (w *workspace) dropOldShards(ctx context.Context) error {
	for _, e := range w.journal.entries {
		for _, shardTable := range e.Shards {
			if err := w.dropUnusedShards(ctx, shardTable); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropTables drops the tables whose names begin with prefix, on every server.
func (s *Store) dropTables(ctx context.Context, prefix string, except ...string) error {
	return onEach(s.everywhere(), func(_ int, n node) error {
		tables, err := n.tables(ctx, prefix)
		for _, table := range tables {
			if err == nil && !slices.Contains(except, table) {
				err = n.drop(ctx, table)
			}
		}
		return err
	})
}

// Sweep drops the staging tables of every interrupted run in the database, which
// then cannot resume, and returns the number of such runs. It never touches a
// live run's. Each write does the same for runs that ended over a week ago.
func (s *Store) Sweep(ctx context.Context) (int, error) { return s.sweep(ctx, 0, lockWait) }

func (s *Store) sweepStale(ctx context.Context) {
	if _, err := s.sweep(ctx, staleAfter, 0); err != nil && ctx.Err() == nil {
		mpat.Announce(ctx, fmt.Sprintf("could not clear old staging tables: %v", err))
	}
}

func (s *Store) sweep(ctx context.Context, age, wait time.Duration) (swept int, err error) {
	found := make([][]string, len(s.everywhere()))
	err = s.retryOnEach(ctx, s.everywhere(), func(ctx context.Context, i int, n node) (err error) {
		found[i], err = list[string](ctx, n, fmt.Sprintf(`SELECT substring(name, 1, %d) AS area FROM system.tables
			WHERE database = currentDatabase() AND startsWith(name, %s) GROUP BY area HAVING max(metadata_modification_time) <= now() - %d`,
			len(s.area("")), sqltext.String(s.home()), int(age.Seconds())))
		return err
	})
	if err != nil {
		return 0, err
	}
	for _, area := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(found...)))) {
		w, err := s.claim(ctx, area, wait)
		if errors.Is(err, ErrBusy) {
			continue
		}
		if err == nil {
			err = s.retry(ctx, w.discard)
			w.lock.release()
		}
		if err != nil {
			return swept, err
		}
		swept++
	}
	return swept, nil
}
