package staging_test

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/catalog"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/staging"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// layout has two partitions. A row is made from its number n alone, so rows with the same n are equal.
func layout(sequence string) schema.Table {
	return schema.Table{
		Name: "numbers", Engine: "MergeTree", OrderBy: []string{"n"}, PartitionBy: "n % 2", Destination: "addr", Sequence: sequence,
		Columns: []schema.Column{{Name: "n", Type: "UInt64"}, {Name: "addr", Type: "IPv6"}, {Name: "label", Type: "String"}},
	}
}

// A span is the rows with the numbers from the first up to the second.
type span [2]int

func (s span) sql() string {
	return fmt.Sprintf("SELECT number AS n, toIPv6(toIPv4(toUInt32(number * 256))) AS addr FROM numbers(%d, %d)", s[0], s[1]-s[0])
}

// A bench is a set of servers with the destination "dest", and a writer that a test can stop at any statement.
type bench struct {
	*testing.T
	servers []*storetest.Server
	cluster string
	layout  schema.Table
	db      *server.Database // the writer's
	stores  []*store.Store   // one on each server, for other programs' statements
}

func newBench(t *testing.T, sequence string, servers ...*storetest.Server) *bench {
	b := &bench{T: t, servers: servers, layout: layout(sequence)}
	if len(servers) > 1 {
		b.cluster = storetest.Cluster
	}
	for _, s := range servers {
		b.stores = append(b.stores, storetest.Connect(t, s.AdminURL(), store.Options{}))
	}
	options, err := clickhouse.ParseDSN(servers[0].URL())
	require.NoError(t, err)
	options.Auth.Database = store.DefaultDatabase
	b.db, err = server.Open(t.Context(), server.Config{Options: *options, Cluster: b.cluster, Patience: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.db.Close()) })
	return b
}

// begin begins a write, which appends unless the destination is missing or to be replaced.
func (b *bench) begin(replace bool, job string) (*staging.Write, []staging.Chunk) {
	w, err := staging.Claim(b.Context(), b.db, "dest", replace)
	require.NoError(b, err)
	resumed, err := w.Begin(b.Context(), b.target(replace), staging.Job{ID: job, Wants: func([]staging.Chunk) bool { return true }})
	require.NoError(b, err)
	return w, resumed
}

func (b *bench) target(replace bool) staging.Target {
	old, err := b.db.Head.Table(b.Context(), "dest")
	require.NoError(b, err)
	keeps := old != nil && !replace
	return staging.Target{Table: "dest", Layout: b.layout, Old: old, KeepsLayout: keeps, KeepsRows: keeps, Sharded: b.cluster != ""}
}

// fill makes an attempt with a data part for each span, in each partition and on each shard.
func (b *bench) fill(w *staging.Write, constants map[string]string, spans ...span) (a *staging.Attempt) {
	require.NoError(b, b.db.RetryLong(b.Context(), func(ctx context.Context) (err error) {
		a, err = w.Fill(ctx, constants, func(a *staging.Attempt) error {
			for _, s := range spans {
				if err := b.db.Head.Exec(ctx, "INSERT INTO %s (n, addr) %s", a.Front, s.sql()); err != nil {
					return err
				}
			}
			return nil
		})
		return err
	}))
	return a
}

// stage begins a write with one chunk.
func (b *bench) stage(replace bool, spans ...span) *staging.Write {
	w, _ := b.begin(replace, "")
	require.NoError(b, w.Keep(b.Context(), b.fill(w, nil, spans...), staging.Chunk{}))
	return w
}

func (b *bench) commit(w *staging.Write, replaced string) error {
	defer w.End(b.Context())
	return w.Commit(b.Context(), staging.Commit{Replaced: replaced, Contents: &catalog.Contents{Revision: uint64(time.Now().UnixNano())}})
}

func (b *bench) write(spans ...span) { require.NoError(b, b.commit(b.stage(false, spans...), "")) }

// intercept shows a hook the statements that go to any server.
func (b *bench) intercept(pass func(statement []byte) bool) {
	for _, s := range b.servers {
		s.Intercept(func(toServer bool, data []byte) bool { return !toServer || pass == nil || pass(data) })
	}
}

// before runs an action once, while the first statement with that text waits. The action says whether the statement then arrives.
func (b *bench) before(text string, action func() (arrives bool)) {
	var done atomic.Bool
	b.intercept(func(statement []byte) bool {
		return !bytes.Contains(statement, []byte(text)) || done.Swap(true) || action()
	})
	b.Cleanup(func() { require.True(b, done.Load(), "no statement had %q", text) })
}

// dieAt runs a step whose program dies at the first statement with that text. Neither that
// nor any later one has an effect, and the program gets an error that no retry can help.
func (b *bench) dieAt(text string, step func()) {
	require.True(b, b.mayDieAt(text, step), "no statement had %q", text)
}

func (b *bench) mayDieAt(text string, step func()) (died bool) {
	var dead atomic.Bool
	b.intercept(func(statement []byte) bool {
		if bytes.Contains(statement, []byte(text)) {
			dead.Store(true)
		}
		if verb := verbs.FindIndex(statement); dead.Load() && verb != nil {
			statement[verb[0]] = '!'
		}
		return true
	})
	step()
	b.intercept(nil)
	return dead.Load()
}

var verbs = regexp.MustCompile(`(SELECT|INSERT|CREATE|ALTER|DROP|RENAME|EXCHANGE) `)

// storage names the table that holds the destination's rows on each server.
func (b *bench) storage() string {
	t, err := b.db.RequireTable(b.Context(), "dest")
	require.NoError(b, err)
	_, name := b.db.Storage(t)
	return name
}

// ownTables lists the tables of runs on a server whose names match.
func (b *bench) ownTables(node int, pattern string) []string {
	return storetest.Rows(b, b.stores[node], "SELECT name FROM system.tables WHERE match(name, '^_mpat_.*_"+pattern+"$') ORDER BY name")
}

// arrive does what a MOVE does before a crash cuts it short: on one server, it adds the
// first data parts of the run's table of that role to the target, and leaves them in the source too.
func (b *bench) arrive(node int, role, target string, parts int) {
	db, source := b.stores[node], b.ownTables(node, role)[0]
	names := storetest.Rows(b, db, "SELECT name FROM system.parts WHERE active AND rows > 0 AND table = '"+source+"' ORDER BY partition_id, min_block_number")
	for _, name := range names[:parts] {
		storetest.Exec(b, db, fmt.Sprintf("INSERT INTO %s SELECT * FROM %s WHERE _part = '%s'", target, source, name))
	}
}

// open opens the database as any program does, which finishes an open commit.
func (b *bench) open() {
	b.awaitRelease()
	storetest.Connect(b, b.servers[0].URL(), store.Options{Cluster: b.cluster})
}

// awaitRelease waits until the server has noticed that the last writer has gone.
func (b *bench) awaitRelease() {
	for len(storetest.Rows(b, b.stores[0], "SELECT 1 FROM system.processes WHERE match(query_id, '^_mpat_.*_$')")) > 0 {
		time.Sleep(10 * time.Millisecond)
	}
}

// requireRows checks that the destination has the rows of these spans, each as often as they do.
func (b *bench) requireRows(spans ...span) {
	b.Helper()
	var selects []string
	for _, s := range spans {
		selects = append(selects, s.sql())
	}
	const summary = "SELECT count(), uniqExact(n), sum(cityHash64(n, addr)) FROM "
	require.Equal(b, storetest.Rows(b, b.stores[0], summary+"("+strings.Join(selects, " UNION ALL ")+")"), storetest.Rows(b, b.stores[0], summary+"dest"))
}

// requireDone is requireRows, and checks the number of writes in the history and that no run has left a table.
func (b *bench) requireDone(writes int, spans ...span) {
	b.Helper()
	b.requireRows(spans...)
	dest, err := b.db.RequireTable(b.Context(), "dest")
	require.NoError(b, err)
	history, err := catalog.History(b.Context(), b.db, dest.ID)
	require.NoError(b, err)
	require.Len(b, history, writes)
	for node := range b.servers {
		require.Empty(b, b.ownTables(node, ".*"))
	}
}
