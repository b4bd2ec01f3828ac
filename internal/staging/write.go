// Package staging is the commit protocol: it writes rows to a table atomically, even if the
// program or the server crashes meanwhile. docs/commits.md describes its states.
//
// A write goes through these steps:
//
//  1. [Claim] locks the destination, and finishes a commit that an earlier run left open.
//  2. [Write.Begin] makes a journal and a staging table, or resumes the earlier run's.
//  3. [Write.Fill] puts some rows into a table of their own, an attempt, and
//     [Write.Keep] moves a whole attempt into the staging table, as a chunk.
//  4. [Write.Commit] puts the staged rows into the destination.
//  5. [Write.End] drops the run's tables, or leaves its chunks for a rerun.
//
// A live write, such as a stream, keeps adding rows after its commit. It calls [Write.GoLive]
// once, and then [Live.Extend] for each later attempt.
//
// # Terms
//
// A run is one program's write to one destination. The destination's area is the name prefix
// that the tables of all its runs share. A commit is either a swap, which exchanges the
// destination for a new table, or a move, which adds data parts to the destination. It is open
// from its journal entry until it is known to be complete or to have failed.
package staging

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/schema"
)

// cleanupTimeout bounds the tidying after a write. The next write clears what is left.
const cleanupTimeout = 10 * time.Second

// stopMerges keeps a table's data parts as they are. Merging chunks as they arrive would
// rewrite each row several times, and a move that was cut short is finished part by part.
const stopMerges = "max_bytes_to_merge_at_max_space_in_pool = 0"

// forgetOldParts deletes the files of merged and trimmed data parts at once. A server that
// restarts soon after a move could otherwise take them for rows that are still to be moved.
const forgetOldParts = "old_parts_lifetime = 0"

const codeTableExists = 57

// A Write is the lock on one destination, and the tables of one run on it.
// Fill, Add and Keep may be called concurrently; the other methods may not.
type Write struct {
	db        *server.Database
	lock      *server.Lock
	area      string   // the prefix of the table names of all runs on the destination
	run       string   // the prefix of this run's table names
	inherited []string // the tables that earlier runs left in the area
	journal   journal
	target    Target
	nodes     []server.Node // that hold the rows
	state     state
	began     time.Time
	tables    atomic.Int64 // how many names NewName has given out

	keeping       sync.Mutex
	merging       bool  // the staging table may be merging
	mergesStarted bool  // this run has told it to
	broken        error // the error of a failed Keep; no chunk may be journaled after it

	dropping sync.WaitGroup // background drops of emptied attempts
}

type state uint8

const (
	staging    state = iota // the destination is as it was
	committing              // the destination may have changed, so the run's tables must stay for recovery
	finished                // nothing needs the run's tables any more
)

// A Target is a destination, and what a write does with it.
type Target struct {
	Table       string
	Layout      schema.Table
	Old         *server.Table // the destination as it was found; nil if it is missing
	KeepsLayout bool          // the new rows take Old's layout and settings
	KeepsRows   bool          // they are added to Old's rows
	Sharded     bool
}

// A Job says whether a write can continue an interrupted one.
type Job struct {
	// ID is the same for two writes only if the same chunk key means the same rows in both.
	// If it is empty, the write cannot resume.
	ID string
	// Wants reports whether the write can use the chunks that an interrupted one finished.
	Wants func([]Chunk) bool
}

// Nodes are the servers that hold the staged rows.
func (w *Write) Nodes() []server.Node { return w.nodes }

// Table names the staging table on each of the nodes.
func (w *Write) Table() string { return w.run + stagingRole }

// Began is when the write began, or the one that it resumes.
func (w *Write) Began() time.Time { return w.began }

// Rows is the number of staged rows.
func (w *Write) Rows() uint64 {
	_, rows := w.journal.staged(len(w.nodes))
	return sum(rows)
}

// NewName returns an unused name for a table that is dropped when the write ends.
func (w *Write) NewName(role string) string {
	return fmt.Sprintf("%s%s%d", w.run, role, w.tables.Add(1))
}

// Begin prepares the staging table. If it resumes an interrupted write, it returns that write's chunks.
func (w *Write) Begin(ctx context.Context, target Target, job Job) (resumed []Chunk, err error) {
	w.target = target
	if was := w.journal.beginning(); was.Job != "" {
		resumed, _ = w.journal.staged(len(w.nodes))
		whole := was.Job == job.ID && was.Sharded == target.Sharded && job.Wants(resumed)
		if whole {
			if whole, err = w.completeLastChunk(ctx); err != nil {
				return nil, err
			}
		}
		if whole {
			w.began = was.Time
			w.merging = true // the interrupted run may have started merges, which the commit must stop
			return resumed, w.db.Retry(ctx, w.dropScratch)
		}
		mpat.Announce(ctx, "starting afresh: the interrupted run on this table had another source, destination or arguments")
		if err := w.db.Retry(ctx, w.discard); err != nil {
			return nil, err
		}
	}
	w.setSharded(target.Sharded)
	w.began = time.Now().UTC()
	if err := w.journal.create(ctx, beginning{WriteID: server.RandomWord(), Job: job.ID, Sharded: target.Sharded, Time: w.began}); err != nil {
		return nil, err
	}
	if err := w.db.Retry(ctx, w.checkAlone); err != nil {
		return nil, err
	}
	return nil, w.db.RetryOnEach(ctx, w.nodes, func(ctx context.Context, _ int, n server.Node) error {
		if err := w.createLikeTarget(ctx, n, w.Table()); err != nil && !server.HasCode(err, codeTableExists) {
			return err
		}
		return n.Exec(ctx, "ALTER TABLE %s MODIFY SETTING %s, %s, %s", w.Table(), server.DurableSettings, stopMerges, forgetOldParts)
	})
}

// checkAlone fails if another run claimed the area while this run's lock had lapsed. A new run normally
// stops the earlier run by renaming its journal, which it cannot do before that journal exists.
func (w *Write) checkAlone(ctx context.Context) error {
	journals, err := w.tablesOfRole(ctx, w.db.Head, journalRole)
	if len(journals) > 1 {
		return errTakenOver
	}
	return err
}

func (w *Write) setSharded(sharded bool) {
	if w.nodes = []server.Node{w.db.Head}; sharded {
		w.nodes = w.db.Shards
	}
}

// createLikeTarget makes an empty table on one node, with the layout that the destination will have.
func (w *Write) createLikeTarget(ctx context.Context, n server.Node, name string) error {
	if !w.target.KeepsLayout {
		return n.Exec(ctx, "%s\nSETTINGS %s", w.target.Layout.DDL(name), server.DurableSettings)
	}
	_, model := w.db.Storage(w.target.Old)
	return n.Exec(ctx, "CREATE TABLE %s AS %s", schema.Quote(name), schema.Quote(model))
}

// completeLastChunk reports whether the staging table holds exactly the journal's chunks. A chunk
// is journaled before it is moved, so after a crash the last one may still be in its own table.
func (w *Write) completeLastChunk(ctx context.Context) (whole bool, err error) {
	_, rows := w.journal.staged(len(w.nodes))
	if rows == nil {
		return false, nil
	}
	last := len(w.journal.entries) - 1
	for i, n := range w.nodes {
		var held uint64
		count := func(ctx context.Context) (err error) {
			held, err = n.Count(ctx, w.Table())
			return err
		}
		err := w.db.Retry(ctx, count)
		if chunk := w.journal.entries[last].Chunk; err == nil && chunk != nil && held < rows[i] && held >= rows[i]-chunk.Rows[i] {
			m := w.chunkMove(i, last, rows[i])
			m.begun = true
			if err = m.run(ctx, w.db); err == nil {
				err = w.db.Retry(ctx, count)
			}
		}
		if server.IsMissingTable(err) {
			return false, nil
		}
		if err != nil || held != rows[i] {
			return false, err
		}
	}
	return true, nil
}

// Trim deletes the staged rows that meet a condition. The first wholeChunks chunks must have no such rows.
func (w *Write) Trim(ctx context.Context, condition string, wholeChunks int) error {
	if err := w.journal.add(ctx, entry{Trim: &trim{Chunks: wholeChunks}}); err != nil {
		return err
	}
	rows := make([]uint64, len(w.nodes))
	err := w.db.RetryOnEach(ctx, w.nodes, func(ctx context.Context, i int, n server.Node) (err error) {
		if err = w.dropWholeParts(ctx, n, condition); err == nil {
			err = w.deleteRows(ctx, n, w.Table(), condition)
		}
		if err == nil {
			rows[i], err = n.Count(ctx, w.Table())
		}
		return err
	})
	if err != nil {
		return takenOver(err)
	}
	return w.journal.add(ctx, entry{Trim: &trim{Chunks: wholeChunks, Rows: rows}})
}

// dropWholeParts drops the staged data parts whose rows all meet a condition, which is far cheaper
// than deleting those rows. A daily load that repeats most of its range has many such parts.
func (w *Write) dropWholeParts(ctx context.Context, n server.Node, condition string) error {
	parts, err := server.List[string](ctx, n, "SELECT toString(_part) FROM "+w.Table()+" GROUP BY _part HAVING min("+condition+")")
	if err == nil {
		err = n.AlterEach(ctx, w.Table(), "DROP PART %s", parts)
	}
	if server.HasCode(err, codeNoSuchPart) { // it has been merged, so its rows must be deleted after all
		return nil
	}
	return err
}

// Abandon makes [Write.End] drop the chunks, as no rerun could use them.
func (w *Write) Abandon() { w.state = finished }

// End releases the destination. It keeps the run's tables if a rerun can use their
// chunks, or if a later run must finish the commit.
func (w *Write) End(ctx context.Context) {
	defer w.lock.Release()
	w.dropping.Wait()
	ctx, cancel := w.cleanupContext(ctx)
	defer cancel()
	var err error
	chunks, _ := w.journal.staged(0)
	begun := w.target.Table != ""
	switch {
	case w.state == committing: // a later run needs the tables
	case len(w.journal.entries) == 0 && !begun: // the run has made no tables
	case w.state == finished:
		err = w.db.RetryLong(ctx, w.discard)
	case w.journal.beginning().Job != "" && slices.ContainsFunc(chunks, func(c Chunk) bool { return c.Key != "" }):
		mpat.Announce(ctx, fmt.Sprintf("%d finished chunks are kept; the same command continues from them", countChunks(chunks)))
		if begun && w.broken == nil { // after a failed Keep, the last chunk may still be in its attempt
			err = w.dropScratch(ctx)
		}
	default:
		err = w.discard(ctx)
	}
	if err != nil {
		mpat.Announce(ctx, fmt.Sprintf("staging tables are left for the next write to clear: %v", err))
	}
}

// cleanupContext lets tidying go on for a while after ctx is cancelled.
func (w *Write) cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), min(cleanupTimeout, w.db.Patience))
}
