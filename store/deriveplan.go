package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

const (
	defaultChunkRows = 500_000
	// maxDefaultWorkers keeps the server's memory in bounds however many cores it has.
	maxDefaultWorkers = 6
)

// An input is a table that a derivation reads.
type input struct {
	table      *server.Table
	version    server.Version
	sortedCopy string // read in its place, if set
}

// A portion is rows of the inputs that are cut into chunks on their own.
type portion struct {
	where                 string
	platform, measurement string // as in [Slice]
	rows                  uint64 // 0 if unknown
}

// A slicePlan is what one chunk reads.
type slicePlan struct {
	portion portion
	keys    keyRange
}

func and(a, b string) string {
	switch {
	case a == "true":
		return b
	case b == "true":
		return a
	}
	return a + " AND " + b
}

// plan finds what the destination lacks, and cuts that into slices.
func (d *deriving) plan(ctx context.Context) error {
	w := d.finite.write
	var pieces []catalog.Piece
	err := d.db.RetryLong(ctx, func(ctx context.Context) (err error) {
		if d.inputs, err = d.readInputs(ctx); err != nil {
			return err
		}
		if d.job.Incremental {
			pieces, err = d.inputPieces(ctx)
		} else {
			pieces, err = d.wholePiece(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	lacking, err := d.finite.offer(ctx, pieces)
	if err != nil || len(lacking) == 0 {
		return err
	}
	if d.job.Incremental {
		d.portions = portionsOf(d.inputs[0].table.Table, pieces, lacking)
	} else {
		d.portions = []portion{{where: "true"}}
	}
	if d.job.Where != "" {
		d.portions[0].where = "(" + d.job.Where + ")"
	}
	if d.job.Unidentified != nil && slices.ContainsFunc(lacking, func(p catalog.Piece) bool { return p.Measurement == "" }) {
		if err := d.job.Unidentified(ctx, inMeasurements(d.inputs[0].table.Table, []string{""})); err != nil {
			return err
		}
	}
	if d.job.Prepare != nil {
		if d.job.Provenance.Selection, err = d.job.Prepare(ctx, d.anyPortion()); err != nil {
			return err
		}
	}
	d.perShard = d.job.PerShard && w.target.Sharded && d.job.Set == "" &&
		!slices.ContainsFunc(d.inputs, func(in input) bool { return d.db.ShardTable(in.table) == "" })
	return d.db.RetryLong(ctx, d.cut)
}

func (d *deriving) readInputs(ctx context.Context) (inputs []input, err error) {
	inputs = make([]input, len(d.job.Inputs))
	for i, name := range d.job.Inputs {
		if inputs[i].table, err = d.db.RequireTable(ctx, name); err != nil {
			return nil, err
		}
		if inputs[i].version, err = d.db.VersionOf(ctx, inputs[i].table); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

// cut cuts each portion into ranges of the key, and takes the counts on the inputs.
func (d *deriving) cut(ctx context.Context) error {
	if d.workers = d.job.Workers; d.workers == 0 {
		var cores uint64
		if err := d.db.Head.Row(ctx, "SELECT toUInt64(getSetting('max_threads'))", &cores); err != nil {
			return err
		}
		d.workers = max(1, min(int(cores), maxDefaultWorkers))
	}
	maxRows, counts := cmp.Or(d.job.ChunkRows, defaultChunkRows), map[string]int64{}
	d.slices = nil
	for _, p := range d.portions {
		ranges := []keyRange{{rows: p.rows}}
		if p.rows == 0 || p.rows > uint64(min(maxRows, cmp.Or(d.job.ChunkKeys, maxRows))) {
			var err error
			if ranges, err = splitKeys(ctx, d.db.Head, d.job.Inputs, d.job.Key, p.where, d.job.ChunkKeys, maxRows); err != nil {
				return err
			}
		}
		for _, r := range ranges {
			d.slices = append(d.slices, slicePlan{p, r})
		}
	}
	conditions := map[string]string{}
	for what, condition := range d.job.Counts {
		conditions[what] = "countIf(" + condition + ")"
	}
	for _, name := range d.job.Inputs {
		if err := addCounts(ctx, d.db.Head, counts, conditions, schema.Quote(name)+" WHERE "+d.anyPortion()); err != nil {
			return err
		}
	}
	report(ctx, 0, 0, counts)
	return nil
}

// anyPortion is the condition for all rows that the derivation reads.
func (d *deriving) anyPortion() string {
	terms := make([]string, len(d.portions))
	for i, p := range d.portions {
		terms[i] = "(" + p.where + ")"
	}
	return strings.Join(terms, " OR ")
}

// addCounts adds the values of aggregate expressions to counts, in one pass over from.
func addCounts(ctx context.Context, n server.Node, counts map[string]int64, expressions map[string]string, from string) error {
	descriptions := slices.Sorted(maps.Keys(expressions))
	if len(descriptions) == 0 {
		return nil
	}
	var (
		terms  []string
		values []int64
	)
	for _, what := range descriptions {
		terms = append(terms, "toInt64("+expressions[what]+")")
	}
	err := n.Row(ctx, "SELECT ["+strings.Join(terms, ", ")+"] FROM "+from, &values)
	for i, value := range values {
		counts[descriptions[i]] += value
	}
	return err
}

// sortInputs copies, in the key's order, each input that every chunk would
// otherwise read most of. That keeps the time linear.
func (d *deriving) sortInputs(ctx context.Context) error {
	const fewChunks = 8
	if len(d.slices) <= fewChunks*len(d.portions) {
		return nil
	}
	var wanted uint64
	for _, s := range d.slices {
		wanted += s.keys.rows
	}
	for i := range d.inputs {
		in := &d.inputs[i]
		if in.table.Engine == "Distributed" || in.version.Rows < defaultChunkRows {
			continue
		}
		// Without an estimate, a MergeTree's index has ruled out every row, and any other table is read whole.
		unindexed := in.version.Rows
		if strings.HasSuffix(in.table.Engine, "MergeTree") {
			unindexed = 0
		}
		var estimate uint64
		err := d.db.Head.Row(ctx, fmt.Sprintf("SELECT toUInt64(if(count() = 0, %d, sum(rows))) FROM (EXPLAIN ESTIMATE SELECT * FROM %s WHERE %s)",
			unindexed, schema.Quote(in.table.Name), d.where(len(d.slices)/2)), &estimate)
		if err != nil {
			return err
		}
		if estimate < max(min(in.version.Rows, wanted)/2, defaultChunkRows/2) {
			continue
		}
		mpat.Announce(ctx, fmt.Sprintf("%s is not in the order of %s; making a sorted copy", schema.Quote(in.table.Name), d.job.Key))
		in.sortedCopy = d.finite.write.staging.NewName("input")
		var columns []string
		for _, c := range in.table.Columns {
			columns = append(columns, c.Name)
		}
		err = createScratch(ctx, d.db.Head, in.sortedCopy, schema.Quote(d.job.Key),
			fmt.Sprintf("SELECT %s FROM %s WHERE %s", sqltext.Names(columns), schema.Quote(in.table.Name), d.anyPortion()))
		if err != nil {
			return err
		}
	}
	return nil
}
