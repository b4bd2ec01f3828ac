package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var policies = []store.Policy{store.Fail, store.Append, store.Truncate, store.Replace}

func TestPolicies(t *testing.T) {
	everywhere(t, func(t *testing.T, s setup) {
		if s.dsn == s.servers[0].AdminURL() { // the other setups' user has grants for only one database
			s.options.Database = "odd `db`.x"
		}
		db, ctx := s.connect(t), t.Context()
		for _, policy := range policies {
			table := "a.b `" + policy.String() + "`\\'; DROP ? {x:y} %s"
			require.NoError(t, write(ctx, db, table, policy, items(0, 100)), "a missing table is created")
			err := write(ctx, db, table, policy, items(100, 150))
			history, historyErr := db.History(ctx, table)
			require.NoError(t, historyErr)
			var rows []uint64
			for _, record := range history {
				assert.Equal(t, policy, record.Policy)
				assert.WithinDuration(t, time.Now(), record.Time, time.Minute)
				assert.NotEmpty(t, record.Version)
				rows = append(rows, record.Rows)
			}
			switch policy {
			case store.Fail:
				require.ErrorIs(t, err, store.ErrNotEmpty)
				requireValues(t, db, table, 0, 100)
				assert.Equal(t, []uint64{100}, rows)
			case store.Append:
				require.NoError(t, err)
				requireValues(t, db, table, 0, 150)
				assert.Equal(t, []uint64{100, 50}, rows)
			default:
				require.NoError(t, err)
				requireValues(t, db, table, 100, 150)
				assert.Equal(t, []uint64{50}, rows)
			}
			require.NoError(t, db.Drop(ctx, table))
		}
		for _, server := range s.servers {
			assert.Empty(t, tables(t, storetest.Connect(t, server.URL(), store.Options{Database: s.options.Database})))
			assert.Empty(t, storetest.Rows(t, storetest.Connect(t, server.AdminURL(), store.Options{}), "SELECT table FROM system.dropped_tables"))
		}
	})
}

func TestOnlyReplaceChangesATablesOwnLayout(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	for _, policy := range policies {
		table := policy.String()
		storetest.Exec(t, db, "CREATE TABLE "+table+` (note String DEFAULT 'mine', value UInt64, addr IPv6, number UInt64, INDEX i value TYPE minmax)
			ENGINE = MergeTree PARTITION BY value % 3 ORDER BY value SETTINGS index_granularity = 77 COMMENT 'my table'`)
		ddl := func() []string {
			return storetest.Rows(t, db, "SELECT create_table_query FROM system.tables WHERE database = currentDatabase() AND name = '"+table+"'")
		}
		before := ddl()
		require.NoError(t, write(t.Context(), db, table, policy, items(0, 10)))
		requireValues(t, db, table, 0, 10)
		if policy != store.Replace {
			assert.Equal(t, before, ddl())
			assert.Equal(t, []string{"mine"}, storetest.Rows(t, db, "SELECT DISTINCT note FROM "+table))
			continue
		}
		described, err := db.Describe(t.Context(), table)
		require.NoError(t, err)
		assert.NoError(t, schema.CheckEquivalent(itemLayout, described))
	}
}

func TestAnAbortLeavesTheDestinationAsItWas(t *testing.T) {
	everywhere(t, func(t *testing.T, s setup) {
		db := s.connect(t)
		require.NoError(t, write(t.Context(), db, "old", store.Fail, items(0, 10)))
		before := tables(t, db)
		for i, dest := range []store.Destination{
			{Table: "old", Policy: store.Append}, {Table: "old", Policy: store.Truncate}, {Table: "old", Policy: store.Replace}, {Table: "new"},
		} {
			ctx, cancel := context.WithCancelCause(t.Context())
			_, err := mpat.From(mpat.SourceFunc[item](func(_ context.Context, emit func([]item) error) error {
				rows := 100
				if i == 0 {
					rows = 600_000 // enough that some reach the staging table
				}
				require.NoError(t, emit(items(10, rows)))
				requireValues(t, db, "old", 0, 10)
				if i%2 == 0 {
					return errBoom
				}
				cancel(errBoom)
				return nil
			})).Run(ctx, itemCodec.Sink(db, dest))
			cancel(nil)
			require.ErrorIs(t, err, errBoom)
			requireValues(t, db, "old", 0, 10)
			assert.Equal(t, before, tables(t, db))
		}
	})
}

func TestUnfitDestinationsAreRefusedBeforeTheSourceStarts(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	const columns = "(number UInt64, addr IPv6, value UInt32)"
	storetest.Exec(t, db,
		"CREATE TABLE narrow (number UInt64, addr IPv6, value UInt8) ENGINE = MergeTree ORDER BY addr",
		"CREATE TABLE fuller (number UInt64, addr IPv6, value UInt32, near_asns Array(UInt32)) ENGINE = MergeTree ORDER BY addr",
		"CREATE TABLE collapsing "+columns+" ENGINE = ReplacingMergeTree ORDER BY addr",
		"CREATE TABLE watched "+columns+" ENGINE = MergeTree ORDER BY addr",
		"CREATE MATERIALIZED VIEW watcher TO collapsing AS SELECT * FROM watched")
	before := tables(t, db)
	source := mpat.From(mpat.SourceFunc[item](func(context.Context, func([]item) error) error { return errBoom }))
	for want, dest := range map[string]store.Destination{
		"ALTER TABLE `narrow` MODIFY COLUMN `value` UInt32": {Table: "narrow", Policy: store.Truncate},
		"extra column near_asns":                            {Table: "fuller", Policy: store.Truncate},
		"its engine is ReplacingMergeTree":                  {Table: "collapsing", Policy: store.Append},
		"feeds the materialized view watcher":               {Table: "watched", Policy: store.Append},
		"it is a MaterializedView":                          {Table: "watcher", Policy: store.Replace},
		"store.Policy(7) is not one of":                     {Table: "x", Policy: 7},
		"name is too long":                                  {Table: strings.Repeat("é", 35)},
		"name is empty":                                     {},
		"are reserved":                                      {Table: "_mpat_history", Policy: store.Replace},
	} {
		_, err := source.Run(t.Context(), itemCodec.Sink(db, dest))
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, before, tables(t, db))

	require.NoError(t, db.Widen(t.Context(), "narrow", itemLayout))
	require.NoError(t, write(t.Context(), db, "narrow", store.Append, items(1000, 1010)))
	requireValues(t, db, "narrow", 1000, 1010)

	longest := strings.Repeat("x", 255-42-len(db.Database()))
	for range 2 {
		require.NoError(t, write(t.Context(), db, longest, store.Replace, items(0, 10)))
	}
	require.NoError(t, db.Drop(t.Context(), longest))
}

func TestASecondWriterIsRefusedAndOtherInsertsSurvive(t *testing.T) {
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		db, other, ctx := s.connect(t), s.connect(t), t.Context()
		require.NoError(t, write(ctx, db, "t", store.Fail, items(0, 10)))
		first, err := itemCodec.Sink(db, store.Destination{Table: "t", Policy: store.Append}).Open(ctx)
		require.NoError(t, err)
		require.NoError(t, first.Write(ctx, items(10, 20)))

		require.ErrorIs(t, write(ctx, other, "t", store.Append, items(50, 60)), store.ErrBusy)
		require.NoError(t, write(ctx, other, "elsewhere", store.Append, items(50, 60)))
		swept, err := other.Sweep(ctx)
		require.NoError(t, err)
		assert.Zero(t, swept, "a live run's staging stays")
		storetest.Exec(t, other, "INSERT INTO t SETTINGS distributed_foreground_insert = 1 VALUES (1000, '::1', 20)")

		require.NoError(t, first.Commit(ctx))
		require.NoError(t, write(ctx, other, "t", store.Append, items(21, 30)))
		requireValues(t, db, "t", 0, 30)
	})
}

func TestAnAppendKeepsAnotherProgramsRunningInsert(t *testing.T) {
	testenv.Slow(t)
	for _, kind := range []string{"native", "cluster"} {
		db := newSetup(t, kind).connect(t)
		if kind == "native" {
			storetest.Exec(t, db, "CREATE TABLE t (number UInt64, addr IPv6, value UInt32) ENGINE = MergeTree PARTITION BY value % 3 ORDER BY addr")
		}
		require.NoError(t, write(t.Context(), db, "t", store.Append, items(0, 10)))
		// The insert has begun on the table, and waits for its last row until the append is over.
		batch, err := db.Conn().PrepareBatch(clickhouse.Context(t.Context(), clickhouse.WithSettings(clickhouse.Settings{"distributed_foreground_insert": 1})),
			"INSERT INTO t SETTINGS async_insert = 0")
		require.NoError(t, err)
		require.NoError(t, errors.Join(batch.Append(uint64(1000), "::1", uint32(20)), batch.Flush()))
		require.NoError(t, write(t.Context(), db, "t", store.Append, items(10, 20)))
		require.NoError(t, errors.Join(batch.Append(uint64(1001), "::2", uint32(21)), batch.Send()))
		requireValues(t, db, "t", 0, 22)
	}
}

func TestACommitNoticesThatTheDestinationChanged(t *testing.T) {
	db, ctx := storetest.Open(t), t.Context()
	writer, err := itemCodec.Sink(db, store.Destination{Table: "t"}).Open(ctx)
	require.NoError(t, err)
	storetest.Exec(t, db, "CREATE TABLE t ENGINE = Memory AS SELECT 'theirs'")
	require.ErrorContains(t, writer.Commit(ctx), "another program changed it")
	require.NoError(t, writer.Abort(ctx))
	assert.Equal(t, []string{"theirs"}, storetest.Rows(t, db, "SELECT * FROM t"))
}

func TestSequenceNumbersMustNotRepeat(t *testing.T) {
	testenv.Slow(t)
	everywhere(t, func(t *testing.T, s setup) {
		db, rows := s.connect(t), items(0, 10)
		rows[0].number, rows[9].number = 90, 0
		require.NoError(t, write(t.Context(), db, "t", store.Append, rows), "any order will do")
		rows[5].number = 4
		require.ErrorContains(t, write(t.Context(), db, "t", store.Append, rows), "several rows have the number 4")
		require.NoError(t, write(t.Context(), db, "t", store.Append, items(10, 12)))
		assert.Equal(t, []string{"90", "91", "92"}, storetest.Rows(t, db, "SELECT number FROM t WHERE number > 8 ORDER BY 1"))
	})
}

func TestOpen(t *testing.T) {
	server, ctx := storetest.Start(t), t.Context()
	assert.Equal(t, "mpat", storetest.Connect(t, server.DSN(), store.Options{}).Database())
	assert.Equal(t, "a", storetest.Connect(t, server.DSN()+"/a", store.Options{}).Database())
	assert.Equal(t, "b", storetest.Connect(t, server.URL()+"/a", store.Options{Database: "b"}).Database())
	_, err := store.Open(ctx, server.URL(), store.Options{Database: "typo", MustExist: true})
	require.ErrorIs(t, err, store.ErrNoDatabase)
	assert.Empty(t, storetest.Rows(t, storetest.Connect(t, server.URL(), store.Options{MustExist: true}), "SELECT name FROM system.databases WHERE name = 'typo'"))
	for i, dsn := range []string{
		server.DSN() + "?compress=zstd&async_insert=1&wait_for_async_insert=0", server.URL() + "?compress=gzip&max_open_conns=2", server.URL() + "?compress=lz4",
	} {
		db := storetest.Connect(t, dsn, store.Options{})
		require.NoError(t, write(ctx, db, "t", store.Append, items(10*i, 10*i+10)))
		requireValues(t, db, "t", 0, 10*i+10)
	}
	assert.ErrorContains(t, write(ctx, storetest.Connect(t, server.URL()+"/default", store.Options{}), "t", store.Fail, nil), "only an Atomic one")

	address, err := url.Parse(server.URL())
	require.NoError(t, err)
	const secret = "s3cr3t"
	for _, dsn := range []string{"http://mpat:" + secret + "@" + address.Host, "http://" + address.Host + "?username=mpat&password=" + secret, "http://mpat:" + secret + "%zz@" + address.Host} {
		_, err := store.Open(ctx, dsn, store.Options{})
		require.Error(t, err)
		assert.NotContains(t, err.Error(), secret)
	}
	server.Kill()
	password, _ := address.User.Password()
	for _, dsn := range []string{server.URL(), server.DSN()} {
		_, err = store.Open(ctx, dsn, store.Options{})
		require.ErrorContains(t, err, "connecting to ClickHouse at 127.0.0.1")
		assert.NotContains(t, err.Error(), password)
	}
}

func TestAUserWithRightsOnOneDatabaseCanWrite(t *testing.T) {
	db := storetest.Connect(t, storetest.StartStock(t, 1)[0].URL(), store.Options{})
	require.ErrorContains(t, db.Conn().Exec(t.Context(), "CREATE DATABASE other"), "Not enough privileges")
	for i, policy := range []store.Policy{store.Fail, store.Truncate, store.Replace, store.Append} {
		require.NoError(t, write(t.Context(), db, "t", policy, items(i, i+1)), fmt.Sprint(policy))
	}
	requireValues(t, db, "t", 2, 4)
}

func TestClusterRefusals(t *testing.T) {
	testenv.Slow(t)
	s, ctx := newSetup(t, "cluster").patient(300*time.Millisecond), t.Context()
	db, plain := s.connect(t), storetest.Connect(t, s.dsn, store.Options{})
	require.NoError(t, errors.Join(write(ctx, db, "sharded", store.Fail, items(0, 100)), write(ctx, plain, "plain", store.Fail, items(0, 100))))
	assert.Equal(t, []string{"2"}, storetest.Rows(t, db, "SELECT uniqExact(_shard_num) FROM sharded"))

	require.ErrorContains(t, write(ctx, plain, "sharded", store.Replace, nil), "name the cluster")
	require.ErrorContains(t, write(ctx, db, "plain", store.Append, nil), "it is not sharded, but a cluster was named")
	_, err := store.Open(ctx, s.dsn, store.Options{Cluster: "nope"})
	require.ErrorContains(t, err, "does not list it")
	_, err = store.Open(ctx, s.dsn, store.Options{Cluster: storetest.Replicas})
	require.ErrorContains(t, err, "it has replicas")

	writer, err := itemCodec.Sink(db, store.Destination{Table: "sharded", Policy: store.Replace}).Open(ctx)
	require.NoError(t, err)
	require.NoError(t, writer.Write(ctx, items(500, 600)))
	s.servers[1].Kill()
	require.Error(t, writer.Commit(ctx))
	require.NoError(t, writer.Abort(ctx))
	_, err = store.Open(ctx, s.dsn, s.options)
	require.ErrorContains(t, err, "shard 2")
	s.servers[1].Restart()
	requireValues(t, db, "sharded", 0, 100)

	require.NoError(t, write(ctx, db, "sharded", store.Append, items(100, 200)))
	requireValues(t, db, "sharded", 0, 200)
	assert.Len(t, tables(t, storetest.Connect(t, s.servers[1].URL(), store.Options{})), 1, "no staging, and no older rows")
}

func TestOpenGivesUpOnAHeadThatGoesSilent(t *testing.T) {
	testenv.Slow(t)
	s := newSetup(t, "cluster").patient(time.Second)
	var silent atomic.Bool
	s.servers[0].Intercept(func(_ bool, data []byte) bool {
		if bytes.Contains(data, []byte("system.clusters")) && !silent.Swap(true) {
			<-t.Context().Done()
		}
		return true
	})
	_, err := store.Open(t.Context(), s.dsn, s.options)
	require.ErrorContains(t, err, "did not answer")
}
