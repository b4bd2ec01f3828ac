package ripe_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
	"github.com/mpat-go/mpat/store/storetest"
)

func file(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestLoadKeepsEveryOrigin(t *testing.T) {
	db := storetest.Open(t)
	dest := store.Destination{Table: "prefixes", Policy: store.Replace}
	paths := []string{
		file(t, "routeviews-rv2-20260601-1200.pfx2as", "192.0.2.0\t24\t2_1\n198.51.100.0\t24\t3_4,5\n::ffff:203.0.113.0\t120\t7\n"),
		file(t, "routeviews-rv6-20260601-0200.pfx2as", "2001:db8::\t32\t6\n"),
	}
	want := []string{
		"1 ::ffff:192.0.2.0 24 4 2026-06-01 12:00:00", "2 ::ffff:192.0.2.0 24 4 2026-06-01 12:00:00",
		"3 ::ffff:198.51.100.0 24 4 2026-06-01 12:00:00", "4 ::ffff:198.51.100.0 24 4 2026-06-01 12:00:00", "5 ::ffff:198.51.100.0 24 4 2026-06-01 12:00:00",
		"6 2001:db8:: 32 6 2026-06-01 02:00:00", "7 ::ffff:203.0.113.0 24 4 2026-06-01 12:00:00",
	}
	stats, err := ripe.Load(t.Context(), db, append(paths, paths[1]), dest, ripe.LoadOptions{})
	require.NoError(t, err)
	assert.Equal(t, want, rowsOf(t, db, "prefixes"))
	assert.Equal(t, map[string]int64{lookup.ReservedSpace: 7, "origins that are members of an AS set": 2, "files skipped as named twice": 1}, stats.Counts)
	assert.Equal(t, []string{"[1,2]", "[6]"}, lookUp(t, db, dictionary(t, db, "prefixes", ripe.DictionaryOptions{}), "192.0.2.1", "2001:db8::1"))

	_, err = ripe.Load(t.Context(), db, []string{paths[0], file(t, "bad.pfx2as", "192.0.2.0\t24\t1\noops\n")}, dest, ripe.LoadOptions{})
	require.ErrorContains(t, err, "bad.pfx2as: line 2")
	assert.Equal(t, want, rowsOf(t, db, "prefixes"))
}

func TestLoadFindsTheSnapshotTime(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	for _, c := range []struct {
		name  string
		given time.Time
		want  string
	}{
		{"rib.20080501.pickle", time.Time{}, "2008-05-01 00:00:00"},
		{"dump_2026-06-03T16:00:00.txt", time.Time{}, "2026-06-03 16:00:00"},
		{"rib.20080501.pickle", dawn.Add(time.Hour), "2026-06-01 09:00:00"},
		{"RouteViewIPv4", time.Time{}, "2026-06-01 08:00:00"},
		{"job-20269999", time.Time{}, "2026-06-01 08:00:00"},
	} {
		path := file(t, c.name, "192.0.2.0\t24\t1\n")
		require.NoError(t, os.Chtimes(path, dawn, dawn))
		stats, err := ripe.Load(t.Context(), db, []string{path}, store.Destination{Table: "prefixes", Policy: store.Replace}, ripe.LoadOptions{Snapshot: c.given})
		require.NoError(t, err)
		assert.Equal(t, []string{"1 ::ffff:192.0.2.0 24 4 " + c.want}, rowsOf(t, db, "prefixes"), c.name)
		history, err := db.History(t.Context(), "prefixes")
		require.NoError(t, err)
		guessed := c.want == dawn.Format(time.DateTime)
		assert.Equal(t, guessed, stats.Counts["files dated only by their modification time"] == 1, c.name)
		assert.Equal(t, guessed, history[0].Method != "", c.name)
	}
}

func TestLoadPrefersTheTimeInTheContent(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	paths := []string{testenv.Shared(t, "data/mrt/bview.20190417.0800.gz"), file(t, "riswhois-20200101", whoisDump)}
	_, err := ripe.Load(t.Context(), db, paths, store.Destination{Table: "prefixes"}, ripe.LoadOptions{})
	require.NoError(t, err)
	assert.Equal(t, []string{"2019-04-17 08:00:00 6640", "2026-06-01 02:06:01 2"},
		storetest.Rows(t, db, "SELECT toString(query_time, 'UTC') AS t, uniqExact(network, prefix_len) FROM prefixes GROUP BY t ORDER BY t"))
}

const whoisDump = "% This file was generated at Mon Jun  1 02:06:01 UTC 2026.\n" +
	"1\t192.0.2.0/24\t30\n2\t192.0.2.0/24\t1\n{3,4}\t2001:db8::/32\t2\n% End of dump\n"

func TestLoadFiltersByPeers(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	dest, options := store.Destination{Table: "prefixes", Policy: store.Replace}, ripe.LoadOptions{Snapshot: dawn, MinPeers: 2}
	stats, err := ripe.Load(t.Context(), db, []string{file(t, "dump", whoisDump)}, dest, options)
	require.NoError(t, err)
	assert.Equal(t, []string{"1 30", "3 2", "4 2"}, storetest.Rows(t, db, "SELECT asn, peers FROM prefixes ORDER BY asn"))
	assert.EqualValues(t, 1, stats.Counts["origins left out as too few peers see them"])

	_, err = ripe.Load(t.Context(), db, []string{file(t, "pfx2as", "192.0.2.0\t24\t1\n")}, dest, options)
	require.ErrorContains(t, err, "pfx2as: the file does not say how many peers")
}

func TestLoadFromAURLKeepsItsCredentialsToItself(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "192.0.2.0/24 1\n") }))
	defer server.Close()
	url := strings.Replace(server.URL, "//", "//me:secret@", 1) + "/table-20260601.txt?key=secret-20200101"
	_, err := ripe.Load(t.Context(), db, []string{url}, store.Destination{Table: "prefixes"}, ripe.LoadOptions{})
	require.NoError(t, err)
	assert.Equal(t, []string{"1 ::ffff:192.0.2.0 24 4 2026-06-01 00:00:00"}, rowsOf(t, db, "prefixes"))
	history, err := db.History(t.Context(), "prefixes")
	require.NoError(t, err)
	assert.Equal(t, server.URL+"/table-20260601.txt", history[0].Source)
	assert.NotContains(t, fmt.Sprint(history), "secret")
}

func TestLoadRealFiles(t *testing.T) {
	testenv.Slow(t)
	db := storetest.Open(t)
	for want, names := range map[string][]string{
		"22234 119": {"RouteViewIPv4.incomplete.gz", "RouteViewIPv6.incomplete.gz"},
		"3119 119":  {"constructed/python3-protocol4.pickle.bz2"},
	} {
		for i, name := range names {
			names[i] = testenv.Shared(t, "data/prefixes/"+name)
		}
		_, err := ripe.Load(t.Context(), db, names, store.Destination{Table: "prefixes", Policy: store.Replace}, ripe.LoadOptions{Snapshot: dawn})
		require.NoError(t, err)
		assert.Equal(t, []string{want}, storetest.Rows(t, db, "SELECT uniqExact(network, prefix_len), uniqExactIf((network, prefix_len), ip_version = 6) FROM prefixes"))
	}
}
