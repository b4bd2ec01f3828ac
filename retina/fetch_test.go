package retina_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/retina"
	rt "github.com/mpat-go/mpat/retina/retinatest"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var outage = flag.Duration("outage", time.Second, "how long TestDatabaseRestart keeps the database down")

func requireStored(t *testing.T, db *store.Store, want []fie.FIE) {
	t.Helper()
	fies, err := mpat.Collect(t.Context(), fie.Codec.Source(db, "fies"))
	require.NoError(t, err)
	slices.SortFunc(fies, func(a, b fie.FIE) int { return cmp.Compare(a.SequenceNumber, b.SequenceNumber) })
	require.Equal(t, len(want), len(fies))
	takeIdentities(t, fies)
	for i := range want {
		if fies[i] != want[i] {
			require.Equal(t, want[i], fies[i])
		}
	}
}

func awaitRows(t *testing.T, db *store.Store, atLeast uint64) {
	t.Helper()
	require.Eventually(t, func() bool {
		var rows uint64
		return db.Conn().QueryRow(t.Context(), "SELECT count() FROM fies").Scan(&rows) == nil && rows >= atLeast
	}, time.Minute, 10*time.Millisecond)
}

// start runs Fetch in the background, and returns the function that waits for its result.
func start(ctx context.Context, client *retina.Client, db *store.Store, policy store.Policy, stop <-chan struct{}) func() (mpat.Stats, error) {
	var (
		stats mpat.Stats
		err   error
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		stats, err = client.Fetch(ctx, db, store.Destination{Table: "fies", Policy: policy}, stop)
	}()
	return func() (mpat.Stats, error) {
		<-done
		return stats, err
	}
}

func fetch(t *testing.T, db *store.Store, policy store.Policy, script ...rt.Step) error {
	_, err := connect(t, serve(t, script).URL, retina.Options{}).Fetch(t.Context(), db, store.Destination{Table: "fies", Policy: policy}, nil)
	return err
}

// watch returns a context whose run publishes how many FIEs it has read.
func watch(ctx context.Context) (context.Context, *atomic.Int64) {
	var read atomic.Int64
	return mpat.WithProgress(ctx, mpat.ProgressOptions{Interval: time.Millisecond, Report: func(p mpat.Progress) { read.Store(p.Read) }}), &read
}

func TestPolicies(t *testing.T) {
	testenv.Slow(t)
	db, f := storetest.Open(t), rt.Generate(1, 30)
	require.NoError(t, fetch(t, db, store.Fail, rt.Send(f[:10]...)))
	require.ErrorIs(t, fetch(t, db, store.Fail, rt.Send(f...)), store.ErrNotEmpty)
	require.NoError(t, fetch(t, db, store.Append, rt.Send(f[10:20]...), rt.Skip(4), rt.Send(f[20:]...)))
	old := slices.Concat(f[:20], shifted(f[20:], 4))
	requireStored(t, db, old)

	for _, policy := range []store.Policy{store.Replace, store.Truncate} {
		require.Error(t, fetch(t, db, policy, rt.Status(404)))
		require.NoError(t, fetch(t, db, policy))
		requireStored(t, db, old)

		release, fresh := make(chan struct{}), rt.Generate(uint64(policy), 5)
		server := serve(t, rt.Script{rt.Await(release), rt.Send(fresh...)})
		wait := start(t.Context(), connect(t, server.URL, retina.Options{}), db, policy, nil)
		require.Eventually(t, func() bool { return server.Connections() == 1 }, time.Minute, time.Millisecond)
		requireStored(t, db, old)
		close(release)
		_, err := wait()
		require.NoError(t, err)
		requireStored(t, db, fresh)
		old = fresh
	}
}

func TestReadingGoesOnWhileInsertsStall(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	engine, f := storetest.Start(t), rt.Generate(2, 20_001)
	db := storetest.Connect(t, engine.DSN(), store.Options{})
	send, resume, stop := make(chan struct{}), make(chan struct{}), make(chan struct{})
	server := serve(t, rt.Script{rt.Send(f[0]), rt.Await(send), rt.Send(f[1:]...), rt.Stall()})
	ctx, read := watch(t.Context())
	wait := start(ctx, connect(t, server.URL, retina.Options{}), db, store.Fail, stop)
	awaitRows(t, db, 1) // the first FIE is stored although no more arrive

	engine.Intercept(func(bool, []byte) bool {
		<-resume
		return true
	})
	close(send)
	assert.Eventually(t, func() bool { return read.Load() == int64(len(f)) }, time.Minute, time.Millisecond)
	close(stop)
	close(resume)
	_, err := wait()
	require.NoError(t, err)
	requireStored(t, db, f)
}

func TestTheBufferIsBounded(t *testing.T) {
	testenv.Slow(t)
	engine, f := storetest.Start(t), rt.Generate(2, 20_000)
	db := storetest.Connect(t, engine.DSN(), store.Options{})
	send, resume := make(chan struct{}), make(chan struct{})
	server := serve(t, rt.Script{rt.Await(send), rt.Send(f...)})
	ctx, read := watch(t.Context())
	wait := start(ctx, connect(t, server.URL, retina.Options{Buffer: 2000}), db, store.Fail, nil)
	require.Eventually(t, func() bool { return server.Connections() == 1 }, time.Minute, time.Millisecond)
	engine.Intercept(func(bool, []byte) bool {
		<-resume
		return true
	})
	close(send)
	assert.Eventually(t, func() bool { return read.Load() >= 2000 }, time.Minute, time.Millisecond)
	assert.Never(t, func() bool { return read.Load() > 4000 }, 500*time.Millisecond, time.Millisecond, "the buffer and two reads")
	close(resume)
	_, err := wait()
	require.NoError(t, err)
	requireStored(t, db, f)
}

func TestDatabaseRestart(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const rate = 12_000
	engine, f := storetest.Start(t), rt.Generate(3, int(rate*(2+outage.Seconds()*1.2)))
	for name, dsn := range map[string]string{"native": engine.DSN(), "http": engine.URL()} {
		t.Run(name, func(t *testing.T) {
			db := storetest.Connect(t, dsn, store.Options{Database: name})
			server := serve(t, rt.Script{rt.Live(rate, 100_000, f...)})
			wait := start(t.Context(), connect(t, server.URL, retina.Options{}), db, store.Fail, nil)
			awaitRows(t, db, 3000)
			engine.Kill()
			time.Sleep(*outage)
			engine.Restart()
			stats, err := wait()
			require.NoError(t, err)
			t.Log(stats)
			assert.Positive(t, stats.Counts["database retries"])
			requireStored(t, db, f)
		})
	}
}

func TestADatabaseThatStaysDownFailsTheRun(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	engine := storetest.Start(t)
	db := storetest.Connect(t, engine.URL(), store.Options{Patience: 2 * time.Second})
	server := serve(t, rt.Script{rt.Live(1000, 1000, rt.Generate(4, 20_000)...), rt.Stall()})
	wait := start(t.Context(), connect(t, server.URL, retina.Options{BatchSize: 10, Buffer: 100}), db, store.Fail, nil)
	awaitRows(t, db, 1)
	engine.Kill()
	_, err := wait()
	assert.ErrorContains(t, err, "ClickHouse still fails")
}

func TestFIEsBeforeAnErrorAreStored(t *testing.T) {
	testenv.Slow(t)
	db, f := storetest.Open(t), rt.Generate(5, 10)
	server := serve(t, rt.Script{rt.Send(f...), rt.Cut()})
	_, err := start(t.Context(), connect(t, server.URL, retina.Options{Attempts: 1}), db, store.Fail, nil)()
	require.ErrorContains(t, err, "unexpected EOF")
	requireStored(t, db, f)
}

func TestOneQueryOnComputedAndStreamedFIEs(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	storetest.Exec(t, db, schema.ResultsLite().DDL("results"), `INSERT INTO results (* EXCEPT (platform, measurement_id, agent_name, agent_address)) VALUES
		(1781170205, 17, '::ffff:10.0.0.2', '::ffff:203.0.113.9', 1, 2, 7, '::ffff:198.51.100.1', 231),
		(1781170205, 17, '::ffff:10.0.0.2', '::ffff:203.0.113.9', 1, 2, 8, '::ffff:198.51.100.77', 16000)`)
	_, err := fie.Compute(t.Context(), db, "results", store.Destination{Table: "computed"}, fie.Options{})
	require.NoError(t, err)
	require.NoError(t, fetch(t, db, store.Fail, rt.Raw(`{"agent":{"agent_id":"retina-asia-east1"},"probing_directive_id":1,"ip_version":4,"protocol":17,`+
		`"source_address":"10.0.0.2","destination_address":"203.0.113.9","near_info":{"probe_ttl":7,"reply_address":"198.51.100.1",`+
		`"sent_timestamp":"2026-06-11T09:30:04.9769Z","received_timestamp":"2026-06-11T09:30:05Z"},"far_info":{"probe_ttl":8,"reply_address":"198.51.100.77",`+
		`"sent_timestamp":"2026-06-11T09:30:03.4Z","received_timestamp":"2026-06-11T09:30:05Z"},"production_timestamp":"2026-06-11T09:30:06Z","sequence_number":0}`+"\n")))

	const query = "SELECT * EXCEPT (sequence_number, probing_directive_id, production_timestamp, platform, measurement_id, agent_name) FROM %s"
	computed := storetest.Rows(t, db, fmt.Sprintf(query, "computed"))
	require.Len(t, computed, 1)
	assert.Equal(t, computed, storetest.Rows(t, db, fmt.Sprintf(query, "fies")))
}
