package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
	"github.com/stretchr/testify/require"
)

// writePeeringDB writes PeeringDB's four tables in one file, as CAIDA's copy has them. Each exchange has 50 members.
func writePeeringDB(b *testing.B, path string, exchanges int) {
	type row = map[string]any
	rows := map[string][]row{}
	add := func(table string, r row) {
		r["id"], r["status"] = len(rows[table])+1, "ok"
		rows[table] = append(rows[table], r)
	}
	for id := 1; id <= exchanges; id++ {
		lan := fmt.Sprintf("80.%d.%d.", id>>8, id&255)
		add("ix", row{"name": fmt.Sprint("Exchange ", id), "city": "Frankfurt", "country": "DE"})
		add("ixlan", row{"ix_id": id})
		add("ixpfx", row{"ixlan_id": id, "prefix": lan + "0/24"})
		for member := 1; member <= 50; member++ {
			add("netixlan", row{"ix_id": id, "ixlan_id": id, "asn": id*member%60000 + 1, "ipaddr4": fmt.Sprint(lan, member), "operational": true})
		}
	}
	tables := map[string]row{}
	for name, data := range rows {
		tables[name] = row{"meta": row{"generated": 1780300000}, "data": data}
	}
	text, err := json.Marshal(tables)
	require.NoError(b, errors.Join(err, os.WriteFile(path, text, 0o600)))
}

// writeLocations writes an .mmdb file in MaxMind's layout. Each network is a /24 in one of 50,000 cities.
func writeLocations(b *testing.B, path string, networks int) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "City", IncludeReservedNetworks: true})
	require.NoError(b, err)
	random := rand.New(rand.NewPCG(uint64(*seed), 0))
	for i := range networks {
		city := random.IntN(50_000)
		network := &net.IPNet{IP: net.IP{byte(11 + i>>16), byte(i >> 8), byte(i), 0}, Mask: net.CIDRMask(24, 32)}
		require.NoError(b, tree.Insert(network, mmdbtype.Map{
			"country":  mmdbtype.Map{"iso_code": mmdbtype.String([]string{"FR", "DE", "US"}[city%3])},
			"city":     mmdbtype.Map{"names": mmdbtype.Map{"en": mmdbtype.String(fmt.Sprint("City ", city))}},
			"location": mmdbtype.Map{"latitude": mmdbtype.Float64(city%180 - 90), "longitude": mmdbtype.Float64(city%360 - 180)},
		}))
	}
	file, err := os.Create(path)
	require.NoError(b, err)
	_, err = tree.WriteTo(file)
	require.NoError(b, errors.Join(err, file.Close()))
}
