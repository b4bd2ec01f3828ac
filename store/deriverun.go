package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/schema"
)

// deriving is a derivation under way.
type deriving struct {
	job    Derivation
	db     *server.Database
	finite *finite

	inputs   []input
	portions []portion
	slices   []slicePlan
	workers  int
	perShard bool
	set      string // the table that holds Set

	matching sync.Mutex
	match    *columnMatch // nil until the first chunk has described the query
}

func (d *deriving) run(ctx context.Context) error {
	f, w := d.finite, d.finite.write
	if f.hasNothingNew() {
		return f.commitNothing(ctx)
	}
	job, tasks := []string{d.text(), fmt.Sprint(d.job.Provenance, d.perShard, f.pieces)}, make([]task, len(d.slices))
	for i, s := range d.slices {
		job = append(job, d.where(i))
		tasks[i] = task{key: fmt.Sprint(i), rows: int64(s.keys.rows), fill: func(ctx context.Context) (*staging.Attempt, map[string]int64, error) {
			return d.fill(ctx, i)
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
		err = d.db.RetryLong(ctx, d.prepare)
	}
	if err == nil {
		err = f.run(ctx, open, len(tasks), max(1, d.workers))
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

func (d *deriving) prepare(ctx context.Context) error {
	if d.job.Set != "" {
		d.set = d.finite.write.staging.NewName("set")
		err := d.db.Head.Exec(ctx, "CREATE TABLE %s ENGINE = Set AS SELECT * FROM (\n%s\n) SETTINGS max_threads = %d, %s",
			d.set, d.job.Set, d.workers, boundedMemory)
		if err != nil {
			return err
		}
	}
	return d.sortInputs(ctx)
}

func (d *deriving) where(index int) string {
	return and(d.slices[index].portion.where, d.slices[index].keys.condition(d.job.Key))
}

func (d *deriving) slice(index, shard, shards int) Slice {
	// Chunks and shards take turns at the numbers, so none needs to know another's count.
	lane, lanes := index*shards+shard, len(d.slices)*shards
	p := d.slices[index].portion
	slice := Slice{
		Where:    d.where(index),
		Sequence: fmt.Sprintf("%d + %d * rowNumberInAllBlocks()", d.finite.contents.Next+uint64(lane), lanes),
		Time:     fmt.Sprintf("toDateTime(%d)", d.finite.write.staging.Began().Unix()),
		Set:      d.set,
		Platform: p.platform, MeasurementID: p.measurement,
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

// fill makes one attempt at a chunk, on the head or on each shard.
func (d *deriving) fill(ctx context.Context, index int) (*staging.Attempt, map[string]int64, error) {
	nodes := []server.Node{d.db.Head}
	if d.perShard {
		nodes = d.db.Shards
	}
	counts := make([]map[string]int64, len(nodes))
	a, err := d.finite.write.staging.Fill(ctx, nil, func(a *staging.Attempt) error {
		into := a.Front
		if d.perShard {
			into = a.Table
		}
		return server.OnEach(nodes, func(shard int, n server.Node) (err error) {
			counts[shard], err = d.insert(ctx, n, into, d.slice(index, shard, len(nodes)), d.slices[index].keys.rows)
			return err
		})
	})
	total := map[string]int64{}
	for _, some := range counts {
		for what, n := range some {
			total[what] += n
		}
	}
	return a, total, err
}

// oneThread runs each chunk on one thread: many small hash tables and sorts beat a large one.
const oneThread = "SETTINGS max_threads = 1, " + boundedMemory

// insert runs the queries for a slice of so many input rows, and returns the interim counts.
func (d *deriving) insert(ctx context.Context, n server.Node, into string, slice Slice, rows uint64) (map[string]int64, error) {
	var interim string
	if d.job.Interim != nil {
		interim, slice.Interim = d.job.Interim(slice), d.finite.write.staging.NewName("interim")
	}
	query := d.job.Query(slice)
	if slice.Where != "true" && !strings.Contains(cmp.Or(interim, query), slice.Where) {
		return nil, errors.New("the query leaves out Slice.Where, so each chunk would derive the rows of all")
	}
	if interim != "" {
		engine := "Memory"
		if rows > 4*defaultChunkRows { // one key has that many
			engine = "Log"
		}
		defer func() { _ = n.Drop(ctx, slice.Interim) }() // or it goes when the write ends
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
	const held = ""
	counts, expressions := map[string]int64{}, map[string]string{held: "count()"}
	maps.Copy(expressions, d.job.InterimCounts)
	if err = addCounts(ctx, n, counts, expressions, slice.Interim); err == nil && counts[held] == 0 {
		// A restart of the server empties a Memory table without a word.
		var want uint64
		if err = n.Row(ctx, "SELECT count() FROM (\n"+interim+"\n) "+oneThread, &want); err == nil && want > 0 {
			err = server.Failure(errors.New("the server restarted during a chunk"))
		}
	}
	delete(counts, held)
	return counts, err
}

func (d *deriving) matchColumns(ctx context.Context, n server.Node, query string) (*columnMatch, error) {
	d.matching.Lock()
	defer d.matching.Unlock()
	if d.match != nil {
		return d.match, nil
	}
	result, err := n.Describe(ctx, query)
	if err == nil {
		d.match, err = matchColumns(d.job.Layout, result)
	}
	return d.match, err
}

// checkInputs refuses a result that would mix two versions of an input.
func (d *deriving) checkInputs(ctx context.Context) error {
	inputs, err := d.readInputs(ctx)
	for i, now := range inputs {
		if was := d.inputs[i].version; was.Rows > 0 && now.version.Edits != was.Edits || now.version.Rows < was.Rows {
			return fmt.Errorf("the input %s was replaced, updated or deleted from meanwhile", schema.Quote(now.table.Name))
		}
	}
	return err
}

// A columnMatch says where the columns of a query's result go.
type columnMatch struct {
	columns []string // of the layout, in the order of the result
	casts   []string // for each, the type to check its values against, or ""
}

func matchColumns(layout schema.Table, result []schema.Column) (*columnMatch, error) {
	m, inserted := &columnMatch{}, layout.Inserted()
	named := !slices.ContainsFunc(result, func(c schema.Column) bool { return !slices.Contains(inserted, c.Name) })
	for i, have := range result {
		name := have.Name
		switch {
		case named:
		case i >= len(inserted):
			return nil, fmt.Errorf("the query has %d columns, and the layout %s only %d", len(result), layout.Name, len(inserted))
		case name != inserted[i] && slices.Contains(inserted, name):
			return nil, fmt.Errorf("the query has %s in the place of %s; name every column as the layout %s does", name, inserted[i], layout.Name)
		default:
			name = inserted[i]
		}
		want, _ := layout.Column(name)
		cast := ""
		switch {
		case sqltext.Precision(have.Type) > sqltext.Precision(want.Type) && strings.Contains(want.Type, "Date"):
			return nil, fmt.Errorf("the query's %s is a %s, whose fraction of a second the layout's %s cannot keep", name, have.Type, want.Type)
		case strings.Contains(want.Type, "Int") && !strings.Contains(want.Type, "Tuple") && !schema.Holds(want.Type, have.Type):
			cast = want.Type // an insert would wrap a number that is too large around
		}
		m.columns, m.casts = append(m.columns, name), append(m.casts, cast)
	}
	for _, name := range columnsOf(layout, func(c schema.Column) bool { return c.Addable }) {
		if !slices.Contains(m.columns, name) {
			return nil, fmt.Errorf("the query has no column for %s of the layout %s", name, layout.Name)
		}
	}
	return m, nil
}

func (m *columnMatch) selectFrom(query string) string {
	if cmp.Or(m.casts...) == "" {
		return "SELECT * FROM (\n" + query + "\n)"
	}
	// A tuple reaches the columns by their places, as not all may have names.
	values := make([]string, len(m.casts))
	for i, kind := range m.casts {
		if values[i] = fmt.Sprint("_row.", i+1); kind != "" {
			values[i] = fmt.Sprintf("accurateCast(%s, %s)", values[i], sqltext.String(kind))
		}
	}
	return "SELECT " + strings.Join(values, ", ") + " FROM (SELECT tuple(*) AS _row FROM (\n" + query + "\n))"
}
