package store_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func openStream(t *testing.T, db *store.Store, policy store.Policy) mpat.Writer[item] {
	t.Helper()
	writer, err := itemCodec.Stream(db, store.Destination{Table: "t", Policy: policy}).Open(t.Context())
	require.NoError(t, err)
	return writer
}

func TestAStreamIsVisibleAsItGrowsAndOutlivesARestart(t *testing.T) {
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		db, ctx := s.connect(t), t.Context()
		require.NoError(t, openStream(t, db, store.Fail).Commit(ctx))
		assert.Equal(t, []string{"0"}, storetest.Rows(t, db, "SELECT count() FROM t"))
		require.NoError(t, write(ctx, db, "t", store.Fail, items(0, 10)))
		require.NoError(t, openStream(t, db, store.Replace).Commit(ctx))

		stream := openStream(t, db, store.Replace)
		requireValues(t, db, "t", 0, 10)
		require.NoError(t, stream.Write(ctx, items(10, 20)))
		requireValues(t, db, "t", 10, 20)

		last := s.servers[len(s.servers)-1]
		last.Kill()
		time.AfterFunc(300*time.Millisecond, last.Restart)
		require.NoError(t, stream.Write(ctx, items(20, 30)))
		require.NoError(t, stream.Abort(ctx))
		requireValues(t, db, "t", 10, 30)

		stream = openStream(t, db, store.Append)
		gaps := items(30, 34)
		gaps[0].number, gaps[1].number, gaps[2].number, gaps[3].number = 2, 5, 0, 2
		require.NoError(t, stream.Write(ctx, gaps[:1]))
		require.NoError(t, stream.Write(ctx, gaps[1:]))
		require.NoError(t, stream.Commit(ctx))
		assert.Equal(t, []string{"19", "22", "25", "26", "28"}, storetest.Rows(t, db, "SELECT number FROM t WHERE value >= 29 ORDER BY value"))

		history, err := db.History(ctx, "t")
		require.NoError(t, err)
		require.Len(t, history, 2)
		assert.Equal(t, []uint64{20, 4}, []uint64{history[0].Rows, history[1].Rows})
	})
}

func TestAWriterThatWasCutOffYieldsToItsSuccessor(t *testing.T) {
	s, ctx := newSetup(t, "native"), t.Context()
	stream := openStream(t, s.connect(t), store.Append)
	require.NoError(t, stream.Write(ctx, items(0, 10)))

	// Cut the first writer's lock query, which uses the native protocol, and let the second's through, which uses HTTP.
	s.servers[0].Intercept(func(_ bool, data []byte) bool {
		return !bytes.Contains(data, []byte("sleep(")) || bytes.Contains(data, []byte("\r\n"))
	})
	db := storetest.Connect(t, s.servers[0].URL(), store.Options{})
	require.NoError(t, write(ctx, db, "t", store.Append, items(10, 20)))

	require.ErrorIs(t, stream.Write(ctx, items(50, 60)), store.ErrBusy)
	require.NoError(t, stream.Abort(ctx))
	requireValues(t, db, "t", 0, 20)
}
