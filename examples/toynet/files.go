package toynet

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// WriteFiles creates the folder dir and writes two files into it. "20260601.pfx2as" is the
// routing table, in CAIDA's format. "peeringdb.json" describes the exchange, in the format of
// CAIDA's copy of PeeringDB.
func WriteFiles(dir string) error {
	exchange, err := json.MarshalIndent(peeringDB(), "", "  ")
	if err = errors.Join(err, os.MkdirAll(dir, 0o777)); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "20260601.pfx2as"), routingTable(), 0o666),
		os.WriteFile(filepath.Join(dir, "peeringdb.json"), exchange, 0o666),
	)
}

func routingTable() (text []byte) {
	for n := paris; n <= broadband; n++ {
		text = fmt.Appendf(text, "%s\t16\t%d\n", n.address(0, 0), n.asn())
	}
	return text
}

type object = map[string]any

func peeringDB() object {
	table := func(rows ...object) object {
		for i, row := range rows {
			row["id"], row["status"] = i+1, "ok"
		}
		return object{"meta": object{"generated": Day(0).Unix()}, "data": rows}
	}
	var members []object
	for _, n := range []network{paris, berlin, hosting} {
		members = append(members, object{"ix_id": 1, "ixlan_id": 1, "asn": n.asn(), "ipaddr4": n.exchangeAddress(), "operational": true})
	}
	return object{
		"ix":       table(object{"name": "Example-IX", "city": "Frankfurt", "country": "DE"}),
		"ixlan":    table(object{"ix_id": 1}),
		"ixpfx":    table(object{"ixlan_id": 1, "prefix": exchangeLAN}),
		"netixlan": table(members...),
	}
}
