package cli

import (
	"context"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

func TestLinksWarnsOfPrefixesOfOneFamily(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	hop := func(addr string) fie.Hop { return fie.Hop{Addr: netip.MustParseAddr(addr)} }
	_, err := mpat.From(mpat.Items(fie.FIE{Near: hop("2a00::1"), Far: hop("2a00::2"), Destination: hop("2a00::3").Addr})).
		Run(t.Context(), fie.Codec.Sink(db, store.Destination{Table: "fies"}))
	require.NoError(t, err)
	_, err = mpat.From(mpat.Items(ripe.Prefix{ASN: 1, Network: netip.MustParsePrefix("4.0.0.0/8"), Snapshot: time.Unix(1_700_000_000, 0)})).
		Run(t.Context(), ripe.Codec.Sink(db, store.Destination{Table: "prefixes"}))
	require.NoError(t, err)

	var out strings.Builder
	program := New("links", "FIES DEST", "")
	prefixes, analyzer := program.PrefixFlags(), program.AnalysisFlags()
	code := program.Execute(t.Context(), strings.Fields("fies links --prefixes prefixes"), &out, &out, func(ctx context.Context, args []string) error {
		return prefixes.Use(ctx, db, false, func(origins fie.Origins) error {
			return analyzer.Run(ctx, db, fie.Links(args[0], origins, analyzer.Options), args[1], "links")
		})
	})
	assert.Zero(t, code)
	assert.Contains(t, out.String(), "(IPv4) has only one address family; addresses of the other get no origin")
}
