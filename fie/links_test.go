package fie_test

import (
	"fmt"
	"net/netip"
	"slices"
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
	"github.com/mpat-go/mpat/store/lookup"
	"github.com/mpat-go/mpat/store/lookup/ixp"
	"github.com/mpat-go/mpat/store/lookup/mmdb"
	"github.com/mpat-go/mpat/store/storetest"
)

func storeRows[T any](t *testing.T, db *store.Store, codec store.Codec[T], table string, rows []T) {
	t.Helper()
	_, err := mpat.From(mpat.Items(slices.Clone(rows)...)).Run(t.Context(), codec.Sink(db, store.Destination{Table: table}))
	require.NoError(t, err)
}

// lastMatch returns the last row whose prefix contains an address, so the tests list longer prefixes later.
func lastMatch[T any](rows []T, matches func(T) bool) (found T) {
	for _, row := range rows {
		if matches(row) {
			found = row
		}
	}
	return found
}

func TestLinksWithExchangesAndLocationsOfSeveralSnapshots(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	week := func(n int) time.Time { return time.Unix(1_700_000_000, 0).AddDate(0, 0, 7*n) }
	prefix := netip.MustParsePrefix
	var (
		prefixes  []ripe.Prefix
		exchanges []ixp.Network
		locations []mmdb.Network
		fies      []fie.FIE
	)
	for n := range 3 {
		at, as := week(n), uint32(10*n)
		prefixes = append(prefixes, ripe.Prefix{Network: prefix("4.0.0.0/7"), ASN: as + 1, Snapshot: at}, ripe.Prefix{Network: prefix("2a00::/16"), ASN: as + 2, Snapshot: at})
		exchanges = append(exchanges, ixp.Network{Prefix: netip.PrefixFrom(prefix("4.1.0.0/16").Addr(), 16+4*n), Name: "IX", Snapshot: at},
			ixp.Network{Prefix: prefix("4.1.0.1/32"), Name: "IX", ASN: as + 3, Snapshot: at})
		locations = append(locations, mmdb.Network{Prefix: prefix("2a00::/16"), Country: "JP", Snapshot: at},
			mmdb.Network{Prefix: prefix("4.0.0.0/8"), Country: "FR", City: fmt.Sprint("city", n), HasCoordinates: true, Latitude: 1.5, Longitude: float64(n), Snapshot: at})
		for _, f := range randomFIEs(uint64(n), 150) {
			if !f.Near.Addr.IsValid() || !f.Far.Addr.IsValid() || f.Near.Addr == f.Far.Addr {
				continue
			}
			f.SequenceNumber, f.Platform, f.MeasurementID = uint64(len(fies)), "iris", fmt.Sprint("week'", n)
			f.Far.Received = at.AddDate(0, 0, []int{-4, 4}[len(fies)%2]) // each FIE's own time is nearer to another snapshot than to its measurement's
			fies = append(fies, f)
		}
	}
	db := storetest.Open(t)
	storeFIEs(t, db, "fies", fies)
	storeRows(t, db, ripe.Codec, "prefixes", prefixes)
	storeRows(t, db, lookup.ExchangeCodec, "exchanges", exchanges)
	storeRows(t, db, lookup.LocationCodec, "locations", locations)

	describe := func(addr netip.Addr, at time.Time) (asns []uint32, columns []any) {
		route := lastMatch(prefixes, func(p ripe.Prefix) bool { return p.Snapshot.Equal(at) && p.Network.Contains(addr) })
		exchange := lastMatch(exchanges, func(n ixp.Network) bool { return n.Snapshot.Equal(at) && n.Prefix.Contains(addr) })
		place := lastMatch(locations, func(n mmdb.Network) bool { return n.Snapshot.Equal(at) && n.Prefix.Contains(addr) })
		if exchange.Name != "" {
			route.ASN = exchange.ASN
		}
		if route.ASN != 0 {
			asns = []uint32{route.ASN}
		}
		if !place.HasCoordinates {
			return asns, []any{exchange.Name, exchange.ASN, place.Country, place.City, `\N`, `\N`}
		}
		return asns, []any{exchange.Name, exchange.ASN, place.Country, place.City, place.Latitude, place.Longitude}
	}
	var want []string
	for link, group := range groupBy(fies, linkOf) {
		at := week(int(group[len(group)-1].MeasurementID[len("week'")] - '0'))
		nearASNs, near := describe(link[0], at)
		farASNs, far := describe(link[1], at)
		row := []any{referenceLinks(group, false)[0], nearASNs, farASNs, nearASNs != nil && farASNs != nil && !slices.Equal(nearASNs, farASNs)}
		for i := range near {
			row = append(row, near[i], far[i])
		}
		want = append(want, strings.TrimSpace(fmt.Sprintln(row...)))
	}

	options, tables := fie.AnalysisOptions{ChunkRows: 200}, lookup.Tables{Prefixes: "prefixes", Exchanges: "exchanges", Locations: "locations"}
	set, err := lookup.Open(t.Context(), db, tables, lookup.Options{Study: options.Selection.Study("fies")})
	require.NoError(t, err)
	defer func() { assert.NoError(t, set.Close(t.Context())) }()
	links := fie.Links("fies", set, options)
	requireAnswer(t, db, "links", links, want)
	history, err := db.History(t.Context(), "links")
	require.NoError(t, err)
	assert.Contains(t, history[0].Method, "2023-11-21T22:13:20Z for iris/week'1;")

	_, err = links.Run(t.Context(), db, store.Destination{Table: "locations", Policy: store.Replace})
	assert.ErrorContains(t, err, "both an input and the output")
}
