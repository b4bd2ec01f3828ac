package rib

import (
	"bytes"
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
)

func parse(content string) (routes []Route, err error) {
	err = read(context.Background(), strings.NewReader(content), func(r Route) error {
		routes = append(routes, r)
		return nil
	})
	return routes, err
}

func route(prefix string, origins, set []uint32) Route {
	return Route{Prefix: netip.MustParsePrefix(prefix), Origins: origins, Set: set}
}

// Two trees of the same routes, laid out as Python 2 and Python 3 write them.
const (
	protocol2 = "\x80\x02cradix\nRadix\nq\x01)Rq\x02]q\x03(" +
		"U\x0a1.0.0.0/24q\x04}q\x05U\x02asq\x06U\x0513335q\x07s\x86q\x08" +
		"T\x0a\x00\x00\x001.0.4.0/22q\x09}q\x0a(h\x06U\x06{4237}q\x0bU\x04pathq\x0c]q\x0d(K\x01M\x02\x01eu\x86q\x0e" +
		"eU\x0d2001:200::/32r\x0f\x00\x00\x00}j\x06\x00\x00\x00U\x05{7,8}s\x86ab."
	protocol4 = "\x80\x04\x95\x00\x00\x00\x00\x00\x00\x00\x00\x8c\x05radix\x94\x8c\x05Radix\x94\x93\x94)R\x94]\x94(" +
		"\x8c\x0a1.0.0.0/24\x94}\x94\x8c\x02as\x94J\x17\x34\x00\x00s\x86\x94" +
		"X\x0a\x00\x00\x001.0.4.0/22\x94}\x94h\x07\x8c\x06{4237}\x94s\x86\x94" +
		"\x8c\x0d2001:200::/32\x94}\x94h\x07\x8c\x05{7,8}\x94s\x86\x94eb."
)

func TestPickles(t *testing.T) {
	for _, pickle := range []string{protocol2, protocol4} {
		routes, err := parse(pickle)
		require.NoError(t, err)
		assert.Equal(t, []Route{
			route("1.0.0.0/24", []uint32{13335}, nil),
			route("1.0.4.0/22", []uint32{4237}, nil), // an AS set with one member counts as that AS
			route("2001:200::/32", nil, []uint32{7, 8}),
		}, routes)
		for cut := 1; cut < len(pickle); cut++ {
			_, err := parse(pickle[:cut])
			require.ErrorContains(t, err, "unexpected EOF", "cut at %d", cut)
		}
	}
}

func TestPickleIsNeverExecuted(t *testing.T) {
	marker := filepath.Join(t.TempDir(), "made")
	for _, class := range []string{"cos\nmkdir\n", "\x8c\x02os\x8c\x05mkdir\x93"} {
		_, err := parse("\x80\x02" + class + "U" + string([]byte{byte(len(marker))}) + marker + "\x85R.")
		assert.ErrorContains(t, err, `the pickle refers to the class "os.mkdir", but only radix.Radix is read`)
	}
	assert.NoDirExists(t, marker)
}

func TestPfx2asKeepsEveryOrigin(t *testing.T) {
	routes, err := parse("# a comment\n1.0.0.0\t24\t13335\r\n\n1.2.4.0\t24\t24409_24151\n" +
		"2.0.0.0\t8\t47794,48695_47794\n3.0.0.9 8 3.10\n2001::\t32\t40179,65602\n")
	require.NoError(t, err)
	assert.Equal(t, []Route{
		route("1.0.0.0/24", []uint32{13335}, nil),
		route("1.2.4.0/24", []uint32{24409, 24151}, nil),
		route("2.0.0.0/8", []uint32{47794}, []uint32{48695}),
		route("3.0.0.0/8", []uint32{196618}, nil),
		route("2001::/32", nil, []uint32{40179, 65602}),
	}, routes)
}

func TestBadInputAndLimits(t *testing.T) {
	for want, content := range map[string]string{
		"holds no routes": "",
		`line 2: "1.0.0.0\t24" does not have the columns address, length, origins`: "1.0.0.0\t24\t1\n1.0.0.0\t24\n",
		`line 1: "1.0.0.0/33" is not a prefix`:                                     "1.0.0.0\t33\t1\n",
		`"4294967296" is not an AS number`:                                         "1.0.0.0\t24\t4294967296\n",
		"line 1 is over the limit of 64 KiB":                                       "1.0.0.0 24 " + strings.Repeat("1", maxText),
		"a string is over the limit of 64 KiB":                                     "\x80\x02X\xff\xff\xff\x7f",
		"the stack is over the limit":                                              "\x80\x02" + strings.Repeat("(", maxStack+1),
		"more data follows":                                                        protocol2 + protocol2,
		"offset 3: not the layout":                                                 "\x80\x02}.",
		"offset 6: not the layout":                                                 "\x80\x04\x8c\x01a\x94\x94",
	} {
		_, err := parse(content)
		assert.ErrorContains(t, err, want)
	}
}

func collectSample(t *testing.T, name string) []Route {
	routes, err := mpat.Collect(t.Context(), Files(testenv.Shared(t, "data/prefixes/"+name)))
	require.NoError(t, err)
	return routes
}

func TestSamples(t *testing.T) {
	testenv.Slow(t)
	for name, want := range map[string]struct{ routes, ipv6 int }{
		"rib.20030801.pickle.bz2":     {527, 0},
		"rib.20080501.pickle.bz2":     {256_219, 1109},
		"RouteViewIPv4.incomplete.gz": {22_115, 0},
		"RouteViewIPv6.incomplete.gz": {119, 119},
	} {
		routes, ipv6 := collectSample(t, name), 0
		for _, r := range routes {
			if r.Prefix.Addr().Is6() {
				ipv6++
			}
		}
		assert.Len(t, routes, want.routes, name)
		assert.Equal(t, want.ipv6, ipv6, name)
	}
}

func TestPython3PicklesMatchTheirSource(t *testing.T) {
	source := map[netip.Prefix]Route{}
	for _, r := range append(collectSample(t, "RouteViewIPv4.incomplete.gz")[:3000], collectSample(t, "RouteViewIPv6.incomplete.gz")...) {
		source[r.Prefix] = r
	}
	routes := collectSample(t, "constructed/python3-protocol2.pickle.bz2")
	require.Len(t, routes, len(source))
	require.Equal(t, routes, collectSample(t, "constructed/python3-protocol4.pickle.bz2"))
	for _, r := range routes {
		if want := source[r.Prefix]; r.Origins != nil {
			require.Equal(t, want.Origins[:1], r.Origins, r.Prefix)
		} else {
			require.Equal(t, want.Set, r.Set, r.Prefix)
		}
	}
}

func TestCutFileIsNamed(t *testing.T) {
	content, err := os.ReadFile(testenv.Shared(t, "data/prefixes/RouteViewIPv4.incomplete.gz"))
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "cut.gz")
	require.NoError(t, os.WriteFile(path, content[:len(content)/2], 0o600))
	_, err = mpat.Collect(t.Context(), Files(path))
	assert.ErrorContains(t, err, "cut.gz: unexpected EOF")
}

func TestMappedPrefixInAPickle(t *testing.T) {
	routes, err := parse(strings.Replace(protocol2, "U\x0a1.0.0.0/24", "U\x12::ffff:1.0.0.0/120", 1))
	require.NoError(t, err)
	assert.Equal(t, route("1.0.0.0/24", []uint32{13335}, nil), routes[0])
}

func checkRoute(t *testing.T, r Route) {
	t.Helper()
	require.True(t, r.Prefix.IsValid() && r.Prefix == r.Prefix.Masked() && !r.Prefix.Addr().Is4In6(), r.Prefix)
	ases := slices.Sorted(slices.Values(slices.Concat(r.Origins, r.Set)))
	require.NotEmpty(t, ases)
	require.Len(t, slices.Compact(slices.Clone(ases)), len(ases))
	require.True(t, r.Peers == nil || len(r.Peers) == len(ases))
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{protocol2, protocol4, "1.0.0.0\t24\t1_2,3\n"} {
		f.Add([]byte(seed))
	}
	for _, table := range textTables {
		f.Add([]byte(table.content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		_ = read(t.Context(), bytes.NewReader(content), func(r Route) error {
			checkRoute(t, r)
			return nil
		})
	})
}
