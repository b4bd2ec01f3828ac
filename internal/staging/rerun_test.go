package staging_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

type row struct {
	n     uint64
	addr  netip.Addr
	label string
}

var codec = store.NewCodec(layout(""),
	store.Column("n", func(r *row) *uint64 { return &r.n }),
	store.Column("addr", func(r *row) *netip.Addr { return &r.addr }),
	store.Column("label", func(r *row) *string { return &r.label }),
)

// sink appends rows as a user's program does.
func (b *bench) sink(source string, s span) error {
	var rows []row
	for n := s[0]; n < s[1]; n++ {
		rows = append(rows, row{n: uint64(n), addr: netip.AddrFrom4([4]byte{0, byte(n >> 8), byte(n), 0})})
	}
	dest := store.Destination{Table: "dest", Policy: store.Append, Provenance: store.Provenance{Source: source}}
	_, err := mpat.From(mpat.Items(rows...)).Run(b.Context(), codec.Sink(b.stores[0], dest))
	return err
}

func TestOtherRowsAreStoredAfterATidyUpThatWasCutShort(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := newBench(t, "", storetest.Start(t))
	require.NoError(t, b.sink("today.csv", span{0, 100}))
	b.dieAt("_journal` SYNC", func() { require.NoError(t, b.sink("today.csv", span{100, 200})) })
	require.NotEmpty(t, b.ownTables(0, "journal"))
	require.NoError(t, b.sink("today.csv", span{200, 300}))
	b.requireDone(3, span{0, 300})
}

func TestARerunWithoutProvenanceIsStoredOnce(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	engine := storetest.Start(t)
	for _, text := range []string{"MOVE PARTITION ID '0' TO TABLE `dest`", "INSERT INTO _mpat_history", "INSERT INTO _mpat_contents", "_journal` SYNC"} {
		t.Run(text, func(t *testing.T) {
			b := newBench(t, "", engine)
			storetest.Exec(b, b.stores[0], "DROP TABLE IF EXISTS dest")
			require.NoError(t, b.sink("", span{0, 100}))
			b.dieAt(text, func() { require.Equal(t, text == "_journal` SYNC", b.sink("", span{100, 200}) == nil) })
			require.NoError(t, b.sink("", span{100, 200}))
			b.requireDone(2, span{0, 200})

			require.NoError(t, b.sink("", span{100, 200}), "this is no rerun, as the last run has reported its success")
			b.requireDone(3, span{0, 200}, span{100, 200})
		})
	}
}
