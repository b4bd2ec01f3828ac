package lookup_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/internal/engine"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
	"github.com/mpat-go/mpat/store/storetest"
)

var (
	dawn         = time.Date(2026, 6, 1, 8, 0, 0, 0, time.UTC)
	onlyPrefixes = lookup.Tables{Prefixes: "prefixes"}
)

func day(n int) time.Time { return dawn.AddDate(0, 0, n) }

func route(asn uint32, network string, snapshot time.Time) ripe.Prefix {
	return ripe.Prefix{ASN: asn, Network: netip.MustParsePrefix(network), Snapshot: snapshot}
}

func write(t *testing.T, db *store.Store, table string, routes ...ripe.Prefix) {
	t.Helper()
	_, err := mpat.From(mpat.Items(slices.Clone(routes)...)).Run(t.Context(), ripe.Codec.Sink(db, store.Destination{Table: table, Policy: store.Replace}))
	require.NoError(t, err)
}

// study makes a measurement of four hours for each of the times. Its ID is the time's index.
func study(t *testing.T, db *store.Store, times ...time.Time) lookup.Study {
	t.Helper()
	var seconds []string
	for _, at := range times {
		seconds = append(seconds, fmt.Sprint(at.Unix(), ","))
	}
	storetest.Exec(t, db, "DROP TABLE IF EXISTS replies", fmt.Sprintf(`CREATE TABLE replies ENGINE = Memory AS SELECT 'iris' AS platform, toString(n) AS measurement_id,
		toDateTime(middle + arrayJoin([-7200, 7200])) AS capture_timestamp FROM (SELECT arrayPopBack(%s) AS times) ARRAY JOIN times AS middle, arrayEnumerate(times) AS n`, append(seconds, "0")))
	return lookup.Study{Table: "replies"}
}

func open(t *testing.T, db *store.Store, tables lookup.Tables, options lookup.Options) *lookup.Set {
	t.Helper()
	set, err := lookup.Open(t.Context(), db, tables, options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, set.Close(t.Context())) })
	return set
}

func find(t *testing.T, set *lookup.Set, texts ...string) []lookup.Answer {
	t.Helper()
	var parsed []netip.Addr
	for _, text := range texts {
		parsed = append(parsed, netip.MustParseAddr(text))
	}
	answers, err := set.Find(t.Context(), parsed...)
	require.NoError(t, err)
	return answers
}

func origins(t *testing.T, set *lookup.Set, texts ...string) (found string) {
	t.Helper()
	for _, answer := range find(t, set, texts...) {
		found += fmt.Sprint(answer.Origins)
	}
	return found
}

func lookupsIn(t *testing.T, db *store.Store) []string {
	t.Helper()
	return storetest.Rows(t, db, "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine IN ('Dictionary', 'Join') ORDER BY name")
}

// eachIndex runs a test with a trie and with the Join table that stands in for one, under both analyzers.
func eachIndex(t *testing.T, test func(*testing.T, *store.Store)) {
	server := storetest.Start(t)
	for _, index := range []string{"trie", "join"} {
		for name, dsn := range map[string]string{"new": server.DSN(), "old": server.URL() + "?enable_analyzer=0&session_timezone=Asia/Kathmandu"} {
			t.Run(index+"-"+name, func(t *testing.T) {
				if index == "join" {
					lookup.FillTriesAs(t, engine.User)
				}
				test(t, storetest.Connect(t, dsn, store.Options{Database: index + "-" + name}))
			})
		}
	}
}

func TestSomeRoutesGiveNoOrigin(t *testing.T) {
	testenv.Slow(t)
	eachIndex(t, func(t *testing.T, db *store.Store) {
		tables := lookup.Tables{Prefixes: "it's a.`table`?"}
		write(t, db, tables.Prefixes,
			route(1, "0.0.0.0/0", dawn), route(1, "::/0", dawn), route(2, "192.0.0.0/8", dawn), route(3, "192.168.1.0/24", dawn), route(3, "fd00::/8", dawn),
			route(0, "192.1.0.0/16", dawn), route(64512, "192.2.0.0/16", dawn), route(4200000000, "5.0.0.0/8", dawn), route(112, "2001:4:112::/48", dawn),
			route(65536, "6.0.0.0/8", dawn), route(65534, "6.0.0.0/8", dawn), route(64511, "6.0.0.0/8", dawn), route(64511, "6.0.0.0/8", dawn))
		asked := []string{"9.9.9.9", "2a00::1", "192.168.1.1", "192.168.2.1", "fd00::1", "192.1.0.1", "192.2.0.1", "5.0.0.1", "::ffff:6.0.0.1", "2001:4:112::1", "::"}
		assert.Equal(t, "[][][][][][2][2][][64511 65536][112][]", origins(t, open(t, db, tables, lookup.Options{}), asked...))
		assert.Equal(t, "[1][1][3][2][3][0][64512][4200000000][64511 65534 65536][112][]", origins(t, open(t, db, tables, lookup.Options{AllRoutes: true}), asked...))
	})
}

func TestSnapshotsAgreeWithALinearScan(t *testing.T) {
	testenv.Slow(t)
	random := rand.New(rand.NewPCG(1, 2))
	addr := func() netip.Addr {
		var raw [16]byte
		for i := range raw {
			raw[i] = []byte{0, 1, 10, 168, 192}[random.IntN(5)] // few values, so that prefixes nest and some are reserved
		}
		if random.IntN(2) == 0 {
			return netip.AddrFrom4([4]byte(raw[:4]))
		}
		raw[0] = 0x20
		return netip.AddrFrom16(raw)
	}
	// IPv6 is dumped ten hours before IPv4, and no measurement is near the last day.
	snapshotOf := func(a netip.Addr, n int) time.Time {
		return day(n).Add(-time.Duration(a.BitLen()/128) * 10 * time.Hour)
	}
	var routes []ripe.Prefix
	asked := make([]netip.Addr, 600)
	for i := range asked {
		asked[i] = addr()
		network := netip.PrefixFrom(asked[i], random.IntN(asked[i].BitLen()+1)).Masked()
		for n := range 5 {
			for range []int{0, 1, 1, 2}[random.IntN(4)] * (i % 2) {
				routes = append(routes, ripe.Prefix{ASN: []uint32{0, 7, 8, 9, 65000}[random.IntN(5)], Network: network, Snapshot: snapshotOf(asked[i], n)})
			}
		}
	}
	scan := func(a netip.Addr, n int) []uint32 {
		longest, found := -1, []uint32{}
		for _, r := range routes {
			if !r.Network.Contains(a) || r.Network.Bits() < longest || !r.Snapshot.Equal(snapshotOf(a, n)) || lookup.WhyNoOrigin(r.Network, r.ASN) != "" || addrs.IsPrivate(a) {
				continue
			}
			if r.Network.Bits() > longest {
				longest, found = r.Network.Bits(), nil
			}
			found = append(found, r.ASN)
		}
		slices.Sort(found)
		return slices.Compact(found)
	}
	eachIndex(t, func(t *testing.T, db *store.Store) {
		write(t, db, "prefixes", routes...)
		all := open(t, db, onlyPrefixes, lookup.Options{Study: study(t, db, day(0), day(1), day(2), day(3))})
		fixed := open(t, db, onlyPrefixes, lookup.Options{Snapshot: day(4)})
		for n, set := range []*lookup.Set{all, all, all, all, fixed} {
			answers, err := set.At(set.MeasurementTime("'iris'", fmt.Sprint(n+1))).Find(t.Context(), asked...)
			require.NoError(t, err)
			require.Len(t, answers, len(asked))
			for i, a := range asked {
				require.Equal(t, scan(a, n), answers[i].Origins, "%v on day %d", a, n)
				require.Equal(t, answers[i].Origins, answers[i].ASNs, "%v on day %d", a, n)
			}
		}
	})
}

func TestExchangesAndPlaces(t *testing.T) {
	testenv.Slow(t)
	eachIndex(t, func(t *testing.T, db *store.Store) {
		write(t, db, "prefixes", route(6695, "80.81.192.0/20", dawn))
		storetest.Exec(t, db, schema.Exchanges().DDL("exchanges"), schema.Locations().DDL("locations"),
			fmt.Sprintf(`INSERT INTO exchanges (network, prefix_len, asn, exchange_id, name, query_time) VALUES
				('::ffff:80.81.192.0', 21, 0, 40, 'A twin', %d), ('::ffff:80.81.192.0', 21, 0, 31, 'DE-CIX', %[1]d), ('::ffff:80.81.192.1', 32, 3356, 31, 'DE-CIX', %[1]d),
				('::ffff:80.81.192.2', 32, 65000, 31, 'DE-CIX', %[1]d), ('::ffff:80.81.192.0', 21, 0, 31, 'Renamed', %d)`, dawn.Unix(), day(10).Unix()),
			fmt.Sprintf(`INSERT INTO locations VALUES ('::ffff:80.81.192.0', 21, 'DE', 'Frankfurt', true, 50.5, 0, 0, %d),
				('::ffff:80.0.0.0', 8, 'FR', '', false, 0, 0, 0, %[1]d), ('::ffff:80.0.0.0', 8, '', '', false, 0, 0, 5, %d)`, day(-9).Unix(), dawn.Unix()))
		tables, none, announcer := lookup.Tables{Prefixes: "prefixes", Exchanges: "exchanges", Locations: "locations"}, []uint32{}, []uint32{6695}
		unknown := lookup.Answer{Origins: announcer, ASNs: none, Exchange: "DE-CIX", Country: "DE", City: "Frankfurt", Latitude: new(50.5), Longitude: new(0.0)}
		member := unknown
		member.Member, member.ASNs = 3356, []uint32{3356}
		want := []lookup.Answer{member, unknown, unknown, {Origins: announcer, ASNs: announcer, Country: "FR"}, {Origins: none, ASNs: none}}
		asked := []string{"80.81.192.1", "80.81.192.2", "80.81.192.3", "80.81.200.1", "2a00::1"}
		assert.Equal(t, want, find(t, open(t, db, tables, lookup.Options{Snapshot: dawn}), asked...))

		set := open(t, db, tables, lookup.Options{Study: study(t, db, day(1), day(5), day(6))})
		assert.Equal(t, want, find(t, set.At(set.MeasurementTime("'iris'", "'2'")), asked...), "a tie goes to the earlier snapshot")
		later, err := set.FindAt(t.Context(), day(5).Add(time.Second), netip.MustParseAddr("80.81.192.1"))
		require.NoError(t, err)
		unknown.Exchange = "Renamed"
		assert.Equal(t, []lookup.Answer{unknown}, later)
		assert.Contains(t, set.String(), "exchanges from `exchanges` at 2026-06-01T08:00:00Z (IPv4) for iris/1, iris/2; 2026-06-11T08:00:00Z (IPv4) for iris/3, checksum")
		_, err = set.Find(t.Context(), netip.MustParseAddr("80.81.192.1"))
		assert.ErrorContains(t, err, "say with At")
	})
}

func TestTheLimitOfSnapshots(t *testing.T) {
	t.Parallel()
	db := storetest.Open(t)
	var (
		routes []ripe.Prefix
		days   []time.Time
	)
	for n := range 64 + 1 { // one over the limit
		routes, days = append(routes, route(uint32(n+1), "4.0.0.0/8", day(n))), append(days, day(n))
	}
	write(t, db, "prefixes", routes...)
	_, err := lookup.Open(t.Context(), db, onlyPrefixes, lookup.Options{Study: study(t, db, days...)})
	require.ErrorContains(t, err, "need 65 snapshots, and the limit is 64")
	set := open(t, db, onlyPrefixes, lookup.Options{Study: study(t, db, days[1:]...)})
	assert.Equal(t, "[65]", origins(t, set.At(fmt.Sprint(day(64).Unix())), "4.0.0.1"))
}

func TestAKeptLookupKeepsItsRows(t *testing.T) {
	testenv.Slow(t)
	for _, user := range []string{"default", engine.User} {
		lookup.FillTriesAs(t, user)
		server := storetest.Start(t)
		db, keep := storetest.Connect(t, server.URL(), store.Options{}), lookup.Options{Keep: true}
		write(t, db, "prefixes", route(1, "4.0.0.0/8", dawn))
		old := open(t, db, onlyPrefixes, keep)
		write(t, db, "prefixes", route(2, "4.0.0.0/8", dawn))
		assert.Equal(t, "[1]", origins(t, old, "4.0.0.1"))

		set := open(t, db, onlyPrefixes, keep)
		assert.NotEqual(t, old.String(), set.String())
		require.ErrorContains(t, db.Conn().Exec(t.Context(), "SELECT "+old.Origins("toIPv4(number)")+" FROM numbers(3)"), "make it again")
		require.NoError(t, set.Close(t.Context()))

		server.Kill()
		server.Restart()
		db = storetest.Connect(t, server.URL(), store.Options{})
		assert.Equal(t, []string{"[2]"}, storetest.Rows(t, db, "SELECT "+set.Origins("'4.0.0.1'")))
		require.NoError(t, db.Drop(t.Context(), "prefixes"), "the look-up does not hold the table back")
		assert.Equal(t, []string{"prefixes_origins"}, lookupsIn(t, db))
	}
}

func TestOnlyAKilledRunsLookupsAreSwept(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	// The first has dictionaries. The second has Join tables, and no administrator's rights.
	for _, db := range []*store.Store{storetest.Open(t), storetest.Connect(t, storetest.StartStock(t, 1)[0].URL(), store.Options{})} {
		write(t, db, "prefixes", route(1, "4.0.0.0/8", dawn), route(2, "4.0.0.0/8", day(1)))
		options := lookup.Options{Study: study(t, db, dawn, day(1))}
		live, killed := open(t, db, onlyPrefixes, options), open(t, db, onlyPrefixes, options)
		var definition string
		require.NoError(t, db.Conn().QueryRow(t.Context(), "SELECT create_table_query FROM system.tables WHERE name = ?", killed.Names()[0]).Scan(&definition))
		require.NoError(t, killed.Close(t.Context()))

		for _, sweep := range []func() error{
			func() error { _, err := db.Sweep(t.Context()); return err },
			func() error { return open(t, db, onlyPrefixes, options).Close(t.Context()) },
		} {
			storetest.Exec(t, db, definition) // as if a killed run had left its look-up
			require.Len(t, lookupsIn(t, db), 2)
			require.Eventually(t, func() bool { return sweep() == nil && len(lookupsIn(t, db)) < 2 }, time.Minute, 100*time.Millisecond)
			assert.Equal(t, live.Names(), lookupsIn(t, db))
		}
		assert.Equal(t, "[2]", origins(t, live.At(fmt.Sprint(day(1).Unix())), "4.0.0.1"))
		assert.Equal(t, []string{"prefixes_origins"}, live.AsKept().Names())
	}
}
