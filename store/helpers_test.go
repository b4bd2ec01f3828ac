package store_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var errBoom = errors.New("boom")

// An item is the row of most tests.
type item struct {
	number uint64
	addr   netip.Addr
	value  uint32
}

var itemLayout = schema.Table{
	Name: "items", Engine: "MergeTree", OrderBy: []string{"addr"}, Destination: "addr", Sequence: "number",
	Columns: []schema.Column{{Name: "number", Type: "UInt64"}, {Name: "addr", Type: "IPv6"}, {Name: "value", Type: "UInt32"}},
}

var itemCodec = codecOf(itemLayout)

var itemFields = slices.Concat(
	store.Column("number", func(i *item) *uint64 { return &i.number }),
	store.Column("addr", func(i *item) *netip.Addr { return &i.addr }),
	store.Column("value", func(i *item) *uint32 { return &i.value }),
)

// items returns an item for each value in [from, to). Each is in its own /24, and they are numbered from 0.
func items(from, to int) []item {
	var all []item
	for v := from; v < to; v++ {
		all = append(all, item{uint64(v - from), netip.AddrFrom4([4]byte{byte(v >> 16), byte(v >> 8), byte(v), 1}), uint32(v)})
	}
	return all
}

func write(ctx context.Context, db *store.Store, table string, policy store.Policy, rows []item) error {
	_, err := mpat.From(mpat.Items(rows...)).Run(ctx, itemCodec.Sink(db, store.Destination{Table: table, Policy: policy}))
	return err
}

// requireValues checks that a table has each value in [from, to) once, and no sequence number twice.
func requireValues(t *testing.T, db *store.Store, table string, from, to int) {
	t.Helper()
	n := to - from
	require.Equal(t, []string{fmt.Sprint(n, n, n, from, to-1)},
		storetest.Rows(t, db, "SELECT count(), uniqExact(value), uniqExact(number), min(value), max(value) FROM "+schema.Quote(table)))
}

// tables lists a database's tables, except those of the history and the contents.
func tables(t *testing.T, db *store.Store) []string {
	t.Helper()
	return storetest.Rows(t, db, "SELECT name FROM system.tables WHERE database = currentDatabase() AND name NOT IN ('_mpat_history', '_mpat_contents') ORDER BY name")
}

// A setup is a test's servers, and the DSN and options that reach them.
type setup struct {
	servers []*storetest.Server
	dsn     string
	options store.Options
}

func (s setup) connect(t *testing.T) *store.Store { return storetest.Connect(t, s.dsn, s.options) }

// admin connects with all grants, for statements that mpat's own user may not run.
func (s setup) admin(t *testing.T) *store.Store {
	return storetest.Connect(t, s.servers[0].AdminURL(), s.options)
}

func (s setup) patient(patience time.Duration) setup {
	s.options.Patience = patience
	return s
}

// everywhere runs a test through both protocols, and on a cluster. The native protocol's server and the
// cluster are configured as users' own are, and are used with the documented grants only.
func everywhere(t *testing.T, test func(t *testing.T, s setup)) {
	for _, kind := range []string{"native", "http", "cluster"} {
		t.Run(kind, func(t *testing.T) {
			if kind != "http" {
				testenv.Slow(t)
			}
			t.Parallel()
			test(t, newSetup(t, kind))
		})
	}
}

func newSetup(t *testing.T, kind string) setup {
	if kind == "cluster" {
		servers := storetest.StartStock(t, 2)
		return setup{servers, servers[0].DSN(), store.Options{Cluster: storetest.Cluster}}
	}
	if kind == "native" {
		servers := storetest.StartStock(t, 1)
		return setup{servers: servers, dsn: servers[0].DSN()}
	}
	server := storetest.Start(t)
	return setup{servers: []*storetest.Server{server}, dsn: server.URL()}
}
