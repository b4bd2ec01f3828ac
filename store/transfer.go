package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/native"
	"github.com/mpat-go/mpat/schema"
)

// ErrIncomplete means that a chunk's data was cut, damaged, or not the number of
// rows that was promised. None of it is kept, and asking again may help.
var ErrIncomplete = native.ErrIncomplete

var errNothingLoaded = fmt.Errorf("%w: nothing was loaded", ErrIncomplete)

// A Transfer is rows to be copied from another ClickHouse as column blocks. It has
// either Plan, or Pieces and PlanPieces. Those are called once the destination is
// known to take the rows.
type Transfer struct {
	// Layout's inserted columns are those of the data, in order, but for the addable
	// ones. They must be of fixed width, or MPLS labels.
	Layout schema.Table
	// Workers is the number of chunks under way at once, default 4.
	Workers int
	// Plan splits a source whose rows are all to be copied. A transfer resumes
	// only if it gives the same plan again.
	Plan func(ctx context.Context) (Provenance, []Chunk, error)

	// Pieces lists what a source has, so that an append can skip what it holds.
	Pieces func(ctx context.Context) ([]Piece, error)
	// PlanPieces splits those of the pieces that are to be copied.
	PlanPieces func(ctx context.Context, lacking []Piece) (Provenance, []Chunk, error)
}

// A Piece is all the rows of one agent in one measurement. An append skips it if the
// table holds this version of it, and replaces the rows of any other version.
type Piece struct {
	Platform, MeasurementID, AgentName string // stored with each of its rows

	ID      string // what it is at its source, such as a table's name
	Version string // changes whenever its rows do
	Rows    int64  // for the statistics
	// Filter names the rows that were asked for, if not all, and Partial says that it leaves some
	// out. A piece is not appended to a table that has other rows of it by another filter.
	Filter  string
	Partial bool
}

func (p Piece) entry() catalog.Piece {
	return catalog.Piece{
		ID: p.ID, Version: p.Version, Filter: p.Filter, Partial: p.Partial, Rows: uint64(p.Rows),
		Platform: p.Platform, Measurement: p.MeasurementID, Agent: p.AgentName, WholeAgent: true,
	}
}

// A Chunk is the rows of a [Transfer] that are read at once.
type Chunk struct {
	ID   string // says which rows, such as the query that selects them
	Rows int64  // exactly how many
	// Read passes the rows to load, in the Native format, plain or [Framed]. After
	// [ErrIncomplete] it may call load again with all of them. Any other error of
	// load it must return; the store then calls Read again if that can help.
	Read func(ctx context.Context, load func(native io.Reader) error) error

	Piece     Piece      // that the rows belong to, if the transfer has pieces
	AgentAddr netip.Addr // the public address of the piece's agent, if it is known
}

// Framed marks a [Chunk]'s data as being in ClickHouse's own compressed frames, as
// its HTTP interface sends them with compress=1. [Store.Copy] then passes them on as
// they are, if the DSN is HTTP without compression. Reading the result gives the
// content. The frames are held in memory, and may have 256 MiB.
func Framed(frames io.Reader) io.Reader { return native.NewFrames(frames) }

// identity gives the values, as text, of the layout's columns that say where the chunk's rows came from.
func (t Transfer) identity(c Chunk) map[string]string {
	if t.Pieces == nil {
		return nil
	}
	return map[string]string{
		schema.Platform: c.Piece.Platform, schema.MeasurementID: c.Piece.MeasurementID, schema.AgentName: c.Piece.AgentName,
		schema.AgentAddress: netip.AddrFrom16(c.AgentAddr.As16()).String(),
	}
}

// dataColumns are those that the chunks' data has.
func (t Transfer) dataColumns() []string {
	return columnsOf(t.Layout, func(c schema.Column) bool { return c.Addable })
}

func (t Transfer) validate() error {
	switch {
	case t.Workers < 0:
		return fmt.Errorf("%d workers are too few", t.Workers)
	case (t.Plan == nil) == (t.Pieces == nil) || (t.Pieces == nil) != (t.PlanPieces == nil):
		return errors.New("a transfer needs either Plan, or Pieces and PlanPieces")
	}
	for name := range t.identity(Chunk{}) {
		if column, _ := t.Layout.Column(name); !column.Addable {
			return fmt.Errorf("a transfer of pieces needs the addable column %s, which the layout %s lacks", name, t.Layout.Name)
		}
	}
	_, err := native.NewBlock(t.Layout, t.dataColumns())
	return err
}

// plan splits the source. If that has pieces, it splits those that choose returns.
func (t Transfer) plan(ctx context.Context, choose func([]Piece) ([]Piece, error)) (Provenance, []Chunk, error) {
	if t.Pieces == nil {
		return t.Plan(ctx)
	}
	pieces, err := t.Pieces(ctx)
	if err == nil {
		pieces, err = choose(pieces)
	}
	if err != nil {
		return Provenance{}, nil, err
	}
	return t.PlanPieces(ctx, pieces)
}
