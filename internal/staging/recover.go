package staging

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/schema"
)

// A run's tables are named _mpat_<database>_<destination>_<run>_<role>, where the database and
// the destination are digests. Everything before <run> is the destination's area.
const (
	journalRole = "journal"
	stagingRole = "rows"
)

// Digest is a hash of the texts, in hexadecimal.
func Digest(texts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}

// home is the prefix of all of this database's areas. It includes the database's UUID, because
// this server may also be a shard that holds the staging tables of another server's runs.
func home(db *server.Database) string { return server.ReservedPrefix + Digest(db.ID)[:8] + "_" }

func areaOf(db *server.Database, table string) string { return home(db) + Digest(table)[:16] + "_" }

// Claim locks a destination and takes over what an earlier run left. An earlier commit that cannot
// be finished is an error, unless the caller is going to discard the old rows anyway.
func Claim(ctx context.Context, db *server.Database, table string, discardsRows bool) (*Write, error) {
	return claim(ctx, db, areaOf(db, table), server.LockWait, discardsRows)
}

// claim returns a write whose journal is empty, or else lists the chunks of an interrupted run.
func claim(ctx context.Context, db *server.Database, area string, wait time.Duration, discardsRows bool) (*Write, error) {
	lock, err := db.Lock(ctx, area, wait)
	if err != nil {
		return nil, err
	}
	w := &Write{db: db, lock: lock, area: area, run: area + server.RandomWord() + "_"}
	w.journal = journal{db: db, area: area, table: w.run + journalRole}
	err = db.Retry(ctx, w.takeOver)
	resumable := w.journal.beginning().Job != ""
	if c := w.journal.openCommit(); err == nil && c != nil {
		var usedUp bool
		usedUp, err = w.recover(ctx, c)
		if hopeless := err != nil && !server.IsTemporary(err) && ctx.Err() == nil; hopeless && discardsRows {
			usedUp, err = true, nil
		}
		resumable = resumable && !usedUp
	}
	if err == nil && !resumable && len(w.inherited) > 0 {
		err = db.Retry(ctx, w.discard)
	}
	if err != nil {
		lock.Release()
		return nil, err
	}
	return w, nil
}

// takeOver gives the earlier run's journal and staging table this run's names.
func (w *Write) takeOver(ctx context.Context) error {
	for _, n := range w.db.Everywhere() {
		tables, err := n.TableNames(ctx, w.area)
		if err != nil {
			return err
		}
		w.inherited = append(w.inherited, tables...)
	}
	if len(w.inherited) == 0 {
		return nil
	}
	found, err := w.adopt(ctx, w.db.Head, journalRole)
	if err == nil && found {
		err = w.journal.loadFinal(ctx)
	}
	if err != nil || !found {
		return err
	}
	if w.setSharded(w.journal.beginning().Sharded); len(w.nodes) == 0 {
		return errors.New("an interrupted run on a cluster left staging tables for it; name that cluster")
	}
	for _, e := range w.journal.entries {
		if e.Chunk != nil && len(e.Chunk.Rows) != len(w.nodes) {
			return fmt.Errorf("an interrupted run left staging tables on %d shards, and this cluster has %d", len(e.Chunk.Rows), len(w.nodes))
		}
	}
	for _, n := range w.nodes {
		if _, err := w.adopt(ctx, n, stagingRole); err != nil {
			return err
		}
	}
	// The earlier run's EXCHANGE may still be on its way to the server. Dropping the new table makes it fail.
	return w.dropTables(ctx, w.db.Head, func(name string) bool { return strings.HasPrefix(name[min(len(name), len(w.run)):], "next") })
}

// adopt renames the area's table of that role to this run's, and reports whether there is one.
// There can be two, if a dead run's CREATE reached the server late. It then takes the one with the most rows.
func (w *Write) adopt(ctx context.Context, n server.Node, role string) (bool, error) {
	tables, err := w.tablesOfRole(ctx, n, role)
	if err != nil || len(tables) == 0 || slices.Contains(tables, w.run+role) {
		return len(tables) > 0, err
	}
	fullest, most := tables[0], uint64(0)
	for _, table := range tables {
		rows, err := n.Count(ctx, table)
		if err != nil {
			return false, err
		}
		if rows > most {
			fullest, most = table, rows
		}
	}
	return true, n.Exec(ctx, "RENAME TABLE %s TO %s", fullest, w.run+role)
}

// tablesOfRole lists the journals or the staging tables that any run has in the area.
func (w *Write) tablesOfRole(ctx context.Context, n server.Node, role string) ([]string, error) {
	tables, err := n.TableNames(ctx, w.area)
	return slices.DeleteFunc(tables, func(table string) bool { return !strings.HasSuffix(table, "_"+role) }), err
}

// recover finishes an open commit, and reports whether that has used the staged chunks up.
// If the commit was a swap that never happened, a rerun can still use them.
func (w *Write) recover(ctx context.Context, c *commit) (usedUp bool, err error) {
	var (
		t      *server.Table
		placed bool
		saved  *catalog.Contents
	)
	err = w.db.Retry(ctx, func(ctx context.Context) (err error) {
		if t, err = w.destination(ctx, c); err == nil {
			placed, err = c.IsSaved(ctx, w.db)
		}
		if err == nil {
			saved, err = catalog.Saved(ctx, w.db, c.TableID)
		}
		return err
	})
	if err != nil {
		return false, err
	}
	if t == nil {
		return c.Move, w.journal.add(ctx, entry{Closed: true})
	}
	_, table := w.db.Storage(t)
	if c.Before != nil && w.nothingMoved(ctx, table, c) {
		return true, nil // format version 1 has no checksum by which a rerun could recognise its rows
	}
	if (c.Move || c.Before != nil) && !placed {
		err = w.finishMove(ctx, c, table, true)
	}
	if err == nil {
		err = w.recordUnconfirmed(ctx, c, saved)
	}
	if err != nil {
		return false, w.explainUnfinished(ctx, c, err)
	}
	mpat.Announce(ctx, "finished an interrupted commit to "+schema.Quote(c.Table))
	return true, nil
}

// explainUnfinished describes a failed recovery. If the next run would fail too, it says what to do.
func (w *Write) explainUnfinished(ctx context.Context, c *commit, err error) error {
	if errors.Is(err, errTakenOver) && w.journal.checkOwned(ctx) == nil {
		err = errors.New("one of its staging tables is gone")
	}
	err = fmt.Errorf("finishing an interrupted commit to %s: %w", schema.Quote(c.Table), err)
	if server.IsTemporary(err) || errors.Is(err, server.ErrBusy) || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("%w; undo what has changed the table since, or rebuild it with the policy replace", err)
}

// recordUnconfirmed is like record, for a commit whose program has died and may be run again with the
// same rows. It raises the revision, so that the dead program's own save has no effect if it arrives late.
func (w *Write) recordUnconfirmed(ctx context.Context, c *commit, saved *catalog.Contents) error {
	if saved.WriteID == c.WriteID { // keep the saved marks, or other programs' later changes would go unnoticed
		saved.Revision, saved.Unconfirmed = saved.Revision+1, c.Checksum
		return w.db.Retry(ctx, func(ctx context.Context) error { return saved.Save(ctx, w.db, c.TableID) })
	}
	if c.Contents != nil {
		c.Contents.Revision, c.Contents.Unconfirmed = c.Contents.Revision+1, c.Checksum
	}
	return w.record(ctx, c)
}

// discard drops all tables in the area. It drops the journal before the tables that a commit needs,
// so that a later run never finds an open commit whose tables are gone.
func (w *Write) discard(ctx context.Context) error {
	if len(w.journal.entries) > 0 {
		if err := w.dropScratch(ctx); err != nil {
			return err
		}
		if err := w.db.Head.Drop(ctx, w.journal.table); err != nil {
			return err
		}
		w.journal.entries = nil
	}
	return server.OnEach(w.db.Everywhere(), func(_ int, n server.Node) error {
		return w.dropTables(ctx, n, func(string) bool { return true })
	})
}

// dropScratch drops the tables that neither a rerun nor a recovery needs.
func (w *Write) dropScratch(ctx context.Context) error {
	needed := []string{w.journal.table, w.Table()}
	if c := w.journal.openCommit(); c != nil {
		needed = append(needed, c.Snapshot)
	}
	w.dropping.Wait()
	err := server.OnEach(w.db.Everywhere(), func(_ int, n server.Node) error {
		return w.dropTables(ctx, n, func(name string) bool { return !slices.Contains(needed, name) })
	})
	if err != nil {
		return err
	}
	return w.dropShardTables(ctx)
}

// dropShardTables drops the shard tables that the journal lists, unless a Distributed table uses them.
// The drops are synced, because a table that a power cut brought back after the journal had gone would stay for good.
func (w *Write) dropShardTables(ctx context.Context) error {
	var tables []string
	for _, e := range w.journal.entries {
		tables = append(tables, e.Shards...)
	}
	if len(tables) == 0 {
		return nil
	}
	for _, table := range tables {
		if err := w.db.DropShardTable(ctx, table, ""); err != nil {
			return err
		}
	}
	return server.OnEach(w.nodes, func(_ int, n server.Node) error {
		if err := n.MakeDurable(ctx, w.Table()); !server.IsMissingTable(err) {
			return err
		}
		return nil
	})
}

// dropTables drops the area's tables on a node whose names match. It spares the tables of a later
// run. Such a run can exist if this run was cut off from the server long enough to lose its lock.
func (w *Write) dropTables(ctx context.Context, n server.Node, matches func(name string) bool) error {
	tables, err := n.TableNames(ctx, w.area)
	if err != nil {
		return err
	}
	var drops errgroup.Group // concurrent, since each DROP waits for its files to be removed
	drops.SetLimit(8)
	for _, name := range tables {
		if matches(name) && (strings.HasPrefix(name, w.run) || slices.Contains(w.inherited, name)) {
			drops.Go(func() error { return n.Drop(ctx, name) })
		}
	}
	return drops.Wait()
}
