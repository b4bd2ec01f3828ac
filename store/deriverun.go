package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqlscript"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/schema"
)

// deriving is the state of one call of [Store.Derive].
type deriving struct {
	job    Derivation
	db     *server.Database
	finite *finite

	inputs   []input
	portions []portion
	cutter   cutter
	slices   []slicePlan
	workers  int
	perShard bool

	mu      sync.Mutex
	session *session
	match   *columnMatch // nil until the first chunk has described the query
}

func (d *deriving) run(ctx context.Context) error {
	f, w := d.finite, d.finite.write
	if f.hasNothingNew() {
		return f.commitNothing(ctx)
	}
	job, tasks := []string{d.text(), fmt.Sprint(d.job.Provenance, d.perShard, f.pieces)}, make([]task, len(d.slices))
	for i, s := range d.slices {
		job = append(job, d.where(i))
		tasks[i] = task{key: fmt.Sprint(i), rows: int64(s.keys.rows), fill: func(ctx context.Context, b *bundle) (map[string]int64, error) {
			return d.fill(ctx, i, b)
		}}
	}
	resumable := true
	for _, in := range d.inputs {
		job, resumable = append(job, in.version.Edits), resumable && in.version.Marks != nil
	}
	id := ""
	if resumable {
		id = staging.Digest(job...)
	}
	open, err := f.resume(ctx, id, tasks)
	if err == nil && len(open) > 0 {
		err = d.db.RetryLong(ctx, d.sortInputs)
	}
	if err == nil {
		err = runTasks(ctx, w, open, max(1, d.workers))
	}
	if err == nil {
		err = d.db.RetryLong(ctx, d.checkInputs)
	}
	if err != nil {
		return err
	}
	staged, err := w.tallyStaged(ctx, nil)
	if err != nil {
		return err
	}
	return f.commit(ctx, d.job.Provenance, staged)
}

// A session holds what a derivation needs to notice a restart of the server. A restart empties a Memory table, and a
// power cut can empty a Set or a Log table, all without an error. A chunk that read such a table would silently lack
// rows, so [deriving.checkSession] runs after each chunk.
type session struct {
	witness string // a Memory table with one row, on each node that runs chunks; a restart empties it
	set     string // the table that holds the result of [Derivation.Set]
}

// currentSession returns the session, and creates one if there is none. It returns nil for a derivation with neither
// Set nor Interim, which needs no session.
func (d *deriving) currentSession(ctx context.Context, nodes []server.Node) (*session, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.session != nil || d.job.Set == "" && d.job.Interim == nil {
		return d.session, nil
	}
	s := &session{witness: d.finite.write.staging.NewName("witness")}
	err := server.OnEach(nodes, func(_ int, n server.Node) error {
		return n.Exec(ctx, "CREATE TABLE %s ENGINE = Memory AS SELECT 1", s.witness)
	})
	if err == nil && d.job.Set != "" {
		s.set = d.finite.write.staging.NewName("set")
		err = d.db.Head.Exec(ctx, "CREATE TABLE %s ENGINE = Set AS SELECT * FROM (\n%s\n) SETTINGS max_threads = %d, %s",
			s.set, sqlscript.UnmapAddresses(d.job.Set, nil), d.workers, boundedMemory)
	}
	if err == nil {
		d.session = s
	}
	return s, err
}

// checkSession checks that a node has not restarted since the session began. If it has, checkSession discards the
// session and returns a temporary error, so that the chunk is retried in a new session.
func (d *deriving) checkSession(ctx context.Context, s *session, n server.Node) error {
	if s == nil {
		return nil
	}
	if rows, err := n.Count(ctx, s.witness); rows > 0 || err != nil && !server.IsMissingTable(err) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.session == s {
		d.session = nil
	}
	return server.Failure(errors.New("the server restarted during a chunk"))
}

func (d *deriving) where(index int) string {
	return sqltext.And(d.slices[index].portion.where, d.slices[index].keys.condition)
}

func (d *deriving) slice(index, shard, shards int) Slice {
	// Sequence numbers are interleaved: each pair of a chunk and a shard is a lane, and takes every lanes-th number.
	// That keeps the numbers unique without knowing how many rows the other lanes produce.
	lane, lanes := index*shards+shard, len(d.slices)*shards
	p := d.slices[index].portion
	slice := Slice{
		Where:    d.where(index),
		Sequence: fmt.Sprintf("%d + %d * rowNumberInAllBlocks()", d.finite.contents.Next+uint64(lane), lanes),
		Time:     fmt.Sprintf("toDateTime(%d)", d.finite.write.staging.Began().Unix()),
		Platform: p.platform, MeasurementID: p.measurement,
		Pass: d.slices[index].pass, Passes: d.slices[index].passes,
	}
	for _, in := range d.inputs {
		name := cmp.Or(in.sortedCopy, in.table.Name)
		if d.perShard {
			name = d.db.ShardTable(in.table)
		}
		slice.Inputs = append(slice.Inputs, schema.Quote(d.db.Name)+"."+schema.Quote(name))
	}
	return slice
}

// fill tries once to add a chunk to a bundle, on the head or on each shard.
func (d *deriving) fill(ctx context.Context, index int, b *bundle) (map[string]int64, error) {
	nodes := []server.Node{d.db.Head}
	if d.perShard {
		nodes = d.db.Shards
	}
	session, err := d.currentSession(ctx, nodes)
	if err != nil {
		return nil, err
	}
	counts := make([]map[string]int64, len(nodes))
	_, err = b.add(ctx, nil, func(a *staging.Attempt) error {
		into := a.Front
		if d.perShard {
			into = a.Table
		}
		return server.OnEach(nodes, func(shard int, n server.Node) (err error) {
			slice := d.slice(index, shard, len(nodes))
			if session != nil {
				slice.Set = session.set
			}
			if counts[shard], err = d.insert(ctx, n, into, slice, d.slices[index].keys.rows); server.IsTemporary(err) {
				return err
			}
			return cmp.Or(d.checkSession(ctx, session, n), err) // a restart may also be what caused err
		})
	})
	return sumCounts(counts...), err
}

// oneThread runs each chunk on one thread, because many small hash tables and sorts are faster than one large one.
const oneThread = "SETTINGS max_threads = 1, " + boundedMemory

// insert runs the queries for one slice, which has the given number of input rows, and returns the counts of the interim step.
func (d *deriving) insert(ctx context.Context, n server.Node, into string, slice Slice, rows uint64) (map[string]int64, error) {
	var interim string
	if d.job.Interim != nil {
		interim, slice.Interim = d.job.Interim.Query(slice), d.finite.write.staging.NewName("interim")
	}
	query := d.job.Query(slice)
	if slice.Where != "true" && !strings.Contains(cmp.Or(interim, query), slice.Where) {
		return nil, errors.New("the query leaves out Slice.Where, so every chunk would read all of the input; put it in the WHERE clause")
	}
	interim, query = sqlscript.UnmapAddresses(interim, nil), sqlscript.UnmapAddresses(query, nil)
	if interim != "" {
		engine := "Memory"
		if rows > 4*defaultChunkRows { // a key that could not be split, whose rows may not fit in memory
			engine = "Log"
		}
		defer func() { _ = n.Drop(ctx, slice.Interim) }() // if this fails, the table is dropped when the write ends
		if err := n.Exec(ctx, "CREATE TABLE %s ENGINE = %s AS SELECT * FROM (\n%s\n) %s", slice.Interim, engine, interim, oneThread); err != nil {
			return nil, err
		}
	}
	match, err := d.matchColumns(ctx, n, query)
	if err == nil {
		err = n.Exec(ctx, "INSERT INTO %s (%s) %s %s", into, sqltext.Names(match.columns), match.selectFrom(query), oneThread)
	}
	if err != nil || interim == "" {
		return nil, err
	}
	counts := map[string]int64{}
	return counts, addCounts(ctx, n, counts, d.job.Interim.Counts, slice.Interim)
}

func (d *deriving) matchColumns(ctx context.Context, n server.Node, query string) (*columnMatch, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.match != nil {
		return d.match, nil
	}
	result, err := n.Describe(ctx, query)
	if err == nil {
		d.match, err = matchColumns(d.job.Layout, result)
	}
	return d.match, err
}

// checkInputs fails if an input was replaced, updated or deleted from during the run, because the chunks
// would then mix two versions of it.
func (d *deriving) checkInputs(ctx context.Context) error {
	inputs, err := d.readInputs(ctx)
	for i, now := range inputs {
		if was := d.inputs[i].version; was.Rows > 0 && now.version.Edits != was.Edits || now.version.Rows < was.Rows {
			return fmt.Errorf("the input %s was replaced, updated or deleted from during the run; run it again", schema.Quote(now.table.Name))
		}
	}
	return err
}
