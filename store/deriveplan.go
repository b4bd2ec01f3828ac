package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqlscript"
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
	sortedCopy string // if set, the table that the chunks read instead; see [deriving.sortInputs]
}

// A portion is a subset of the input rows, such as one measurement, that is divided into chunks separately from the
// rest. No chunk spans two portions.
type portion struct {
	where                 string
	platform, measurement string // as in [Slice]
	rows                  uint64 // 0 if unknown
}

// A slicePlan is what one chunk reads.
type slicePlan struct {
	portion portion
	keys    keyRange // keys.rows counts only this pass's share of the range

	pass, passes int
}

// plan finds the pieces that the destination lacks, and divides their input rows into slices.
func (d *deriving) plan(ctx context.Context) error {
	w := d.finite.write
	var pieces []catalog.Piece
	err := d.db.RetryLong(ctx, func(ctx context.Context) (err error) {
		if d.job.Incremental != nil {
			pieces, err = d.inputPieces(ctx)
		} else if d.inputs, err = d.readInputs(ctx); err == nil {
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
	if d.job.Incremental != nil {
		d.portions = portionsOf(d.inputs[0].table.Table, pieces, lacking)
	} else {
		d.portions = []portion{{where: "true"}}
	}
	if d.job.Where != "" {
		d.portions[0].where = "(" + sqlscript.UnmapAddresses(d.job.Where, nil) + ")"
	}
	hooks := cmp.Or(d.job.Incremental, &Incremental{})
	if hooks.CheckUnidentified != nil && slices.ContainsFunc(lacking, func(p catalog.Piece) bool { return p.Measurement == "" }) {
		if err := hooks.CheckUnidentified(ctx, inMeasurements(d.inputs[0].table.Table, []string{""})); err != nil {
			return err
		}
	}
	d.perShard = d.job.PerShard && w.target.Sharded && d.job.Set == "" &&
		!slices.ContainsFunc(d.inputs, func(in input) bool { return d.db.ShardTable(in.table) == "" })
	// Prepare may load a look-up, which keeps only one core busy, so the inputs are cut meanwhile.
	group, ctx := errgroup.WithContext(ctx)
	if hooks.Prepare != nil {
		group.Go(func() (err error) {
			d.job.Provenance.Selection, err = hooks.Prepare(ctx, d.anyPortion())
			return err
		})
	}
	group.Go(func() error { return d.db.RetryLong(ctx, d.cut) })
	return group.Wait()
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

// cut divides each portion into ranges of the key and sets d.slices. It also evaluates [Derivation.Counts].
func (d *deriving) cut(ctx context.Context) error {
	if d.workers = d.job.Workers; d.workers == 0 {
		var cores uint64
		if err := d.db.Head.Row(ctx, "SELECT toUInt64(getSetting('max_threads'))", &cores); err != nil {
			return err
		}
		d.workers = max(1, min(int(cores), maxDefaultWorkers))
	}
	c, err := d.newCutter(ctx)
	if err != nil {
		return err
	}
	d.cutter, d.slices = c, nil
	for _, p := range d.portions {
		ranges := []keyRange{{condition: "true", rows: p.rows}}
		if p.rows == 0 || p.rows > uint64(min(c.maxRows, c.maxKeys)) {
			if ranges, err = c.cut(ctx, p.where); err != nil {
				return err
			}
		}
		for _, r := range ranges {
			passes := uint64(1)
			if d.job.InPasses && r.rows > 0 {
				passes = min((r.rows-1)/uint64(c.maxRows)+1, fewPasses)
			}
			for pass := range passes {
				share := r
				share.rows = (r.rows + pass) / passes
				d.slices = append(d.slices, slicePlan{p, share, int(pass), int(passes)})
			}
		}
	}
	counts := map[string]int64{}
	conditions := map[string]string{}
	for what, condition := range d.job.Counts {
		conditions[what] = "countIf(" + condition + ")"
	}
	for _, name := range d.job.Inputs {
		if err := addCounts(ctx, d.db.Head, counts, conditions, schema.Quote(name)+" WHERE "+d.anyPortion()); err != nil {
			return err
		}
	}
	report(ctx, 0, counts)
	return nil
}

// anyPortion returns the SQL condition for the rows of all portions, which are all the rows that the derivation reads.
func (d *deriving) anyPortion() string {
	terms := make([]string, len(d.portions))
	for i, p := range d.portions {
		terms[i] = "(" + p.where + ")"
	}
	return strings.Join(terms, " OR ")
}

// addCounts evaluates aggregate expressions in one query, and adds their values to counts. from is the query's text after FROM.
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
		terms = append(terms, "toInt64("+sqlscript.UnmapAddresses(expressions[what], nil)+")")
	}
	err := n.Row(ctx, "SELECT ["+strings.Join(terms, ", ")+"] FROM "+from, &values)
	for i, value := range values {
		counts[descriptions[i]] += value
	}
	return err
}
