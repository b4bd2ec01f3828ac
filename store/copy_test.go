package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// native encodes the items in [from, to), numbered by their values, in blocks of the given size.
func native(from, to, blockRows int) []byte {
	var out proto.Buffer
	for rows := range slices.Chunk(items(from, to), blockRows) {
		var (
			numbers proto.ColUInt64
			addrs   proto.ColIPv6
			values  proto.ColUInt32
		)
		for _, row := range rows {
			numbers, addrs, values = append(numbers, uint64(row.value)), append(addrs, row.addr.As16()), append(values, row.value)
		}
		input := proto.Input{{Name: "number", Data: numbers}, {Name: "addr", Data: addrs}, {Name: "value", Data: values}}
		if err := (proto.Block{Columns: 3, Rows: len(rows)}).EncodeRawBlock(&out, 0, input); err != nil {
			panic(err)
		}
	}
	return out.Buf
}

func copyLayout() schema.Table {
	layout := itemLayout
	layout.Sequence = ""
	return layout
}

// transfer has chunks of 100 items, whose values start at from. It calls visit before each chunk is read.
func transfer(from, chunks int, visit func(chunk int) error) store.Transfer {
	return store.Transfer{Layout: copyLayout(), Workers: 1, Plan: func(context.Context) (store.Provenance, []store.Chunk, error) {
		plan := make([]store.Chunk, chunks)
		for i := range plan {
			first := from + 100*i
			plan[i] = store.Chunk{ID: fmt.Sprint(first), Rows: 100, Read: func(_ context.Context, load func(io.Reader) error) error {
				if err := visit(i); err != nil {
					return err
				}
				return load(bytes.NewReader(native(first, first+100, 30)))
			}}
		}
		return store.Provenance{Source: "test"}, plan, nil
	}}
}

func failAt(bad int) func(int) error {
	return func(chunk int) error {
		if chunk == bad {
			return errBoom
		}
		return nil
	}
}

func TestCopyResumesOnlyTheSameJob(t *testing.T) {
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		db, ctx, dest := s.connect(t), t.Context(), store.Destination{Table: "t", Policy: store.Append}
		require.NoError(t, write(ctx, db, "t", store.Fail, items(0, 100)))
		clean := len(tables(t, db))
		interrupt := func(from int) {
			_, err := db.Copy(ctx, dest, transfer(from, 5, failAt(3)))
			require.ErrorIs(t, err, errBoom)
			require.Greater(t, len(tables(t, db)), clean)
		}
		visits := func(from int) (visited []int) {
			stats, err := db.Copy(ctx, dest, transfer(from, 5, func(chunk int) error {
				visited = append(visited, chunk)
				return nil
			}))
			require.NoError(t, err)
			assert.EqualValues(t, 500, stats.Written)
			assert.Len(t, tables(t, db), clean)
			return visited
		}

		interrupt(100)
		requireValues(t, db, "t", 0, 100)
		_, err := db.Copy(ctx, dest, store.Transfer{Layout: copyLayout(), Plan: func(context.Context) (store.Provenance, []store.Chunk, error) {
			return store.Provenance{}, nil, errBoom
		}})
		require.ErrorIs(t, err, errBoom, "a source that is down costs no chunks")
		assert.Equal(t, []int{3, 4}, visits(100))
		requireValues(t, db, "t", 0, 600)

		interrupt(7000)
		assert.Equal(t, []int{0, 1, 2, 3, 4}, visits(600), "another source")
		requireValues(t, db, "t", 0, 1100)

		interrupt(1100)
		swept, err := db.Sweep(ctx)
		require.NoError(t, err)
		assert.Equal(t, 1, swept)
		assert.Len(t, tables(t, db), clean)
		assert.Len(t, visits(1100), 5)
		requireValues(t, db, "t", 0, 1600)
	})
}

func TestSweepFindsStagingThatOnlyAShardHas(t *testing.T) {
	testenv.Slow(t)
	s := newSetup(t, "cluster")
	db, shard := s.connect(t), storetest.Connect(t, s.servers[1].URL(), store.Options{})
	_, err := db.Copy(t.Context(), store.Destination{Table: "t"}, transfer(0, 2, failAt(1)))
	require.ErrorIs(t, err, errBoom)
	for _, table := range tables(t, db) {
		storetest.Exec(t, db, "DROP TABLE "+table)
	}
	swept, err := shard.Sweep(t.Context())
	require.NoError(t, err)
	assert.Zero(t, swept, "it is the head's to clear")
	require.NotEmpty(t, tables(t, shard))
	_, err = db.Sweep(t.Context())
	require.NoError(t, err)
	assert.Empty(t, tables(t, shard))
}

func TestCopyDoesNotResumeFromDamagedStaging(t *testing.T) {
	testenv.Slow(t)
	db, dest := storetest.Open(t), store.Destination{Table: "t"}
	_, err := db.Copy(t.Context(), dest, transfer(0, 4, failAt(3)))
	require.ErrorIs(t, err, errBoom)
	storetest.Exec(t, db, "DELETE FROM "+tables(t, db)[1]+" WHERE value = 5")
	_, err = db.Copy(t.Context(), dest, transfer(0, 4, failAt(-1)))
	require.NoError(t, err)
	requireValues(t, db, "t", 0, 400)
}

func oneChunk(layout schema.Table, rows int64, read func(load func(io.Reader) error) error) store.Transfer {
	return store.Transfer{Layout: layout, Plan: func(context.Context) (store.Provenance, []store.Chunk, error) {
		return store.Provenance{}, []store.Chunk{{Rows: rows, Read: func(_ context.Context, load func(io.Reader) error) error { return read(load) }}}, nil
	}}
}

func TestCopyKeepsNothingOfABadAttempt(t *testing.T) {
	testenv.Slow(t)
	const rows = 600_000
	db, whole := storetest.Open(t), native(0, rows, 65409)
	_, err := db.Copy(t.Context(), store.Destination{Table: "t"}, oneChunk(itemLayout, rows, func(load func(io.Reader) error) error {
		for _, bad := range [][]byte{nil, whole[:len(whole)-1], native(0, rows-1, 65409), slices.Concat(whole, []byte("Code: 241. DB::Exception")), slices.Concat(whole, whole)} {
			require.ErrorIs(t, load(bytes.NewReader(bad)), store.ErrIncomplete)
		}
		return load(bytes.NewReader(whole))
	}))
	require.NoError(t, err)
	requireValues(t, db, "t", 0, rows)

	_, err = db.Copy(t.Context(), store.Destination{Table: "u"}, oneChunk(itemLayout, rows, func(load func(io.Reader) error) error {
		_ = load(bytes.NewReader(nil))
		return nil
	}))
	require.ErrorIs(t, err, store.ErrIncomplete, "a reader that overlooks the error")
	assert.Equal(t, []string{"t"}, tables(t, db))
}

func TestCopyChecksFramesThatItPassesOn(t *testing.T) {
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		frames := func(data []byte) (framed []byte) {
			frame := compress.NewWriter(0, compress.LZ4)
			for piece := range slices.Chunk(data, 1000) {
				require.NoError(t, frame.Compress(piece))
				framed = append(framed, frame.Data...)
			}
			return framed
		}
		db, whole, message := s.connect(t), native(0, 200, 70), []byte("Code: 241. DB::Exception: out of memory")
		damaged := frames(whole)
		damaged[40]++
		_, err := db.Copy(t.Context(), store.Destination{Table: "t"}, oneChunk(itemLayout, 200, func(load func(io.Reader) error) error {
			for i, bad := range [][]byte{
				nil, damaged, frames(whole)[:500], frames(whole[:3000]), frames(native(0, 199, 70)), frames(native(0, 201, 70)),
				frames(bytes.ReplaceAll(whole, []byte("value"), []byte("other"))), frames(slices.Concat(whole[:len(whole)-len(message)], message)),
				frames([]byte("\x01\xc8\x01\x05value\x05UInt8" + strings.Repeat("x", 200))), slices.Concat(frames(whole), message),
			} {
				require.ErrorIs(t, load(store.Framed(bytes.NewReader(bad))), store.ErrIncomplete, i)
			}
			return load(store.Framed(bytes.NewReader(frames(whole))))
		}))
		require.NoError(t, err)
		requireValues(t, db, "t", 0, 200)
	})
}

func TestCopyJoinsBlocksWithLabels(t *testing.T) {
	server := storetest.Start(t)
	db := storetest.Connect(t, server.URL(), store.Options{})
	const identity = "agent_name, platform, measurement_id, agent_address"
	storetest.Exec(t, db, schema.Results().DDL("source"), "INSERT INTO source SELECT * FROM generateRandom() LIMIT 1000")
	_, err := db.Copy(t.Context(), store.Destination{Table: "copy"}, oneChunk(schema.Results(), 1000, func(load func(io.Reader) error) error {
		response, err := http.Post(server.URL(), "text/plain", strings.NewReader("SELECT * EXCEPT ("+identity+") FROM mpat.source SETTINGS max_block_size = 77 FORMAT Native"))
		require.NoError(t, err)
		return errors.Join(load(response.Body), response.Body.Close())
	}))
	require.NoError(t, err)
	assert.Equal(t, storetest.Rows(t, db, "SELECT * EXCEPT ("+identity+") FROM source ORDER BY ALL"),
		storetest.Rows(t, db, "SELECT * EXCEPT ("+identity+") FROM copy ORDER BY ALL"))
}

// Each statement of a write in turn loses its answer, or never arrives.
func TestACutAtAnyStatementChangesNothing(t *testing.T) {
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		db := s.connect(t)
		for i, word := range []string{"MOVE PARTITION", "EXCHANGE", "ATTACH PARTITION", "_journal SELECT", "_mpat_history SELECT", "_mpat_contents SELECT", "sleep("} {
			for _, loseAnswer := range []bool{false, true} {
				for _, policy := range []store.Policy{store.Append, store.Replace} {
					table := fmt.Sprint("t", i, loseAnswer, policy)
					require.NoError(t, write(t.Context(), db, table, store.Fail, items(0, 100)))
					var seen atomic.Int64
					var cutAnswers atomic.Bool
					s.servers[0].Intercept(func(toServer bool, data []byte) bool {
						if !toServer {
							return bytes.Contains(data, []byte("sleep(")) || !cutAnswers.CompareAndSwap(true, false)
						}
						if !bytes.Contains(data, []byte(word)) || seen.Add(1)%2 == 0 || seen.Load() > 6 {
							return true
						}
						cutAnswers.Store(loseAnswer)
						return loseAnswer
					})
					_, err := db.Copy(t.Context(), store.Destination{Table: table, Policy: policy}, transfer(100, 1, failAt(-1)))
					s.servers[0].Intercept(nil)
					require.NoError(t, err, table)
					requireValues(t, db, table, map[store.Policy]int{store.Replace: 100}[policy], 200)
				}
			}
		}
	})
}

func TestARerunFindsOutWhatALostCommitDid(t *testing.T) {
	testenv.Slow(t)
	for _, arrives := range []bool{false, true} {
		s := newSetup(t, "http").patient(time.Second)
		db, dest := s.connect(t), store.Destination{Table: "t", Policy: store.Append}
		require.NoError(t, write(t.Context(), db, "t", store.Fail, items(0, 100)))
		var down atomic.Bool
		s.servers[0].Intercept(func(_ bool, data []byte) bool {
			if bytes.Contains(data, []byte("TO TABLE `t`")) && !down.Swap(true) {
				return arrives
			}
			return !down.Load()
		})
		_, err := db.Copy(t.Context(), dest, transfer(100, 2, failAt(-1)))
		require.ErrorContains(t, err, "all of the new rows or none")
		s.servers[0].Intercept(nil)
		storetest.Exec(t, db, "INSERT INTO t SELECT number, '::1', number FROM numbers(300, 200)") // as many as were staged

		_, err = db.Copy(t.Context(), dest, transfer(100, 2, failAt(-1)))
		require.NoError(t, err)
		requireValues(t, db, "t", 0, 500)
		history, err := db.History(t.Context(), "t")
		require.NoError(t, err)
		assert.Len(t, history, 2)
		assert.Equal(t, []string{"t"}, tables(t, db))
	}
}

func TestEachChunkAddsOneDataPart(t *testing.T) {
	testenv.Slow(t)
	server := storetest.StartStock(t, 1)[0]
	db := storetest.Connect(t, server.AdminURL(), store.Options{})
	storetest.Exec(t, db, copyLayout().DDL("t")+" SETTINGS max_bytes_to_merge_at_max_space_in_pool = 0")
	_, err := db.Copy(t.Context(), store.Destination{Table: "t"}, transfer(0, 6, failAt(-1)))
	require.NoError(t, err)
	assert.Equal(t, []string{"6"}, storetest.Rows(t, db, "SELECT max(max_block_number) FROM system.parts WHERE table = 't'"))
}
