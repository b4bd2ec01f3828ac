package ixp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/addrs"
)

// tables holds the rows of one snapshot, by table name. Its three times are the candidates for [Network.Snapshot], in
// order of preference.
type tables struct {
	rows                   map[string][]row
	stated, named, updated time.Time
	locations              []string // of the files
}

func (t *tables) merge(other *tables) error {
	if t.rows == nil {
		t.rows = map[string][]row{}
	}
	for name, rows := range other.rows {
		if t.rows[name] != nil {
			return fmt.Errorf("another file has the table %s too; load the files of one snapshot at a time", name)
		}
		t.rows[name] = rows
	}
	if other.rows[membersTable] != nil { // the snapshot's date is that of the list of exchanges, not of the members
		other.stated = t.stated
	} else if other.rows[listTable] != nil {
		t.stated = other.stated
	}
	t.locations = append(t.locations, other.locations...)
	t.stated, t.named, t.updated = latest(t.stated, other.stated), latest(t.named, other.named), latest(t.updated, other.updated)
	return nil
}

// networks joins the tables.
func (t *tables) networks(ctx context.Context) ([]Network, error) {
	j := joiner{snapshot: cmp.Or(t.stated, t.named, t.updated), counts: map[string]int64{}, seen: map[netip.Prefix][]uint32{}}
	missing := slices.DeleteFunc(slices.Clone(peeringDBTables), func(name string) bool { return t.rows[name] != nil })
	switch list := t.rows[listTable]; {
	case list == nil && t.rows[membersTable] != nil:
		return nil, errors.New("CAIDA's ix-asns has only the members; give it together with the ixs list of the same month")
	case list != nil && len(missing) == len(peeringDBTables):
		j.source = CAIDA
		exchanges := map[uint32]*row{}
		for _, line := range list {
			line.id, exchanges[line.exchangeID] = line.exchangeID, &line
			j.add(&line, line.prefixes, 0)
		}
		j.addMembers(exchanges, j.undisputed(t.rows[membersTable]))
	case len(missing) > 0:
		return nil, fmt.Errorf("no rows of PeeringDB's %s; give the tables ix, ixlan, ixpfx and netixlan together", strings.Join(missing, ", "))
	default:
		j.source = PeeringDB
		j.joinPeeringDB(t.rows)
	}
	for what, n := range j.counts {
		mpat.Count(ctx, what, n)
	}
	if len(j.networks) == 0 {
		return nil, errors.New("no exchange has a public prefix or address")
	}
	return j.networks, nil
}

// A joiner turns rows into networks.
type joiner struct {
	source   string
	snapshot time.Time
	networks []Network
	seen     map[netip.Prefix][]uint32 // for each prefix, the exchanges that list it, in ascending order
	counts   map[string]int64
}

func (j *joiner) joinPeeringDB(rows map[string][]row) {
	current := func(table string) []row {
		kept := slices.DeleteFunc(rows[table], func(r row) bool { return r.status != "ok" && r.status != "" })
		j.counts[InactiveRows] += int64(len(rows[table]) - len(kept))
		return kept
	}
	exchanges, ofLAN := map[uint32]*row{}, map[uint32]*row{}
	for _, exchange := range current("ix") {
		exchanges[exchange.id] = &exchange
	}
	for _, lan := range current("ixlan") {
		ofLAN[lan.id] = exchanges[lan.exchangeID]
	}
	for _, prefix := range current("ixpfx") {
		j.add(ofLAN[prefix.lanID], prefix.prefixes, 0)
	}
	j.addMembers(exchanges, current("netixlan"))
}

// undisputed removes the addresses that CAIDA's sources assign to more than one AS, because nothing shows which is right.
func (j *joiner) undisputed(members []row) (kept []row) {
	claimants, disputed := map[netip.Prefix]uint32{}, map[netip.Prefix]bool{}
	for _, member := range members {
		for _, address := range member.prefixes {
			if other, claimed := claimants[address]; claimed && other != member.asn {
				disputed[address] = true
			}
			claimants[address] = member.asn
		}
	}
	j.counts[DisputedAddresses] += int64(len(disputed))
	for _, member := range members {
		had := len(member.prefixes)
		member.prefixes = slices.DeleteFunc(member.prefixes, func(address netip.Prefix) bool { return disputed[address] })
		if had == 0 || len(member.prefixes) > 0 {
			kept = append(kept, member)
		}
	}
	return kept
}

// addMembers adds the members' addresses. Operational members go first, so they get any address that two members claim.
func (j *joiner) addMembers(exchanges map[uint32]*row, members []row) {
	for _, idle := range []bool{false, true} {
		for _, member := range members {
			if member.idle != idle {
				continue
			}
			if len(member.prefixes) == 0 {
				j.counts[MembersWithoutAddress]++
			}
			j.add(exchanges[member.exchangeID], member.prefixes, member.asn)
		}
	}
}

func (j *joiner) add(exchange *row, prefixes []netip.Prefix, asn uint32) {
	if exchange == nil {
		j.counts[NetworksWithoutExchange] += int64(len(prefixes))
		return
	}
	for _, prefix := range prefixes {
		others := j.seen[prefix]
		place, repeated := slices.BinarySearch(others, exchange.id)
		switch {
		case addrs.IsPrivate(prefix.Addr()):
			j.counts[PrivateNetworks]++
			continue
		case repeated, asn != 0 && others != nil:
			j.counts[RepeatedNetworks]++
			continue
		case len(others) == 1:
			j.counts[SharedPrefixes]++
		}
		j.seen[prefix] = slices.Insert(others, place, exchange.id)
		j.networks = append(j.networks, Network{
			Prefix: prefix, ASN: asn, ExchangeID: exchange.id, Name: cmp.Or(exchange.name, fmt.Sprint("exchange ", exchange.id)),
			City: exchange.city, Country: exchange.country, Source: j.source, Snapshot: j.snapshot,
		})
	}
}
