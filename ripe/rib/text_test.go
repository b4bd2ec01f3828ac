package rib

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/testenv"
)

const risHeader = "%\n% This file was generated at Mon Jun  1 12:00:00 UTC 2026.\n\n"

// textTables has a sample of each text format. Each sample has an IPv4-mapped prefix, and a
// prefix with two origins.
var textTables = map[string]struct {
	content, want string
	snapshot      time.Time
}{
	"pfx2as": {
		content: "::ffff:1.0.0.0\t120\t13335\n2001:db8::\t32\t64497_64496\n",
		want:    "1.0.0.0/24 [13335] [] []; 2001:db8::/32 [64497 64496] [] []",
	},
	"pyasn": {
		content:  "; IP-ASN32-DAT file\n; Original source: x\n; Original file : data/rib.20260601.1200.bz2\n; \n2001:db8::/32\t64497\n::ffff:1.0.0.0/120\t13335\n2001:db8::/32\t64496\n",
		want:     "1.0.0.0/24 [13335] [] []; 2001:db8::/32 [64496 64497] [] []",
		snapshot: noon,
	},
	"table.txt": {
		content: "::ffff:1.0.0.0/120 13335\n2001:db8::/32 64497\n2001:db8::/32 64496\n",
		want:    "1.0.0.0/24 [13335] [] []; 2001:db8::/32 [64496 64497] [] []",
	},
	"RIS whois": {
		content:  risHeader + "{7,64496}\t2001:db8::/32\t2\n13335\t::ffff:1.0.0.0/120\t300\n64496\t2001:db8::/32\t1\n{64497}\t2001:db8::/32\t40\n% End of dump\n",
		want:     "1.0.0.0/24 [13335] [] [300]; 2001:db8::/32 [64497 64496] [7] [40 3 2]",
		snapshot: noon,
	},
	"table.jsonl": {
		content: `{"CIDR":"::ffff:1.0.0.0/120","ASN":13335,"Hits":300}` + "\n" + `{"CIDR":"2001:db8::/32","ASN":64496,"Hits":1}` + "\n" + `{"Hits": 40, "ASN": 64497, "CIDR": "2001:db8::/32"}` + "\n",
		want:    "1.0.0.0/24 [13335] [] [300]; 2001:db8::/32 [64497 64496] [] [40 1]",
	},
}

func TestTextTablesHoweverSaved(t *testing.T) {
	for name, c := range textTables {
		utf16, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String("\r\n" + c.content)
		require.NoError(t, err)
		for _, content := range []string{
			c.content, "\uFEFF" + c.content, utf16, strings.ReplaceAll(c.content, "\t", ";"),
			strings.ReplaceAll(c.content, "\n", " \r\n\t\t\r\n"), strings.ReplaceAll(c.content, "\n", "\r"),
		} {
			assert.Equal(t, c.want, summary(t, content), "%s: %q", name, content)
		}
		assert.Equal(t, c.want+"; 2 lines of headings above a table", summary(t, "Routes of 1 June\nprefix,origin\n"+c.content), name)
		routes, err := parse(c.content)
		require.NoError(t, err)
		assert.Equal(t, c.snapshot, routes[0].Snapshot, name)
	}
	assert.Equal(t, "1.0.0.0/24 [] [4 5] []", summary(t, "1.0.0.0,24,\"4,5\"\n,,\n"))
}

func TestTextCutWithinALineIsAnError(t *testing.T) {
	for name, c := range textTables {
		for cut := 1; cut < len(c.content); cut++ {
			content := c.content[:cut]
			whole := strings.HasSuffix(content, "\n") || name == "table.jsonl" && strings.HasSuffix(content, "}")
			if name == "RIS whois" {
				whole = strings.HasSuffix(content, "End of dump")
			}
			routes, err := parse(content)
			if !whole {
				require.Error(t, err, "%s: %q", name, content)
			}
			assert.NotContains(t, fmt.Sprint(routes), "[133]")
		}
	}
}

func TestAFailedReadIsNotTakenForABadLine(t *testing.T) {
	content := strings.NewReader(strings.Repeat("1.0.0.0\t24\t13335\n", 5000) + "1.0")
	err := read(t.Context(), io.MultiReader(content, iotest.ErrReader(io.ErrUnexpectedEOF)), func(Route) error { return nil })
	assert.Equal(t, io.ErrUnexpectedEOF, err)
}

func TestBadTextTables(t *testing.T) {
	const ris = risHeader + "1\t1.0.0.0/8\t1\n"
	for _, c := range [][2]string{
		{"<html>\n", `unknown format (line 1 is "<html>"); the known ones are MRT, RIS whois dump, bgp.tools table.jsonl, pfx2as, py-radix pickle, pyasn`},
		{"TABLE_DUMP2|1|B|192.0.2.1|1|1.0.0.0/8|1 7|IGP\n", "unknown format"},
		{`{"type":"traceroute"}`, "unknown format"},
		{"\x00\x00\x00", "unknown format"},
		{"1.0.0.0\t24\t133", "line 1: the last line has no line end"},
		{"1.0.0.0\t24\t13335.0\n", `"13335.0" is not an AS number`},
		{"1.0.0.0\t24\t13.335\n", `"13.335" is not an AS number`},
		{"1.0.0.0\t24\t7,018\n", `"018" is not an AS number`},
		{"1.0.0.0/24\t15,169\n", `"15,169" is not an AS number`},
		{"1.0.0.0/24\t3.356\n", `"3.356" is not an AS number`},
		{"1.0.0.0/8 1\nTotal 1\n", `line 2: "Total" is not a prefix`},
		{"1\t1.0.0.0/8\tmany\n", `"many" is not a number of peers`},
		{ris, "cut short"},
		{ris + ris + "% End of dump\n", "line 6: the dump is cut short"},
		{ris + "% End of dump\n" + strings.Replace(ris, "2026", "2020", 1), "joins the dumps"},
		{`{"CIDR":"1.0.0.0/8","ASN":null}`, "line 1: the object has no ASN"},
		{`{"CIDR":"1.0.0.0/8","ASN":-1}`, `"-1" is not an AS number`},
	} {
		_, err := parse(c[0])
		assert.ErrorContains(t, err, c[1])
	}
}

func TestTextSamples(t *testing.T) {
	testenv.Slow(t)
	routes, err := mpat.Collect(t.Context(), Files(testenv.Shared(t, "data/prefix-tables/riswhoisdump.IPv6.gz")))
	require.NoError(t, err)
	assert.Equal(t, 200_420, len(routes), "all but ::ffff:0:0/96") //nolint:testifylint // a failure would print them all
	assert.Equal(t, "::/0 2022-05-27 02:06:01 +0000 UTC", fmt.Sprint(routes[0].Prefix, routes[0].Snapshot))
	assert.Len(t, routes[0].Origins, 46)

	stats, err := mpat.From(Files(testenv.Shared(t, "data/prefix-tables/ipasn_20140513.head.dat.gz"))).
		Run(t.Context(), mpat.SinkFunc[Route](func(context.Context, []Route) error { return nil }))
	require.NoError(t, err)
	assert.EqualValues(t, 20_000, stats.Written)
	assert.Equal(t, map[string]int64{"prefixes that a file's header counts but its lines lack": 492_621}, stats.Counts)
}
