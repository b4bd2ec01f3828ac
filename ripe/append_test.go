package ripe_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/ripe/ripetest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
	"github.com/mpat-go/mpat/store/storetest"
)

var appending = store.Destination{Table: "prefixes", Policy: store.Append}

// origins lists the AS of every row, sorted by snapshot and then by AS number.
func origins(t *testing.T, db *store.Store) string {
	return strings.Join(storetest.Rows(t, db, "SELECT asn FROM prefixes ORDER BY query_time, asn"), " ")
}

func appendFiles(t *testing.T, db *store.Store, paths ...string) mpat.Stats {
	t.Helper()
	stats, err := ripe.Load(t.Context(), db, paths, appending, ripe.LoadOptions{})
	require.NoError(t, err)
	return stats
}

func TestAppendedFilesAreStoredOnce(t *testing.T) {
	testenv.Slow(t)
	const content = "192.0.2.0\t24\t1_2\n"
	db := storetest.Open(t)
	ipv4, ipv6 := file(t, "rv2-20260601-1200", content), file(t, "rv6-20260601-1200", "2001:db8::\t32\t6\n")
	duplicate := file(t, "copy-20260601-1200", content)

	appendFiles(t, db, ipv4, duplicate)
	assert.Equal(t, "1 2", origins(t, db), "a copy in the same load")
	appendFiles(t, db, ipv6)
	assert.Equal(t, "1 2 6", origins(t, db), "the other family of the same time")

	stats := appendFiles(t, db, ipv4, ipv6)
	assert.Zero(t, stats.Written)
	assert.Equal(t, map[string]int64{lookup.ReservedSpace: 3, store.SkippedRows: 3}, stats.Counts)
	appendFiles(t, db, file(t, "later-copy-20260601-1200", content), file(t, "rv2-20260602-1200", content))
	assert.Equal(t, "1 2 6 1 2", origins(t, db), "a copy, and the next day")

	require.NoError(t, os.WriteFile(ipv4, []byte("192.0.2.0\t24\t1_3\n"), 0o600))
	stats = appendFiles(t, db, ipv4)
	assert.EqualValues(t, 1, stats.Counts[store.ReplacedPieces])
	assert.Equal(t, "1 3 6 1 2", origins(t, db), "a changed file")
}

func TestALatestFileKeepsItsEarlierSnapshots(t *testing.T) {
	testenv.Slow(t)
	db, latest := storetest.Open(t), file(t, "latest", whoisDump)
	appendFiles(t, db, latest)
	require.NoError(t, os.WriteFile(latest, []byte(strings.NewReplacer("Mon Jun  1", "Tue Jun  2", "{3,4}", "5").Replace(whoisDump)), 0o600))
	appendFiles(t, db, latest)
	assert.Equal(t, "1 2 3 4 1 2 5", origins(t, db))
}

func TestAChangedFileSparesAnotherCollectorsRows(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	one := file(t, "rib.20260601.1200", "192.0.2.0\t24\t1\n")
	appendFiles(t, db, one, file(t, "rib.20260601.1200", "198.51.100.0\t24\t2\n"))
	require.NoError(t, os.WriteFile(one, []byte("192.0.2.0\t24\t3\n"), 0o600))
	_, err := ripe.Load(t.Context(), db, []string{one}, appending, ripe.LoadOptions{})
	require.ErrorContains(t, err, "mixed with another input's")
	assert.Equal(t, "1 2", origins(t, db))
}

func TestAppendedASesAreStoredOnce(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	fetch := func(prefixes map[uint32][]string, asns ...uint32) mpat.Stats {
		_, client := serve(t, ripetest.Options{Prefixes: prefixes})
		stats, err := client.ASNs(asns...).At(dawn).Fetch(t.Context(), db, appending)
		require.NoError(t, err)
		return stats
	}
	prefixes := map[uint32][]string{1: {"8.0.0.0/8", "2a00::/32"}, 2: {"9.0.0.0/8"}}
	fetch(prefixes, 1)
	stats := fetch(prefixes, 1, 2)
	assert.Equal(t, "1 1 2", origins(t, db))
	assert.EqualValues(t, 1, stats.Written)
	assert.EqualValues(t, 2, stats.Counts[store.SkippedRows])

	fetch(map[uint32][]string{1: {"7.0.0.0/8"}}, 1)
	assert.Equal(t, []string{"1 ::ffff:7.0.0.0", "2 ::ffff:9.0.0.0"}, storetest.Rows(t, db, "SELECT asn, toString(network) FROM prefixes ORDER BY asn"))
}
