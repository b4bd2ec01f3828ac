package catalog

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// ErrAmbiguous means that an append cannot tell which of its rows are new.
var ErrAmbiguous = errors.New("mpat cannot tell what is new")

// A Piece is rows that are stored, skipped or replaced as one: an Iris agent's table,
// the traces of one measurement in one load, or what was derived from either.
type Piece struct {
	ID      string // what it is; the same in every table that it reaches
	Version string `json:",omitempty"` // changes with its rows
	Method  string `json:",omitempty"` // options that shaped its rows
	Rows    uint64 `json:",omitempty"` // at its source

	Platform    string `json:",omitempty"`
	Measurement string `json:",omitempty"`
	// WholeAgent says that the piece is all of Agent's rows in the measurement. Only such
	// a piece can be found again by its columns, and so be replaced.
	WholeAgent bool   `json:",omitempty"`
	Agent      string `json:",omitempty"`
	// In a table of traces, a piece is its measurement's rows with sequence numbers from First up to End.
	First uint64 `json:",omitempty"`
	End   uint64 `json:",omitempty"`
}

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
	Skipped  []Piece // that the table holds
	Lacking  []Piece // to be written
	Replaced []Piece // the table's other versions of some of those
	// Suspects are the measurements that have rows of unknown origin, which the lacking
	// pieces may repeat. Only a comparison of the rows can tell.
	Suspects []string
}

// Plan is the one place that decides whether a table already holds a piece.
func (c *Contents) Plan(offered []Piece) (Plan, error) {
	var plan Plan
	isOffered, suspects := map[[2]string]bool{}, map[string]bool{}
	for _, p := range offered {
		isOffered[[2]string{p.Measurement, p.ID}] = true
	}
	for _, p := range offered {
		m := c.Measurements[p.Measurement]
		if m == nil {
			m = &Measurement{}
		}
		// Pieces that come from one source together never share rows. Any other piece may.
		mixed := m.Rows > m.PieceRows || slices.ContainsFunc(m.Pieces, func(other Piece) bool {
			return !isOffered[[2]string{other.Measurement, other.ID}] && p.mayShareRows(other)
		})
		switch held, ok := m.Find(p.ID); {
		case !ok:
			plan.Lacking = append(plan.Lacking, p)
			suspects[p.Measurement] = suspects[p.Measurement] || mixed
		case held.Method != p.Method:
			return plan, Ambiguous(p.Measurement, fmt.Sprintf("the table holds these rows as %q, not as %q", held.Method, p.Method))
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

// Ambiguous is an [ErrAmbiguous] that gives the cause and the ways on. The measurement may be empty.
func Ambiguous(measurement, cause string) error {
	const rebuild = "rebuild the table with the policy replace, or write another table"
	if measurement == "" {
		return fmt.Errorf("%w: %s. Nothing was written; %s", ErrAmbiguous, cause, rebuild)
	}
	return fmt.Errorf("%w in measurement %s: %s. Nothing was written; drop that measurement from the table "+
		"(tables NAME --drop --measurement %[2]s) and run again, or %[4]s", ErrAmbiguous, measurement, cause, rebuild)
}
