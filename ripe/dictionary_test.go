package ripe_test

import (
	"net/netip"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

var dawn = time.Date(2026, 6, 1, 8, 0, 0, 0, time.UTC)

func prefix(asn uint32, network string, snapshot time.Time) ripe.Prefix {
	return ripe.Prefix{ASN: asn, Network: netip.MustParsePrefix(network), Snapshot: snapshot, Fetched: dawn}
}

func write(t *testing.T, db *store.Store, table string, policy store.Policy, prefixes ...ripe.Prefix) {
	t.Helper()
	_, err := mpat.From(mpat.Items(prefixes...)).Run(t.Context(), ripe.Codec.Sink(db, store.Destination{Table: table, Policy: policy}))
	require.NoError(t, err)
}

func dictionary(t *testing.T, db *store.Store, table string, options ripe.DictionaryOptions) *ripe.Dictionary {
	t.Helper()
	options.AllRoutes = true // the tests use the addresses that are reserved for documentation
	d, err := ripe.NewDictionary(t.Context(), db, table, options)
	require.NoError(t, err)
	return d
}

// lookUp returns the origins of each address. It passes the addresses with the type IPv6, as a
// table's column has them.
func lookUp(t *testing.T, db *store.Store, d *ripe.Dictionary, addrs ...string) []string {
	t.Helper()
	return storetest.Rows(t, db, "SELECT "+d.Origins("addr")+" FROM (SELECT toIPv6(arrayJoin(['"+strings.Join(addrs, "','")+"'])) AS addr)")
}

func TestDictionaryNeverMixesSnapshots(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	day := dawn.Add(8 * time.Hour)
	write(t, db, "prefixes", store.Fail, prefix(1, "192.0.2.0/24", dawn), prefix(1, "2001:db8::/32", dawn), prefix(2, "192.0.2.0/24", day))

	_, err := ripe.NewDictionary(t.Context(), db, "prefixes", ripe.DictionaryOptions{})
	require.ErrorContains(t, err, "choose one of 2026-06-01T16:00:00Z (IPv4), 2026-06-01T08:00:00Z")
	_, err = ripe.NewDictionary(t.Context(), db, "prefixes", ripe.DictionaryOptions{Snapshot: dawn.Add(time.Hour)})
	require.ErrorContains(t, err, "no snapshot of 2026-06-01T09:00:00Z")

	first := dictionary(t, db, "prefixes", ripe.DictionaryOptions{Snapshot: dawn})
	assert.Equal(t, []string{"[1]", "[1]"}, lookUp(t, db, first, "192.0.2.1", "2001:db8::1"))
	second := dictionary(t, db, "prefixes", ripe.DictionaryOptions{Snapshot: day})
	assert.Equal(t, []string{"[2]", "[]"}, lookUp(t, db, second, "192.0.2.1", "2001:db8::1"))
	assert.ErrorContains(t, db.Conn().Exec(t.Context(), "SELECT "+first.Origins("'192.0.2.1'")), "make it again", "the second took its name")
}

func TestDictionaryPairsFilesOfEachFamily(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	earlier := dawn.Add(-10 * time.Hour)
	write(t, db, "prefixes", store.Fail, prefix(4, "192.0.2.0/24", dawn), prefix(6, "2001:db8::/32", earlier))
	d := dictionary(t, db, "prefixes", ripe.DictionaryOptions{})
	assert.Equal(t, []string{"[4]", "[6]"}, lookUp(t, db, d, "192.0.2.1", "2001:db8::1"))
	ipv4, ipv6 := d.Snapshots()
	assert.Equal(t, []time.Time{dawn, earlier}, []time.Time{ipv4, ipv6})

	write(t, db, "prefixes", store.Append, prefix(40, "192.0.2.0/24", dawn.AddDate(0, 0, 1)), prefix(60, "2001:db8::/32", earlier.AddDate(0, 0, 1)))
	assert.Equal(t, []string{"[4]", "[6]"}, lookUp(t, db, d, "192.0.2.1", "2001:db8::1"), "other snapshots do not disturb it")
	d = dictionary(t, db, "prefixes", ripe.DictionaryOptions{Snapshot: dawn.AddDate(0, 0, 1)})
	assert.Equal(t, []string{"[40]", "[60]"}, lookUp(t, db, d, "192.0.2.1", "2001:db8::1"))

	write(t, db, "apart", store.Fail, prefix(4, "192.0.2.0/24", dawn), prefix(6, "2001:db8::/32", dawn.AddDate(0, 1, 0)))
	_, err := ripe.NewDictionary(t.Context(), db, "apart", ripe.DictionaryOptions{})
	assert.ErrorContains(t, err, "several snapshots")
}

func TestDictionaryOfATableByMP(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	storetest.Exec(t, db, `CREATE TABLE old (asn UInt32, network IPv6, prefix_len UInt8,
		ip_version UInt8 MATERIALIZED if(isIPv4String(toString(network)), 4, 6), query_time DateTime, fetched_at DateTime)
		ENGINE = MergeTree ORDER BY (asn, network, prefix_len)`,
		`INSERT INTO old VALUES (1, '::ffff:192.0.2.0', 24, 1780300800, now()), (2, '2001:db8::', 32, 1780300800, now())`)
	d := dictionary(t, db, "old", ripe.DictionaryOptions{})
	assert.Equal(t, []string{"[1]", "[]", "[2]"}, lookUp(t, db, d, "192.0.2.9", "192.0.3.9", "2001:db8::9"))
}

func TestDictionaryRefuses(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	write(t, db, "prefixes", store.Fail, prefix(1, "192.0.2.0/24", dawn))
	write(t, db, "empty", store.Fail)
	storetest.Exec(t, db, "CREATE TABLE other (asn UInt32) ENGINE = Memory")
	for _, c := range []struct {
		table   string
		options ripe.DictionaryOptions
		want    string
	}{
		{"missing", ripe.DictionaryOptions{}, "no such table"},
		{"empty", ripe.DictionaryOptions{}, "no rows"},
		{"other", ripe.DictionaryOptions{}, "holds no prefixes"},
		{"prefixes", ripe.DictionaryOptions{Name: "other"}, "belongs to a table"},
	} {
		_, err := ripe.NewDictionary(t.Context(), db, c.table, c.options)
		assert.ErrorContains(t, err, c.want)
	}
	assert.Empty(t, storetest.Rows(t, db, "SELECT name FROM system.dictionaries WHERE database = currentDatabase()"))
}

func TestDictionaryKeepsThePasswordOutOfTheMetadata(t *testing.T) {
	testenv.Slow(t)
	server := storetest.Start(t)
	db := storetest.Connect(t, server.URL(), store.Options{})
	dsn, err := url.Parse(server.URL())
	require.NoError(t, err)
	password, _ := dsn.User.Password()
	require.NotEmpty(t, password)
	write(t, db, "prefixes", store.Fail, prefix(1, "192.0.2.0/24", dawn))
	dictionary(t, db, "prefixes", ripe.DictionaryOptions{})

	// SHOW CREATE would hide a password, so read the file that the server keeps.
	path := storetest.Rows(t, db, "SELECT if(startsWith(metadata_path, '/'), '', (SELECT path FROM system.disks WHERE name = 'default')) || metadata_path "+
		"FROM system.tables WHERE name = 'prefixes_origins'")
	metadata, err := os.ReadFile(path[0])
	require.NoError(t, err)
	assert.Contains(t, string(metadata), "IP_TRIE")
	assert.NotContains(t, string(metadata), password)
}
