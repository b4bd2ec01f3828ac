package mmdb

import (
	"archive/tar"
	"bytes"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// small is made up, and has its coordinates as strings, as older files of IPinfo's may.
func small(tb testing.TB) []byte {
	tb.Helper()
	database, err := os.ReadFile("testdata/small.mmdb")
	require.NoError(tb, err)
	return database
}

func all(t *testing.T, database []byte) (networks []Network, err error) {
	t.Helper()
	err = decode(t.Context(), database, func(n Network) error { networks = append(networks, n); return nil })
	return networks, err
}

func TestValuesAreReadByTheirType(t *testing.T) {
	networks, err := all(t, small(t))
	require.NoError(t, err)
	assert.Equal(t, []Network{{
		Prefix: netip.MustParsePrefix("0.0.0.0/1"), Country: "FR", City: "Paris", HasCoordinates: true, Latitude: 48.85, Longitude: 2.35,
		Snapshot: time.Date(2026, 6, 1, 8, 0, 0, 0, time.UTC),
	}}, networks)
	assert.Zero(t, record{Country: "France", Latitude: 48.85, ASN: "none"}.network())
	assert.Equal(t, Network{Country: "AU", ASN: 13335}, record{Country: "AU", ASN: "AS13335"}.network())
	assert.Equal(t, Network{HasCoordinates: true, Latitude: 48.85}, record{Latitude: float32(48.85), Longitude: 0.0}.network())
}

func TestCutFilesAndArchivesAreRefused(t *testing.T) {
	database := small(t)
	for n := range database {
		_, err := all(t, database[:n])
		require.Error(t, err, "cut at %d", n)
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	require.NoError(t, w.WriteHeader(&tar.Header{Name: "small.mmdb", Size: int64(len(database))}))
	_, err := w.Write(database)
	require.NoError(t, err)
	_, err = all(t, archive.Bytes())
	assert.ErrorContains(t, err, "unpack it")
}

func FuzzDecode(f *testing.F) {
	f.Add(small(f))
	f.Fuzz(func(t *testing.T, database []byte) {
		networks, _ := all(t, database)
		for _, n := range networks {
			require.True(t, n.Prefix.IsValid() && !n.Prefix.Addr().Is4In6() && n.Latitude >= -90 && n.Latitude <= 90, n)
		}
	})
}
