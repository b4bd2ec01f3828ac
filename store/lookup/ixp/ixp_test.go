package ixp_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/internal/testenv"
	"github.com/mpat-go/mpat/store/lookup/ixp"
)

// In these tables, each LAN has the id of the other exchange.
const (
	ix = `{"data": [{"id": 1, "name": "One", "city": "Paris", "country": "FR", "tech_email": "noc@example.org", "status": "ok"},
		{"id": 2, "name": "Two", "status": "ok", "updated": "2019-03-04T05:06:07Z"}, {"id": 3, "name": "Gone", "status": "deleted"}], "meta": {}}`
	ixlan    = `{"data": [{"id": 2, "ix_id": 1, "status": "ok"}, {"id": 1, "ix_id": 2, "status": "ok"}, {"id": 3, "ix_id": 3, "status": "ok"}]}`
	ixpfx    = `{"data": [{"ixlan_id": 2, "prefix": "185.1.0.1/24"}, {"ixlan_id": 1, "prefix": "2001:7f8::/64"}, {"ixlan_id": 3, "prefix": "185.3.0.0/24"}]}`
	netixlan = `{"data": [{"ix_id": 1, "asn": 9, "ipaddr4": "185.1.0.5", "operational": false}, {"ix_id": 1, "asn": 5, "ipaddr4": "185.1.0.5", "ipaddr6": null},
		{"ix_id": 2, "asn": 6, "ipaddr4": "185.9.0.6", "ipaddr6": "2001:07F8:0:0::0006", "operational": false}, {"ix_id": 2, "asn": 7, "ipaddr4": null}]}`
	dump = `{"poc": {"data": [{"name": "A contact", "phone": "1"}]}, "netixlan": ` + netixlan + `, "ix": ` + ix + `, "ixlan": ` + ixlan + `, "ixpfx": ` + ixpfx + `}`
)

func file(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func read(t *testing.T, paths ...string) (all []ixp.Network, counts map[string]int64, err error) {
	t.Helper()
	stats, err := mpat.Measure(t.Context(), func(ctx context.Context) error {
		for batch, err := range ixp.Files(paths...).Batches(ctx) {
			if all = append(all, batch...); err != nil {
				return err
			}
		}
		return nil
	})
	return all, stats.Counts, err
}

func TestTheTablesAndTheirCopyAreJoinedAlike(t *testing.T) {
	for date, paths := range map[string][]string{
		"2019-03-04": {file(t, "a", netixlan), file(t, "b", ixpfx), file(t, "c", "\ufeff"+ix), file(t, "d", ixlan+"\r\n\r\n")},
		"2022-06-01": {file(t, "peeringdb_2_dump_2022_06_01.json", dump)},
	} {
		networks, counts, err := read(t, paths...)
		require.NoError(t, err)
		var lines []string
		for _, n := range networks {
			lines = append(lines, strings.TrimSpace(fmt.Sprintln(n.Prefix, n.ASN, n.ExchangeID, n.Name, n.City, n.Country)))
			assert.Equal(t, date, n.Snapshot.Format(time.DateOnly))
		}
		assert.Equal(t, []string{
			"185.1.0.0/24 0 1 One Paris FR", "2001:7f8::/64 0 2 Two", "185.1.0.5/32 5 1 One Paris FR", "185.9.0.6/32 6 2 Two", "2001:7f8::6/128 6 2 Two",
		}, lines)
		assert.Equal(t, map[string]int64{
			"rows left out as their status is not ok": 1, "networks left out as their exchange is missing": 1,
			"networks left out as listed twice": 1, "members left out as they have no address": 1,
		}, counts)
	}
}

func TestCAIDAsList(t *testing.T) {
	networks, counts, err := read(t, testenv.Shared(t, "data/caida-ixps/ixs_202410.jsonl.gz"))
	require.NoError(t, err)
	assert.EqualValues(t, 3390, int64(len(networks))+counts["networks left out as private"]+counts["networks left out as listed twice"])
	assert.Positive(t, counts["networks left out as private"])
	assert.Positive(t, counts["prefixes that several exchanges list"])
	for _, n := range networks {
		require.False(t, addrs.IsPrivate(n.Prefix.Addr()), n)
	}
	assert.Equal(t, "185.1.254.0/24 1584 1-IX EU caida 2024-11-01 07:50:01 +0000 UTC\n",
		fmt.Sprintln(networks[0].Prefix, networks[0].ExchangeID, networks[0].Name, networks[0].Source, networks[0].Snapshot))

	networks, _, err = read(t, file(t, "ixs_202410.jsonl", `{"ix_id": 1, "prefixes": {"ipv4": ["185.1.0.0/24"]}}`))
	require.NoError(t, err)
	assert.Equal(t, "exchange 1 2024-10-01", networks[0].Name+" "+networks[0].Snapshot.Format(time.DateOnly))
}

func TestCAIDAsMembersJoinTheListOfTheirMonth(t *testing.T) {
	const members = `# {"date": "2024.11.01 09:00:00"}
		{"ix_id": 0, "asn": 5, "ipv4": ["185.1.0.5", "185.1.0.9"], "ipv6": ["2001:07F8::5"]}
		{"ix_id": 0, "asn": 6, "ipv4": "185.1.0.6", "ipv6": null}
		{"ix_id": 0, "asn": 7, "ipv4": ["185.1.0.9"], "ipv6": []}
		{"ix_id": 0, "asn": 8, "ipv4": [], "ipv6": []}
		{"ix_id": 4, "asn": 9, "ipv4": ["185.4.0.9"]}`
	list := func(month, name string) string {
		return file(t, "ixs_"+month+".jsonl", `{"ix_id": 0, "name": "`+name+`", "prefixes": {"ipv4": ["185.1.0.0/24"]}}`)
	}
	networks, counts, err := read(t, list("202407", "July"), file(t, "ix-asns_202410.jsonl", members), list("202410", "October"))
	require.NoError(t, err)
	var lines []string
	for _, n := range networks {
		lines = append(lines, fmt.Sprint(n.Prefix, " ", n.ASN, " ", n.Name, " ", n.Snapshot.Format(time.DateOnly)))
	}
	assert.Equal(t, []string{
		"185.1.0.0/24 0 July 2024-07-01", "185.1.0.0/24 0 October 2024-10-01",
		"185.1.0.5/32 5 October 2024-10-01", "2001:7f8::5/128 5 October 2024-10-01", "185.1.0.6/32 6 October 2024-10-01",
	}, lines)
	assert.Equal(t, map[string]int64{
		"addresses left out as several members claim them": 1, "members left out as they have no address": 1, "networks left out as their exchange is missing": 1,
	}, counts)

	_, _, err = read(t, list("202407", "July"), file(t, "ix-asns_202410.jsonl", members))
	assert.ErrorContains(t, err, "ix-asns_202410.jsonl: CAIDA's ix-asns has only the members")
}

func TestBadFilesAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		"":                                  "neither",
		"<html>":                            "neither",
		dump + "x":                          "neither",
		`{"ix_id": 1, "asn": 2}`:            "neither",
		`{"data": [{"asn": 1, "id": 1}]}`:   "neither",
		`{"meta": {"error": "Throttled"}}`:  `PeeringDB answered "Throttled"`,
		ix:                                  "no rows of PeeringDB's ixlan, ixpfx, netixlan",
		strings.Replace(dump, "/64", "", 1): `row 2: key "prefix": "2001:7f8::" is not a prefix`,
		`{"data": [{"id": 1, "name": "A facility", "address1": ""}]}`: "neither",
	} {
		_, _, err := read(t, file(t, "bad.json", content))
		assert.ErrorContains(t, err, want, content)
		assert.ErrorContains(t, err, "bad.json")
	}
	_, _, err := read(t, file(t, "a", ix), file(t, "b", ix))
	require.ErrorContains(t, err, "table ix too")
	for n := range len(dump) {
		_, err := ixp.Read(t.Context(), strings.NewReader(dump[:n]))
		require.Error(t, err, "cut at %d", n)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(dump)
	f.Add("# {\"date\": \"2024.11.01 07:50:01\"}\n" + `{"ix_id": 1, "city": ["A"], "prefixes": {"ipv4": ["185.1.0.0/24"]}}`)
	f.Add(`{"ix_id": 1, "prefixes": {"ipv4": ["185.1.0.0/24"]}} {"ix_id": 1, "asn": 5, "ipv4": ["185.1.0.5"], "ipv6": "2001:7f8::5"}`)
	f.Fuzz(func(t *testing.T, content string) {
		networks, _ := ixp.Read(t.Context(), strings.NewReader(content))
		for _, n := range networks {
			require.True(t, n.Prefix.IsValid() && n.Prefix == n.Prefix.Masked() && n.Name != "" && !addrs.IsPrivate(n.Prefix.Addr()), n)
		}
	})
}
