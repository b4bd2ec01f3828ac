package store_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// bundledRows is the size from which chunks share an attempt.
const bundledRows = 100_000

// bundledTransfer has four chunks that are large enough to be bundled, and then small ones. It calls read to pass each
// chunk's data to the store, so that a test can inject faults.
func bundledTransfer(chunks int, read func(chunk int, data []byte, load func(io.Reader) error) error) (_ store.Transfer, rows int) {
	plan := make([]store.Chunk, chunks)
	for i := range plan {
		size := bundledRows
		if i >= 4 {
			size = 10
		}
		data := native(rows, rows+size, 60_000)
		plan[i] = store.Chunk{ID: fmt.Sprint(i), Rows: int64(size), Read: func(_ context.Context, load func(io.Reader) error) error {
			return read(i, data, load)
		}}
		rows += size
	}
	return store.Transfer{Layout: copyLayout(), Workers: 1, Plan: func(context.Context) (store.Provenance, []store.Chunk, error) {
		return store.Provenance{Source: "test"}, plan, nil
	}}, rows
}

func TestAFaultyChunkLosesNoRowOfItsBundle(t *testing.T) {
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		db, faults := s.connect(t), map[int]bool{}
		transfer, rows := bundledTransfer(4, func(chunk int, data []byte, load func(io.Reader) error) error {
			if !faults[chunk] {
				switch faults[chunk] = true; chunk {
				case 1: // the data is truncated
					require.ErrorIs(t, load(bytes.NewReader(data[:len(data)-1])), store.ErrIncomplete)
				case 3: // the data is complete, but the source sends it a second time
					require.NoError(t, load(bytes.NewReader(data)))
				}
			}
			return load(bytes.NewReader(data))
		})
		stats, err := db.Copy(t.Context(), store.Destination{Table: "t"}, transfer)
		require.NoError(t, err)
		assert.EqualValues(t, rows, stats.Read)
		assert.EqualValues(t, rows, stats.Written)
		requireValues(t, db, "t", 0, rows)
	})
}

func TestEveryChunkOfABundleIsResumed(t *testing.T) {
	testenv.Slow(t)
	db, dest := storetest.Open(t), store.Destination{Table: "t"}
	var visited []int
	transfer, rows := bundledTransfer(6, func(chunk int, data []byte, load func(io.Reader) error) error {
		if visited = append(visited, chunk); len(visited) == 6 {
			return errBoom
		}
		return load(bytes.NewReader(data))
	})
	_, err := db.Copy(t.Context(), dest, transfer)
	require.ErrorIs(t, err, errBoom)
	stats, err := db.Copy(t.Context(), dest, transfer)
	require.NoError(t, err)
	assert.Equal(t, []int{0, 1, 2, 3, 4, 5, 5}, visited)
	assert.EqualValues(t, 5, stats.Counts[store.ResumedChunks])
	requireValues(t, db, "t", 0, rows)
}

func TestBundledChunksKeepTheirOwnIdentity(t *testing.T) {
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		db := s.connect(t)
		transfer, _ := bundledTransfer(3, func(_ int, data []byte, load func(io.Reader) error) error { return load(bytes.NewReader(data)) })
		_, chunks, err := transfer.Plan(t.Context())
		require.NoError(t, err)
		var pieces []store.Piece
		for i := range chunks {
			chunks[i].Piece = store.Piece{ID: fmt.Sprint(i), Platform: "iris", MeasurementID: fmt.Sprint("m", i/2), AgentName: fmt.Sprint("a", i)}
			pieces = append(pieces, chunks[i].Piece)
		}
		transfer.Layout, transfer.Plan = withIdentity(transfer.Layout), nil
		transfer.Pieces = func(context.Context) ([]store.Piece, error) { return pieces, nil }
		transfer.PlanPieces = func(context.Context, []store.Piece) (store.Provenance, []store.Chunk, error) {
			return store.Provenance{}, chunks, nil
		}
		_, err = db.Copy(t.Context(), store.Destination{Table: "t"}, transfer)
		require.NoError(t, err)
		assert.Equal(t, []string{"m0 a0 0 99999", "m0 a1 100000 199999", "m1 a2 200000 299999"},
			storetest.Rows(t, db, "SELECT toString(measurement_id) AS m, toString(agent_name) AS a, min(value), max(value) FROM t GROUP BY m, a ORDER BY a"))
	})
}

func TestADerivationCountsALostBundleOnce(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	storetest.Exec(t, db, itemLayout.DDL("input"), "INSERT INTO input SELECT number, toIPv6(toUInt128(number)), number FROM numbers(300000)")
	const tooManyParts = 252 // a temporary error
	failed := false
	stats, err := db.Derive(t.Context(), store.Destination{Table: "out"}, store.Derivation{
		Layout: itemLayout, Inputs: []string{"input"}, Key: "addr", ChunkRows: bundledRows, Workers: 1,
		Interim: &store.Interim{
			Query: func(s store.Slice) string {
				if isLast := s.Where != "true" && !strings.Contains(s.Where, "<"); isLast && !failed {
					failed = true
					s.Where += fmt.Sprintf(" AND NOT throwIf(value >= 0, 'boom', toInt32(%d)) SETTINGS allow_custom_error_code_in_throwif = 1", tooManyParts)
				}
				return fmt.Sprintf("SELECT addr, value FROM %s WHERE %s", s.Inputs[0], s.Where)
			},
			Counts: map[string]string{"odd": "countIf(value % 2)"},
		},
		Query: func(s store.Slice) string {
			return fmt.Sprintf("SELECT %s, addr, value FROM %s", s.Sequence, s.Interim)
		},
	})
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"odd": 150_000, mpat.DatabaseRetries: 1}, stats.Counts)
	assert.EqualValues(t, 300_000, stats.Written)
	requireValues(t, db, "out", 0, 300_000)
}

func withIdentity(layout schema.Table) schema.Table {
	layout.Columns = slices.Clone(layout.Columns)
	for _, column := range schema.Results().Columns {
		if column.Addable {
			layout.Columns = append(layout.Columns, column)
		}
	}
	return layout
}
