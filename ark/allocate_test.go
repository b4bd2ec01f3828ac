package ark_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/ripe/rib"
)

func monitorsIn(asns ...string) (monitors []ark.Monitor) {
	for i, asn := range asns {
		monitors = append(monitors, ark.Monitor{Name: fmt.Sprintf("m%d-zz", i), ASN: asn})
	}
	return monitors
}

func TestAllocateFakeIPs(t *testing.T) {
	for name, c := range map[string]struct{ routes, asns, want string }{
		"as the script":           {"9.0.0.0/8 1; 8.1.1.0/24 1; 8.1.0.0/24 1", "1 1 2 n/a", "8.1.0.1 8.1.0.2 - -"},
		"both families":           {"8.0.0.0/8 1; 2a00::/32 1; 2a01::/32 2; fc00::/48 1", "1 1 2", "8.0.0.1+2a00::1 8.0.0.2+2a00::2 2a01::1"},
		"no room":                 {"8.0.0.1/32 1; 8.0.0.2/31 1; 9.0.0.0/24 1", "1", "9.0.0.1"},
		"used up":                 {"8.0.0.0/30 1; 9.0.0.0/30 1", "1 1 1 1 1", "8.0.0.1 8.0.0.2 9.0.0.1 9.0.0.2 -"},
		"more specific":           {"8.0.0.0/8 1; 8.0.0.0/9 2; 8.128.0.0/32 3", "1 2", "8.128.0.1 8.0.0.1"},
		"all covered":             {"8.0.0.0/23 1; 8.0.0.0/24 2; 8.0.1.0/24 3,4; 9.0.0.0/8 1", "1 3", "9.0.0.1 -"},
		"private":                 {"10.0.0.0/24 1; 100.64.0.0/24 1; 224.0.0.0/24 1; 9.0.0.0/8 1; 10.0.0.0/8 2", "1 2", "9.0.0.1 -"},
		"partly private":          {"10.0.0.0/7 1", "1", "11.0.0.0"},
		"several ASes":            {"8.0.0.0/30 1; 9.0.0.0/24 2", "7_2 1_2 1_2 1_2", "9.0.0.1 8.0.0.1 8.0.0.2 9.0.0.2"},
		"set of one":              {"8.0.0.0/24 {4237}", "4237", "8.0.0.1"},
		"several origins":         {"8.0.0.0/24 1_2; 9.0.0.0/8 1; 7.0.0.0/24 3_2", "1 2 3", "9.0.0.1 - 7.0.0.1"},
		"a route for each origin": {"8.0.0.0/24 1; 8.0.0.0/24 2; 9.0.0.0/8 1; 8.0.0.0/24 3", "1 2 3", "9.0.0.1 8.0.0.1 8.0.0.2"},
		"default route":           {"0.0.0.0/0 1", "1", "-"},
		"spellings":               {"8.0.0.0/24 1103", "AS1103 as1103 1103.0", "8.0.0.1 8.0.0.2 8.0.0.3"},
	} {
		t.Run(name, func(t *testing.T) {
			routes := rib.Files(textFile(t, strings.NewReplacer("/", " ", ";", "\n").Replace(c.routes+";")))
			fakes, stats, err := ark.AllocateFakeIPs(t.Context(), monitorsIn(strings.Fields(c.asns)...), routes)
			require.NoError(t, err)
			var got []string
			var withoutIPv4 int64
			for _, fake := range fakes {
				both := strings.ReplaceAll(fake.IPv4.String()+"+"+fake.IPv6.String(), "invalid IP", "")
				got = append(got, cmp.Or(strings.Trim(both, "+"), "-"))
				if !fake.IPv4.IsValid() {
					withoutIPv4++
				}
			}
			assert.Equal(t, c.want, strings.Join(got, " "))
			assert.Equal(t, withoutIPv4, stats.Counts["monitors without an AS number"]+stats.Counts["monitors whose AS has no usable IPv4 prefix"])
		})
	}
}

func TestGarbledASNumbersAreRefused(t *testing.T) {
	for _, asn := range []string{"1,103", "1.103", "1.97288E+05", "4294967296", "#N/A"} {
		_, _, err := ark.AllocateFakeIPs(t.Context(), monitorsIn(asn), mpat.Items[rib.Route]())
		assert.ErrorContains(t, err, fmt.Sprintf("the AS number of m0-zz is %q", asn))
	}
}

// checkAllocation compares with a linear scan, and returns the number of addresses.
func checkAllocation(t *testing.T, monitors []ark.Monitor, routes []rib.Route) int {
	fakes, _, err := ark.AllocateFakeIPs(t.Context(), monitors, mpat.Items(routes...))
	require.NoError(t, err)
	require.Len(t, fakes, len(monitors))
	seen := map[netip.Addr]bool{}
	for i, fake := range fakes {
		for _, addr := range slices.DeleteFunc([]netip.Addr{fake.IPv4, fake.IPv6}, func(a netip.Addr) bool { return !a.IsValid() }) {
			var longest rib.Route
			for _, route := range routes {
				if route.Prefix.Contains(addr) && route.Prefix.Bits() > longest.Prefix.Bits() {
					longest = route
				}
			}
			require.Contains(t, monitors[i].ASNs(), longest.Origins[0], addr)
			require.False(t, seen[addr] || addrs.IsPrivate(addr) || addr == longest.Prefix.Addr() || !longest.Prefix.Contains(addr.Next()), addr)
			seen[addr] = true
		}
	}
	slices.Reverse(routes)
	again, _, err := ark.AllocateFakeIPs(t.Context(), monitors, mpat.Items(routes...))
	require.NoError(t, err)
	require.Equal(t, fakes, again, "the order of the routes must not matter")
	return len(seen)
}

func TestAllocationInCrowdedTables(t *testing.T) {
	random, total := rand.New(rand.NewPCG(1, 2)), 0
	for range 100 {
		origins := map[netip.Prefix]uint32{}
		for range 40 {
			addr := netip.AddrFrom4([4]byte{192, 0, byte(1 + random.IntN(2)), byte(random.IntN(256))}) // 192.0.2.0/24 is private
			origins[netip.PrefixFrom(addr, 22+random.IntN(11)).Masked()] = 1 + random.Uint32N(4)
		}
		var routes []rib.Route
		for prefix, asn := range origins {
			routes = append(routes, rib.Route{Prefix: prefix, Origins: []uint32{asn}})
		}
		total += checkAllocation(t, monitorsIn(slices.Repeat([]string{"1", "2", "3_1"}, 20)...), routes)
	}
	assert.Greater(t, total, 3000)
}

func TestAllocationOnRealRoutes(t *testing.T) {
	monitors, _, err := ark.ReadMonitors(t.Context(), testenv.Shared(t, "data/monitors/ark-monitors-20160322.txt"))
	require.NoError(t, err)
	sample := testenv.Shared(t, "data/prefixes") + "/RouteViewIPv"
	routes, err := mpat.Collect(t.Context(), rib.Files(sample+"4.incomplete.gz", sample+"6.incomplete.gz"))
	require.NoError(t, err)
	assert.Greater(t, checkAllocation(t, monitors, routes), 29)
}
