package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/schema"
)

// cleanupTimeout bounds the tidying after a write. What is left, the next write clears.
const cleanupTimeout = 10 * time.Second

// A write is the one way into a destination, whatever its policy and its source:
//
//  1. begin locks the destination, takes over what an earlier run left, and checks the policy.
//  2. stage creates the journal and the staging table, or resumes the inherited ones.
//  3. Each piece of the work fills a part, which keep moves into the staging table.
//  4. commit puts the staged rows in place.
//  5. end tidies up, or leaves finished chunks for the next run.
type write struct {
	*workspace
	dest      Destination
	layout    schema.Table
	old       *table // the destination as it was found, or nil
	model     string // table whose layout the new rows take; if empty, w.layout
	sequence  uint64 // the lowest sequence number that is free
	began     time.Time
	sharded   bool
	nodes     []node // where the rows are
	parts     atomic.Int64
	committed bool
	undecided bool // the server was lost during the commit

	keeping sync.Mutex
	merging []bool // whether the staging table does, on each node
	broken  error  // of a keep that failed, after which the journal must not grow
}

func (s *Store) begin(ctx context.Context, dest Destination, layout schema.Table) (*write, error) {
	if err := dest.validate(); err != nil {
		return nil, err
	}
	if s.engine != "Atomic" {
		return nil, fmt.Errorf("database %s has the engine %s, and only an Atomic one can swap tables; choose another database",
			schema.Quote(s.Database()), s.engine)
	}
	space, err := s.claim(ctx, s.area(dest.Table), lockWait)
	if err != nil {
		return nil, err
	}
	w := &write{workspace: space, dest: dest, layout: layout, nodes: []node{s.head}}
	if len(s.shards) > 0 && layout.Destination != "" {
		w.sharded, w.nodes = true, s.shards
	}
	w.merging = make([]bool, len(w.nodes))
	if err := s.retry(ctx, w.inspect); err != nil {
		w.end(ctx)
		return nil, err
	}
	s.sweepStale(ctx)
	return w, nil
}

// inspect refuses a destination that the policy does not allow or the rows do not fit.
func (w *write) inspect(ctx context.Context) (err error) {
	if w.old, err = w.head.lookup(ctx, w.dest.Table); err != nil || w.old == nil {
		return err
	}
	old, shardTable := w.old, w.shardTable(w.old)
	switch {
	case len(old.views) > 0:
		return fmt.Errorf("it feeds the materialized view %s, which would miss rows that arrive all at once; use a refreshable view",
			strings.Join(old.views, ", "))
	case old.Engine == "Distributed" && shardTable == "":
		return errors.New("it is a Distributed table; name the cluster over which mpat sharded it")
	case strings.HasPrefix(old.Engine, "Replicated") || strings.HasPrefix(old.Engine, "Shared"):
		return fmt.Errorf("it is a %s table, and mpat cannot keep replicas in step", old.Engine)
	case strings.HasSuffix(old.Engine, "View") || old.Engine == "Dictionary":
		return fmt.Errorf("it is a %s, not a table", old.Engine)
	case w.dest.Policy == Replace:
		return nil
	case w.sharded != (shardTable != ""):
		return errors.New("it and the new rows differ in being sharded; replace it, or write another table")
	case !w.sharded && old.Engine != "MergeTree":
		return fmt.Errorf("its engine is %s, and mpat writes only to MergeTree, which keeps every row", old.Engine)
	}
	if err := w.checkEmpty(ctx); err != nil {
		return err
	}
	if err := checkFits(w.layout, old.Table); err != nil {
		return err
	}
	w.model = w.rowsOf(old)
	if w.dest.Policy != Append || w.layout.Sequence == "" {
		return nil
	}
	return w.head.row(ctx, fmt.Sprintf("SELECT toUInt64(if(count() = 0, 0, max(%s) + 1)) FROM %s",
		schema.Quote(w.layout.Sequence), schema.Quote(old.Name)), &w.sequence)
}

// rowsOf names the table that holds t's rows on each of the write's nodes.
func (w *write) rowsOf(t *table) string {
	if w.sharded {
		return w.shardTable(t)
	}
	return t.Name
}

func (w *write) checkEmpty(ctx context.Context) error {
	if w.dest.Policy != Fail || w.old == nil {
		return nil
	}
	rows, err := w.head.count(ctx, w.dest.Table)
	if err == nil && rows > 0 {
		return ErrNotEmpty
	}
	return err
}

// create makes an empty table for new rows on one node.
func (w *write) create(ctx context.Context, n node, name string) error {
	if w.model == "" {
		return n.change(ctx, "%s", w.layout.DDL(name))
	}
	return n.change(ctx, "CREATE TABLE %s AS %s", schema.Quote(name), schema.Quote(w.model))
}

// stage resumes what was inherited if it is the same job on the same
// destination, and otherwise starts afresh. A job that is empty never resumes.
func (w *write) stage(ctx context.Context, job string) error {
	begun := &beginning{WriteID: randomWord(), Job: job, Sharded: w.sharded, Time: time.Now().UTC()}
	if w.old != nil {
		begun.Basis = digest(w.old.id, w.old.ddl, fmt.Sprint(w.sequence))
	}
	if was := w.journal.beginning(); was != nil {
		if job != "" && was.Job == job && was.Basis == begun.Basis && was.Sharded == w.sharded {
			w.began = was.Time
			return nil
		}
		mpat.Announce(ctx, "starting afresh: the interrupted run on this table had another source, destination or arguments")
		if err := w.retry(ctx, w.discard); err != nil {
			return err
		}
	}
	w.began = begun.Time
	if err := w.journal.create(ctx, entry{Begin: begun}); err != nil {
		return err
	}
	return w.retryOnEach(ctx, w.nodes, func(ctx context.Context, _ int, n node) error {
		if err := n.drop(ctx, w.staging()); err != nil {
			return err
		}
		if err := w.create(ctx, n, w.staging()); err != nil {
			return err
		}
		// Merging as chunks arrive would rewrite each row several times.
		return n.change(ctx, "ALTER TABLE %s MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 0", w.staging())
	})
}

// end releases the destination. It keeps the staging if a rerun can use it, or
// if only a rerun can tell whether the commit happened.
func (w *write) end(ctx context.Context) {
	defer w.lock.release()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(cleanupTimeout, w.options.Patience))
	defer cancel()
	var err error
	switch begun, chunks := w.journal.beginning(), len(w.journal.chunks()); {
	case w.committed:
		err = w.persist(ctx, w.finish)
	case w.undecided:
	case begun != nil && begun.Job != "" && chunks > 0:
		mpat.Announce(ctx, fmt.Sprintf("%d finished chunks are kept; the same command continues from them", chunks))
	default:
		err = w.discard(ctx)
	}
	if err != nil {
		mpat.Announce(ctx, fmt.Sprintf("staging tables are left for the next write to clear: %v", err))
	}
}

// describe names the destination in an error.
func (d Destination) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing %s: %w", schema.Quote(d.Table), err)
}
