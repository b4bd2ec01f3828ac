package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

const (
	defaultChunkRows = 500_000
	// maxDefaultWorkers keeps the server's memory in bounds however many cores it has.
	maxDefaultWorkers = 6
	// boundedMemory makes a query that meets a huge key spill to disk.
	boundedMemory = "max_bytes_before_external_group_by = 250000000, max_bytes_before_external_sort = 250000000"
)

// A Derivation computes a table from others, in the server, by running one query
// for each range of a key.
type Derivation struct {
	Layout     schema.Table
	Provenance Provenance
	Inputs     []string // tables, none of which may be the destination
	Key        string   // IPv6 column of every input; rows with the same value stay in one chunk

	// Query is a SELECT of the layout's inserted columns, in order, for one slice.
	Query func(Slice) string
	// Identity, if given, stands for Query's text in deciding whether an interrupted run
	// was the same job. It is for a query that names something made anew for each run.
	Identity string
	// Set, if given, is a SELECT over the whole of the inputs. It runs before the
	// chunks, and the server holds its rows in memory for Query to test with IN.
	// It rules out PerShard.
	Set string
	// PerShard says that Query never combines rows of two destination prefixes, so
	// that each shard of a cluster can run it on its own rows.
	PerShard bool
	// Counts maps descriptions for [mpat.Stats.Counts] to conditions on the inputs' rows.
	Counts map[string]string

	ChunkKeys int // most values of the key in a chunk; default no limit
	ChunkRows int // input rows at which a chunk ends, default 500,000
	Workers   int // chunks under way at once; default the server's cores, up to 6
}

// A Slice is what one run of a [Derivation]'s query works on. Its fields are SQL.
type Slice struct {
	Inputs   []string // the tables to read
	Where    string   // the condition on their key
	Sequence string   // a number that no other row of the destination has; use it once, in the outermost SELECT
	Time     string   // when the computation began
	Set      string   // the rows of [Derivation.Set], to follow IN
}

// WholeSlice covers all of the tables, and is for printing a query.
func WholeSlice(tables ...string) Slice {
	slice := Slice{Where: "true", Sequence: "rowNumberInAllBlocks()", Time: "now()"}
	for _, table := range tables {
		slice.Inputs = append(slice.Inputs, schema.Quote(table))
	}
	return slice
}

// Derive carries out a derivation, all or nothing. No rows pass through the
// client. Rows that are added to an input meanwhile may or may not be read.
func (s *Store) Derive(ctx context.Context, dest Destination, d Derivation) (mpat.Stats, error) {
	switch {
	case slices.Contains(d.Inputs, dest.Table):
		return mpat.Stats{}, fmt.Errorf("%s is both an input and the output", schema.Quote(dest.Table))
	case len(d.Inputs) == 0 || d.Key == "" || d.Query == nil:
		return mpat.Stats{}, errors.New("a derivation needs inputs, a key and a query")
	case d.ChunkKeys < 0 || d.ChunkRows < 0 || d.Workers < 0:
		return mpat.Stats{}, errors.New("neither the chunk size nor the number of workers can be negative")
	}
	return s.run(ctx, dest, d.Layout, func(ctx context.Context, w *write) (job, error) {
		p := &deriving{Derivation: d, w: w}
		if err := s.persist(ctx, p.plan); err != nil {
			return job{}, err
		}
		for what, n := range p.counted {
			mpat.Count(ctx, what, n)
		}
		j := job{provenance: d.Provenance, workers: p.Workers, prepare: p.prepare, fill: p.fill, check: p.checkInputs}
		for _, r := range p.ranges {
			j.rows = append(j.rows, int64(r.rows))
		}
		if !slices.ContainsFunc(p.inputs, func(in input) bool { return in.front == "" }) {
			j.identity = []string{cmp.Or(d.Identity, d.Query(WholeSlice(d.Inputs...))), d.Set, fmt.Sprint(p.perShard)}
			for _, r := range p.ranges {
				j.identity = append(j.identity, r.condition(d.Key))
			}
			for _, in := range p.inputs {
				j.identity = append(j.identity, fmt.Sprint(in.tableVersion))
			}
		}
		return j, nil
	})
}

// deriving is a derivation under way.
type deriving struct {
	Derivation
	w        *write
	inputs   []input
	ranges   []keyRange
	counted  map[string]int64
	perShard bool
	set      string // the table that holds Set
}

func (d *deriving) plan(ctx context.Context) (err error) {
	d.inputs, d.counted, d.perShard = make([]input, len(d.Inputs)), map[string]int64{}, d.PerShard && d.w.sharded && d.Set == ""
	for i, name := range d.Inputs {
		if d.inputs[i], err = d.w.inspectInput(ctx, name); err != nil {
			return err
		}
		d.perShard = d.perShard && d.w.shardTable(d.inputs[i].table) != ""
		if err := d.count(ctx, name); err != nil {
			return err
		}
	}
	if d.Workers == 0 {
		var cores uint64
		if err := d.w.head.row(ctx, "SELECT toUInt64(getSetting('max_threads'))", &cores); err != nil {
			return err
		}
		d.Workers = max(1, min(int(cores), maxDefaultWorkers))
	}
	d.ranges, err = d.w.head.splitKeys(ctx, d.Inputs, d.Key, d.ChunkKeys, cmp.Or(d.ChunkRows, defaultChunkRows))
	return err
}

// count adds an input's share to all the counts, in one pass.
func (d *deriving) count(ctx context.Context, table string) error {
	descriptions := slices.Sorted(maps.Keys(d.Counts))
	if len(descriptions) == 0 {
		return nil
	}
	var (
		terms  []string
		counts []uint64
	)
	for _, what := range descriptions {
		terms = append(terms, "countIf("+d.Counts[what]+")")
	}
	err := d.w.head.row(ctx, "SELECT ["+strings.Join(terms, ", ")+"] FROM "+schema.Quote(table), &counts)
	for i, n := range counts {
		d.counted[descriptions[i]] += int64(n)
	}
	return err
}

func (d *deriving) prepare(ctx context.Context) error {
	if d.Set != "" {
		d.set = d.w.run + "set" + randomWord()
		err := d.w.head.change(ctx, "CREATE TABLE %s ENGINE = Set AS SELECT * FROM (\n%s\n) SETTINGS max_threads = %d, %s",
			d.set, d.Set, d.Workers, boundedMemory)
		if err != nil {
			return err
		}
	}
	return d.sortInputs(ctx)
}

// fill gives each chunk one thread: many small hash tables and sorts beat a large one.
func (d *deriving) fill(ctx context.Context, index int) (*part, error) {
	return d.w.fillPart(ctx, func(p *part) error {
		nodes, into := []node{d.w.head}, p.front
		if d.perShard {
			nodes, into = d.w.shards, p.table
		}
		return onEach(nodes, func(shard int, n node) error {
			return n.change(ctx, "INSERT INTO %s (%s) SELECT * FROM (\n%s\n) SETTINGS max_threads = 1, %s",
				into, sqltext.Names(d.Layout.Inserted()), d.Query(d.slice(index, shard, len(nodes))), boundedMemory)
		})
	})
}

func (d *deriving) slice(index, shard, shards int) Slice {
	// Chunks and shards take turns at the numbers, so none needs to know another's count.
	lane, lanes := index*shards+shard, len(d.ranges)*shards
	slice := Slice{
		Where:    d.ranges[index].condition(d.Key),
		Sequence: fmt.Sprintf("%d + %d * rowNumberInAllBlocks()", d.w.sequence+uint64(lane), lanes),
		Time:     fmt.Sprintf("toDateTime(%d)", d.w.began.Unix()),
		Set:      d.set,
	}
	for _, in := range d.inputs {
		name := cmp.Or(in.sortedCopy, in.Name)
		if d.perShard {
			name = d.w.shardTable(in.table)
		}
		slice.Inputs = append(slice.Inputs, schema.Quote(d.w.Database())+"."+schema.Quote(name))
	}
	return slice
}

// checkInputs refuses a result that would mix two versions of an input.
func (d *deriving) checkInputs(ctx context.Context) error {
	for _, was := range d.inputs {
		now, err := d.w.inspectInput(ctx, was.Name)
		if err != nil {
			return err
		}
		if was.rows > 0 && now.past != was.past || now.rows < was.rows {
			return fmt.Errorf("the input %s was replaced, updated or deleted from meanwhile", schema.Quote(was.Name))
		}
	}
	return nil
}

// sortInputs copies, in the key's order, each input that every chunk would
// otherwise read most of. That keeps the time linear.
func (d *deriving) sortInputs(ctx context.Context) error {
	const fewChunks = 8
	if len(d.ranges) <= fewChunks {
		return nil
	}
	for i := range d.inputs {
		in := &d.inputs[i]
		if in.Engine == "Distributed" || in.rows < defaultChunkRows {
			continue
		}
		var estimate uint64
		err := d.w.head.row(ctx, fmt.Sprintf("SELECT toUInt64(if(count() = 0, %d, sum(rows))) FROM (EXPLAIN ESTIMATE SELECT * FROM %s WHERE %s)",
			in.unindexedRows(), schema.Quote(in.Name), d.ranges[len(d.ranges)/2].condition(d.Key)), &estimate)
		if err != nil {
			return err
		}
		if estimate < in.rows/2 {
			continue
		}
		mpat.Announce(ctx, fmt.Sprintf("%s is not in the order of %s; making a sorted copy", schema.Quote(in.Name), d.Key))
		in.sortedCopy = d.w.run + "input" + randomWord()
		var columns []string
		for _, c := range in.Columns {
			columns = append(columns, c.Name)
		}
		err = d.w.head.change(ctx, "CREATE TABLE %s ENGINE = MergeTree ORDER BY %s AS SELECT %s FROM %s",
			in.sortedCopy, schema.Quote(d.Key), sqltext.Names(columns), schema.Quote(in.Name))
		if err != nil {
			return err
		}
	}
	return nil
}
