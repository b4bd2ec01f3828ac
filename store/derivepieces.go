package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/schema"
)

// This file describes a derivation's input as pieces, and finds the rows of those that the destination lacks.

// wholePiece describes a derivation that is not incremental as a single piece. The piece's ID depends on the queries
// and on the input tables' UUIDs, and its version changes with the inputs' rows.
func (d *deriving) wholePiece(ctx context.Context) ([]catalog.Piece, error) {
	id, versions, rows := []string{d.text()}, []string(nil), uint64(0)
	var inputs []string
	for i, in := range d.inputs {
		// A rebuilt table has a new UUID, and so counts as another input. Listing the input's pieces lets an append
		// notice that it still has rows in common with the old table.
		contents, err := catalog.Saved(ctx, d.db, in.table.ID)
		if err != nil {
			return nil, err
		}
		for _, m := range contents.Measurements {
			for _, p := range m.Pieces {
				inputs = append(inputs, staging.Digest(id[0], fmt.Sprint(i), p.Measurement, p.ID)[:16])
			}
		}
		version := fmt.Sprint(in.version.Rows, in.version.Marks)
		if in.version.Marks == nil && d.finite.write.dest.Policy == Append { // a view, say: only a checksum of its rows shows a change
			content, err := tally(ctx, []server.Node{d.db.Head}, in.table.Name, schema.Table{}, in.table.Inserted(), "true")
			if version = content.total().checksum(); err != nil {
				return nil, err
			}
		}
		id, versions, rows = append(id, in.table.ID), append(versions, version), rows+in.version.Rows
	}
	slices.Sort(inputs) // they come from a map, and a run resumes only if its pieces are the same
	return []catalog.Piece{{ID: staging.Digest(id...), Version: staging.Digest(versions...), Rows: rows, Inputs: strings.Join(inputs, " ")}}, nil
}

// text returns a digest of what the derivation computes: its Identity, or else the text of its queries.
func (d *deriving) text() string {
	if d.job.Identity != "" {
		return staging.Digest(d.job.Identity, d.job.Where)
	}
	whole, interim := WholeSlice(d.job.Inputs...), ""
	if d.job.Interim != nil {
		interim = d.job.Interim.Query(whole)
	}
	return staging.Digest(d.job.Query(whole), interim, d.job.Set, d.job.Where)
}

// inputPieces lists the pieces of an incremental derivation's input. If mpat did not store a measurement's rows as
// pieces, or another program has changed them, those rows count as one piece whose ID is their checksum.
func (d *deriving) inputPieces(ctx context.Context) (pieces []catalog.Piece, err error) {
	table, err := d.db.RequireTable(ctx, d.job.Inputs[0])
	if err != nil {
		return nil, err
	}
	traceID := schema.Traces().Sequence
	contents, version, err := catalog.Current(ctx, d.db, table, traceID)
	if err != nil {
		return nil, err
	}
	in := input{table: table, version: version}
	d.inputs = []input{in}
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
			touched := func(p catalog.Piece) bool { return rest.End == 0 || p.First < rest.End }
			// Inputs makes an append refuse a piece that overlaps one derived earlier. Rows without a measurement_id
			// get none, because the table may since have been refilled with another day's rows. [finite.checkRepeats]
			// compares the derived rows instead.
			if id != "" {
				rest.Inputs = in.table.ID
				for _, p := range intact {
					if touched(p) {
						rest.Inputs += " " + p.Word()
					}
				}
			}
			altered, intact = append(altered, rest), slices.DeleteFunc(slices.Clone(intact), touched)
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

// rowsOf returns the SQL condition for the rows of a group of pieces that share a range of trace ids. fillRange says
// that the range holds no other rows, so that the measurements need not be listed.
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
	return sqltext.And(where, inMeasurements(table, ids))
}

// portionsOf divides the pieces that the destination lacks into portions. Pieces that are whole agents, as Iris's are,
// give one portion for each measurement, since such a measurement has its own partition. All other pieces form a single
// portion, because their traces share data parts.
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
		// A range that starts at 0 may belong to an altered measurement, and then also covers other pieces' rows.
		terms = append(terms, "("+rowsOf(table, group, p.First > 0 && len(group) == inRange[[2]uint64{p.First, p.End}] && !overlapsEarlierRange(all, p))+")")
	}
	switch {
	case len(terms) == 1 && terms[0] == "(true)":
		portions = append(portions, portion{where: "true"})
	case len(terms) > 0:
		portions = append(portions, portion{where: "(" + strings.Join(terms, " OR ") + ")"})
	}
	return portions
}

// overlapsEarlierRange reports whether some piece's range of trace ids starts before p's and overlaps it.
func overlapsEarlierRange(all []catalog.Piece, p catalog.Piece) bool {
	return slices.ContainsFunc(all, func(other catalog.Piece) bool {
		return other.First < p.First && (other.End > p.First || other.End == 0)
	})
}
