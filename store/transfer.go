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

// ErrIncomplete means that a chunk's data was truncated or damaged, or did not have the expected number of rows. None
// of the data is kept, and requesting it again may help.
var ErrIncomplete = native.ErrIncomplete

var errNothingLoaded = fmt.Errorf("%w: nothing was loaded", ErrIncomplete)

// A Transfer describes rows to be copied from another ClickHouse as column blocks. Set either Plan, or both Pieces and
// PlanPieces. [Store.Copy] calls them only after it has checked that the destination accepts the rows.
type Transfer struct {
	// Layout describes the data, which must have the layout's inserted columns in order, except for the addable ones.
	// Each column must be of a fixed-width type, or hold MPLS labels.
	Layout schema.Table
	// Workers is the number of chunks that are copied at once, default 4.
	Workers int
	// Plan divides the whole source into chunks. An interrupted transfer resumes only if Plan returns the same result again.
	Plan func(ctx context.Context) (Provenance, []Chunk, error)

	// Pieces lists the source's pieces, so that an append can skip those that the destination holds.
	Pieces func(ctx context.Context) ([]Piece, error)
	// PlanPieces divides the pieces that the destination lacks into chunks.
	PlanPieces func(ctx context.Context, lacking []Piece) (Provenance, []Chunk, error)
}

// A Piece is all the rows of one agent in one measurement. An append skips it if the
// table holds this version of it, and replaces the rows of any other version.
type Piece struct {
	Platform, MeasurementID, AgentName string // stored with each of its rows

	ID      string // identifies the piece at its source, as a table's name does
	Version string // changes whenever its rows do
	Rows    int64  // for the statistics
	// Filter describes which of the piece's rows were requested, and is empty if all were. Partial says that the filter
	// really leaves some rows out. An append is refused if the table holds different rows of the same piece, stored
	// under another filter.
	Filter  string
	Partial bool
}

func (p Piece) entry() catalog.Piece {
	return catalog.Piece{
		ID: p.ID, Version: p.Version, Filter: p.Filter, Partial: p.Partial, Rows: uint64(p.Rows),
		Platform: p.Platform, Measurement: p.MeasurementID, Agent: p.AgentName, WholeAgent: true,
	}
}

// A Chunk is the rows of a [Transfer] that one request reads.
type Chunk struct {
	ID   string // identifies the rows, as the query that selects them does
	Rows int64  // the exact number of rows
	// Read passes the rows to load in ClickHouse's Native format, either plain or [Framed]. If load returns
	// [ErrIncomplete], Read may call it again with all of the rows. Read must return any other error from load; the
	// store then calls Read again if a retry can help.
	Read func(ctx context.Context, load func(native io.Reader) error) error

	Piece     Piece      // that the rows belong to, if the transfer has pieces
	AgentAddr netip.Addr // the public address of the piece's agent, if it is known
}

// Framed marks a [Chunk]'s data as being in ClickHouse's own compressed frames, which its HTTP interface sends under
// compress=1. If the store's DSN is HTTP without compression, [Store.Copy] passes the frames on without decompressing them.
// Reading from the returned reader gives the decompressed data. The frames are held in memory, and are limited to 256 MiB.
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

// dataColumns returns the names of the columns in the chunks' data.
func (t Transfer) dataColumns() []string {
	return columnsOf(t.Layout, func(c schema.Column) bool { return c.Addable })
}

func (t Transfer) validate() error {
	switch {
	case t.Workers < 0:
		return fmt.Errorf("the number of workers, %d, is negative", t.Workers)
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

// plan divides the source into chunks. If the source has pieces, only those that choose returns are planned.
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
