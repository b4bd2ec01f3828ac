package lookup_test

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/cidr"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
	"github.com/mpat-go/mpat/store/lookup/mmdb"
	"github.com/mpat-go/mpat/store/storetest"
)

var toExchanges = store.Destination{Table: "exchanges", Policy: store.Append}

func TestLoadPeeringDB(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db := storetest.Open(t)
	var paths []string
	for _, table := range []string{"ix", "ixlan", "ixpfx", "netixlan"} {
		paths = append(paths, testenv.Shared(t, "data/peeringdb/"+table+".json.gz"))
	}
	stats, err := lookup.LoadExchanges(t.Context(), db, paths, toExchanges, lookup.LoadOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, 1918+79023-1, stats.Written+stats.Counts["networks left out as private"])
	assert.EqualValues(t, 1, stats.Counts["networks left out as their exchange is missing"], "the LAN of 123.253.184.0/24")
	assert.EqualValues(t, 219, stats.Counts["members left out as they have no address"])

	set := open(t, db, lookup.Tables{Exchanges: "exchanges"}, lookup.Options{})
	var found []string
	for _, a := range find(t, set, "206.126.236.160", "2001:504:0:2:0:1:2322:1", "206.126.239.255", "8.8.8.8") {
		found = append(found, fmt.Sprint(a.Exchange, " ", a.Member))
	}
	assert.Equal(t, []string{"Equinix Ashburn 12322", "Equinix Ashburn 12322", "Equinix Ashburn 0", " 0"}, found)
	assert.Equal(t, []string{"0"}, storetest.Rows(t, db, "SELECT count() FROM exchanges WHERE asn BETWEEN 1 AND 64511 AND asn != "+set.Member("network")),
		"also the members outside their exchange's prefixes are found")
}

func TestAppendedListsAreStoredOnce(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db, path := storetest.Open(t), filepath.Join(t.TempDir(), "latest.jsonl")
	load := func(comment, name string) ([]string, error) {
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "# %s\n"+`{"ix_id": 1, "name": %q, "prefixes": {"ipv4": ["185.1.0.0/24"]}}`, comment, name), 0o600))
		_, err := lookup.LoadExchanges(t.Context(), db, []string{path}, toExchanges, lookup.LoadOptions{})
		return storetest.Rows(t, db, "SELECT name FROM exchanges ORDER BY query_time, name"), err
	}
	for _, step := range []struct{ day, name, want string }{
		{"01", "A", "[A]"}, {"01", "A", "[A]"}, {"01", "B", "[B]"}, {"02", "C", "[B C]"}, {"01", "B", "[B C]"},
	} {
		names, err := load(`{"date": "2026.06.`+step.day+` 00:00:00"}`, step.name)
		require.NoError(t, err)
		assert.Equal(t, step.want, fmt.Sprint(names))
	}
	_, err := load("undated", "D")
	assert.ErrorContains(t, err, "give the snapshot's time")
}

func TestLocationsAgreeWithMmdblookup(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	db, tool := storetest.Open(t), testenv.Tool(t, "mmdblookup")
	for name, keys := range map[string][][]string{
		"GeoLite2-City-Test":    {{"country", "iso_code"}, {"city", "names", "en"}, {"location", "latitude"}, {"location", "longitude"}},
		"ipinfo_lite_sample":    {{"country_code"}},
		"ip_country_asn_sample": {{"country"}},
	} {
		path := testenv.Shared(t, "data/mmdb/"+name+".mmdb")
		dest := store.Destination{Table: name, Policy: store.Append}
		_, err := lookup.LoadLocations(t.Context(), db, path, dest, lookup.LoadOptions{})
		require.NoError(t, err)
		again, err := lookup.LoadLocations(t.Context(), db, path, dest, lookup.LoadOptions{})
		require.NoError(t, err)
		assert.Zero(t, again.Written)

		asked := []string{"81.2.69.160", "1.128.0.1", "1.0.0.1"} // the first is registered in one country and located in another
		for networks, err := range mmdb.File(path).Batches(t.Context()) {
			require.NoError(t, err)
			for some := range slices.Chunk(networks, len(networks)/8+1) {
				asked = append(asked, some[0].Prefix.Addr().String(), cidr.Last(some[0].Prefix).Next().String())
			}
		}
		for i, a := range find(t, open(t, db, lookup.Tables{Locations: name}, lookup.Options{}), asked...) {
			got := []string{a.Country, a.City, "", ""}
			if a.Latitude != nil {
				got[2], got[3] = fmt.Sprintf("%f", *a.Latitude), fmt.Sprintf("%f", *a.Longitude)
			}
			for k, key := range keys {
				assert.Equal(t, mmdblookup(t, tool, path, netip.MustParseAddr(asked[i]), key), got[k], "%s: %v of %s", name, key, asked[i])
			}
		}
	}
}

var printedValue = regexp.MustCompile(`^\s*"?(.*?)"? <(?:utf8_string|double)>`)

// mmdblookup runs the tool of that name. It returns "" if the tool fails, as it does for a missing record or key.
func mmdblookup(t *testing.T, tool, path string, addr netip.Addr, key []string) string {
	t.Helper()
	out, _ := exec.CommandContext(t.Context(), tool, append([]string{"--file", path, "--ip", addr.String()}, key...)...).Output()
	if match := printedValue.FindSubmatch(out); match != nil {
		return string(match[1])
	}
	return ""
}

func TestADatabaseOfASesPlacesNothing(t *testing.T) {
	t.Parallel()
	db := storetest.Open(t)
	var notes strings.Builder
	ctx := mpat.WithProgress(t.Context(), mpat.ProgressOptions{Report: func(p mpat.Progress) { notes.WriteString(p.Note) }})
	_, err := lookup.LoadLocations(ctx, db, testenv.Shared(t, "data/mmdb/GeoLite2-ASN-Test.mmdb"), store.Destination{Table: "ases"}, lookup.LoadOptions{Snapshot: dawn})
	require.NoError(t, err)
	assert.Contains(t, notes.String(), `"GeoLite2-ASN", has ASes but no country, city or coordinates`)
	assert.Equal(t, []string{fmt.Sprint("1221 ", dawn.Unix())}, storetest.Rows(t, db, "SELECT asn, toUInt32(query_time) FROM ases WHERE network = toIPv6('1.128.0.0')"))
	_, err = lookup.Open(t.Context(), db, lookup.Tables{Locations: "ases"}, lookup.Options{})
	assert.ErrorContains(t, err, "the table has no country, city or coordinates")
}
