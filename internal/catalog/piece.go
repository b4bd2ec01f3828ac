package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// ErrAmbiguous means that an append cannot tell which of its rows are new.
var ErrAmbiguous = errors.New("mpat cannot tell what is new")

// A Piece is a set of rows that is stored, skipped or replaced as a unit: an Iris agent's table,
// the traces of one measurement in one load, or the rows derived from either.
type Piece struct {
	ID      string // names the piece; it is the same in every table that holds it
	Version string `json:",omitempty"` // changes with its rows
	Method  string `json:",omitempty"` // options that shaped its rows
	Rows    uint64 `json:",omitempty"` // how many rows it has at its source
	// Filter describes which rows were asked for, and is empty for all. Partial says that the
	// filter did leave some rows out.
	Filter  string `json:",omitempty"`
	Partial bool   `json:",omitempty"`
	// Inputs names what a derived piece was computed from, as words separated by spaces. Two pieces
	// that share an input are never stored together, since they would have rows in common.
	Inputs string `json:",omitempty"`

	Platform    string `json:",omitempty"`
	Measurement string `json:",omitempty"`
	// WholeAgent says that the piece is all of Agent's rows in the measurement. Only then
	// can a WHERE clause select the piece's rows, which replacing it requires.
	WholeAgent bool   `json:",omitempty"`
	Agent      string `json:",omitempty"`
	// In a table of traces, a piece is its measurement's rows with sequence numbers from First up to End.
	First uint64 `json:",omitempty"`
	End   uint64 `json:",omitempty"`
}

// Word returns the piece's ID without spaces, as it appears in the Inputs of a derived piece.
func (p Piece) Word() string { return strings.ReplaceAll(p.ID, " ", "_") }

// AgentRows is the SQL condition for the rows of a piece that is a whole agent's.
func (p Piece) AgentRows() string {
	return fmt.Sprintf("(%s = %s AND %s = %s)", schema.MeasurementID, sqltext.String(p.Measurement), schema.AgentName, sqltext.String(p.Agent))
}

// mayShareRows is false only if the pieces are known to be of different agents.
func (p Piece) mayShareRows(other Piece) bool {
	return !p.WholeAgent || !other.WholeAgent || p.Agent == other.Agent
}

// Find returns the piece with that id, if the measurement has one.
func (m *Measurement) Find(id string) (Piece, bool) {
	if i := slices.IndexFunc(m.Pieces, func(p Piece) bool { return p.ID == id }); i >= 0 {
		return m.Pieces[i], true
	}
	return Piece{}, false
}

// Put adds a piece, in place of any with its id.
func (m *Measurement) Put(piece Piece) {
	m.Pieces = append(slices.DeleteFunc(m.Pieces, func(p Piece) bool { return p.ID == piece.ID }), piece)
}

// A Plan says what an append does with the pieces that it is offered.
type Plan struct {
	Skipped  []Piece // already in the table
	Lacking  []Piece // to be written
	Replaced []Piece // outdated versions of Lacking pieces, to be deleted from the table
	// Suspects are the measurements that have rows of unknown origin, which the lacking
	// pieces may repeat. Only a comparison of the rows can tell.
	Suspects []string
}

// Plan is the one place that decides whether a table already holds a piece.
func (c *Contents) Plan(offered []Piece) (Plan, error) {
	var plan Plan
	type key struct{ measurement, id string }
	isOffered, stored, suspects := map[key]bool{}, map[key]Piece{}, map[string]bool{}
	for _, p := range offered {
		isOffered[key{p.Measurement, p.ID}] = true
	}
	// The offered pieces never share rows with each other, but they may with the table's other pieces.
	others, derivedFrom := map[string][]Piece{}, map[key]bool{}
	for id, m := range c.Measurements {
		for _, p := range m.Pieces {
			if stored[key{id, p.ID}] = p; isOffered[key{id, p.ID}] {
				continue
			}
			others[id] = append(others[id], p)
			for _, input := range append(strings.Fields(p.Inputs), p.Word()) {
				derivedFrom[key{id, input}] = true
			}
		}
	}
	for _, p := range offered {
		m := cmp.Or(c.Measurements[p.Measurement], &Measurement{})
		mixed := m.Rows > m.PieceRows || slices.ContainsFunc(others[p.Measurement], p.mayShareRows)
		switch held, ok := stored[key{p.Measurement, p.ID}]; {
		case !ok && slices.ContainsFunc(strings.Fields(p.Inputs), func(input string) bool { return derivedFrom[key{p.Measurement, input}] }):
			return plan, Ambiguous(p.Measurement, "the table has rows that were derived from this input before it was changed or rebuilt")
		case !ok:
			plan.Lacking = append(plan.Lacking, p)
			suspects[p.Measurement] = suspects[p.Measurement] || mixed
		case held.Method != p.Method:
			return plan, Ambiguous(p.Measurement, fmt.Sprintf("the table holds these rows as %q, not as %q", held.Method, p.Method))
		case held.Filter != p.Filter && (held.Partial || p.Partial):
			return plan, Ambiguous(p.Measurement, fmt.Sprintf("the table has its rows from %s, not from %s", cmp.Or(held.Filter, "all sources"), cmp.Or(p.Filter, "all sources")))
		case m.Rows < m.PieceRows:
			return plan, Ambiguous(p.Measurement, "another program has deleted some of the rows that mpat stored in the table")
		case held.Version == p.Version:
			plan.Skipped = append(plan.Skipped, p)
		case !p.WholeAgent || mixed:
			return plan, Ambiguous(p.Measurement, "the input has changed since the table got its rows, and those cannot be singled out")
		default:
			plan.Lacking, plan.Replaced = append(plan.Lacking, p), append(plan.Replaced, held)
		}
	}
	// A row without a measurement may be of any measurement.
	anonymous := slices.ContainsFunc(plan.Lacking, func(p Piece) bool { return p.Measurement == "" })
	identified := slices.ContainsFunc(plan.Lacking, func(p Piece) bool { return p.Measurement != "" })
	for _, id := range slices.Sorted(maps.Keys(c.Measurements)) {
		if suspects[id] || id == "" && identified || id != "" && anonymous {
			plan.Suspects = append(plan.Suspects, id)
		}
	}
	return plan, nil
}

// Ambiguous is an [ErrAmbiguous] that gives the cause and says what to do. The measurement may be empty.
func Ambiguous(measurement, cause string) error {
	const rebuild = "rebuild the table with the policy replace, or write another table"
	if measurement == "" {
		return fmt.Errorf("%w: %s. Nothing was written; %s", ErrAmbiguous, cause, rebuild)
	}
	return fmt.Errorf("%w in measurement %s: %s. Nothing was written; drop that measurement from the table "+
		"(tables NAME --drop --measurement %[2]s) and run again, or %[4]s", ErrAmbiguous, measurement, cause, rebuild)
}
