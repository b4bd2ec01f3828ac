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
	"github.com/mpat-go/mpat/internal/staging"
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

// wholePiece describes a derivation that is not incremental as a single piece, whose version is that of its inputs.
func (d *deriving) wholePiece(ctx context.Context) ([]catalog.Piece, error) {
	id, versions, rows := []string{d.text()}, []string(nil), uint64(0)
	for _, in := range d.inputs {
		version := fmt.Sprint(in.version.Rows, in.version.Marks)
		if in.version.Marks == nil && d.finite.write.dest.Policy == Append { // only its rows can tell
			content, err := tally(ctx, []server.Node{d.db.Head}, in.table.Name, schema.Table{}, in.table.Inserted(), "true")
			if version = content.total().checksum(); err != nil {
				return nil, err
			}
		}
		id, versions, rows = append(id, in.table.ID), append(versions, version), rows+in.version.Rows
	}
	return []catalog.Piece{{ID: staging.Digest(id...), Version: staging.Digest(versions...), Rows: rows}}, nil
}

// text stands for all that the derivation does with its inputs.
func (d *deriving) text() string {
	if d.job.Identity != "" {
		return staging.Digest(d.job.Identity, d.job.Where)
	}
	whole, interim := WholeSlice(d.job.Inputs...), ""
	if d.job.Interim != nil {
		interim = d.job.Interim(whole)
	}
	return staging.Digest(d.job.Query(whole), interim, d.job.Set, d.job.Where)
}

// inputPieces lists the pieces of an incremental derivation's input. The rows of a measurement that mpat
// did not store as pieces, or that another program has changed, count as one piece known by its content.
func (d *deriving) inputPieces(ctx context.Context) (pieces []catalog.Piece, err error) {
	in, traceID := &d.inputs[0], schema.Traces().Sequence
	contents, now, err := catalog.Current(ctx, d.db, in.table, traceID)
	if err != nil {
		return nil, err
	}
	in.version = now
	var altered []catalog.Piece
	for _, id := range slices.Sorted(maps.Keys(contents.Measurements)) {
		m := contents.Measurements[id]
		intact := m.Pieces
		// Pieces that were themselves derived do not say where their rows are in this table.
		if m.Altered || slices.ContainsFunc(intact, func(p catalog.Piece) bool { return !p.WholeAgent && (p.End == 0 || !in.table.Has(traceID)) }) {
			rest := catalog.Piece{Measurement: id}
			if m.Altered && in.table.Has(traceID) {
				rest.End = m.IntactFrom
			}
			altered = append(altered, rest)
			intact = slices.DeleteFunc(slices.Clone(intact), func(p catalog.Piece) bool { return rest.End == 0 || p.First < rest.End })
		}
		pieces = append(pieces, intact...)
	}
	for _, group := range groupByRange(altered) {
		// Migration adds empty identity columns, which must not change the checksum of the old rows.
		hashed := columnsOf(in.table.Table, func(c schema.Column) bool { return slices.Contains(identityColumns, c.Name) })
		nodes, name := d.db.Storage(in.table)
		found, err := tally(ctx, nodes, name, schema.Table{Columns: in.table.Columns}, hashed, rowsOf(in.table.Table, group, false))
		if err != nil {
			return nil, err
		}
		for _, p := range group {
			p.ID, p.Rows = found[p.Measurement].checksum(), found[p.Measurement].rows
			pieces = append(pieces, p)
		}
	}
	for i := range pieces {
		pieces[i].Method = d.job.Provenance.Method
	}
	return pieces, nil
}

// groupByRange groups pieces that have the same range of trace ids, or none, in the order of the ranges.
func groupByRange(pieces []catalog.Piece) [][]catalog.Piece {
	groups := map[[2]uint64][]catalog.Piece{}
	for _, p := range pieces {
		groups[[2]uint64{p.First, p.End}] = append(groups[[2]uint64{p.First, p.End}], p)
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b []catalog.Piece) int {
		return cmp.Or(cmp.Compare(a[0].First, b[0].First), cmp.Compare(a[0].End, b[0].End))
	})
}

// rowsOf is the condition for the rows of pieces that have the same range. If they fill it, the range is enough.
func rowsOf(table schema.Table, group []catalog.Piece, fillRange bool) string {
	where := "true"
	if p := group[0]; p.End > 0 {
		where = fmt.Sprintf("%s >= %d AND %[1]s < %[3]d", schema.Traces().Sequence, p.First, p.End)
	}
	if _, identified := table.Column(schema.MeasurementID); fillRange || !identified {
		return where
	}
	ids := make([]string, len(group))
	for i, p := range group {
		ids[i] = p.Measurement
	}
	return and(where, inMeasurements(table, ids))
}

// portionsOf divides the lacking pieces of a table. Each measurement that has a partition of its own is a portion.
// The traces of all others are one, as their data parts mix them.
func portionsOf(table schema.Table, all, lacking []catalog.Piece) (portions []portion) {
	agents, others := map[string][]catalog.Piece{}, []catalog.Piece(nil)
	for _, p := range lacking {
		if p.WholeAgent {
			agents[p.Measurement] = append(agents[p.Measurement], p)
		} else {
			others = append(others, p)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(agents)) {
		p := portion{platform: sqltext.String(agents[id][0].Platform), measurement: sqltext.String(id)}
		var names []string
		for _, piece := range agents[id] {
			names, p.rows = append(names, piece.Agent), p.rows+piece.Rows
		}
		p.where = schema.MeasurementID + " = " + p.measurement + " AND " + sqltext.In(schema.AgentName, names)
		portions = append(portions, p)
	}
	inRange := map[[2]uint64]int{}
	for _, p := range all {
		inRange[[2]uint64{p.First, p.End}]++
	}
	var terms []string
	for _, group := range groupByRange(others) {
		p := group[0]
		// A range from 0 may be that of an altered measurement, which spans other pieces too.
		terms = append(terms, "("+rowsOf(table, group, p.First > 0 && len(group) == inRange[[2]uint64{p.First, p.End}] && !anyBelow(all, p))+")")
	}
	switch {
	case len(terms) == 1 && terms[0] == "(true)":
		portions = append(portions, portion{where: "true"})
	case len(terms) > 0:
		portions = append(portions, portion{where: "(" + strings.Join(terms, " OR ") + ")"})
	}
	return portions
}

// anyBelow reports whether a piece with another range reaches into p's.
func anyBelow(all []catalog.Piece, p catalog.Piece) bool {
	return slices.ContainsFunc(all, func(other catalog.Piece) bool {
		return other.First < p.First && (other.End > p.First || other.End == 0)
	})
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
		err = d.db.Head.Exec(ctx, "CREATE TABLE %s ENGINE = MergeTree ORDER BY %s SETTINGS %s AS SELECT %s FROM %s WHERE %s",
			in.sortedCopy, schema.Quote(d.job.Key), server.DurableSettings, sqltext.Names(columns), schema.Quote(in.table.Name), d.anyPortion())
		if err != nil {
			return err
		}
	}
	return nil
}
