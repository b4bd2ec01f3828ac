// Package ixp reads lists of Internet exchanges, with their prefixes and their members' addresses.
//
// It recognises three formats by their content. The files may be compressed.
//
//   - PeeringDB's tables ix, ixlan, ixpfx and netixlan as its API returns them, in one file each.
//   - CAIDA's daily copy of PeeringDB, which has all tables in one file.
//   - CAIDA's list of exchanges, ixs_YYYYMM.jsonl, with or without its members in ix-asns_YYYYMM.jsonl.
//
// Only the fields of a [Network] are read, so no contact details are kept.
package ixp

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
)

// The values of [Network.Source].
const (
	PeeringDB = "peeringdb"
	CAIDA     = "caida"
)

// A Network is a prefix of an exchange, or the single address of a member's router at the exchange.
type Network struct {
	Prefix netip.Prefix
	ASN    uint32 // of the member; 0 for the exchange's own prefix

	ExchangeID          uint32 // the exchange's number in the source
	Name, City, Country string
	Source              string

	// Snapshot is the time that the file's content states, or else the date in the file's name, or else the latest
	// update time of a PeeringDB row. It is zero if none of these is known.
	Snapshot time.Time
}

// Files is a source of the networks in some files, with one batch for each snapshot. A location is a path or an http(s)
// URL. PeeringDB's four tables together make one snapshot. So do CAIDA's ixs and ix-asns files with the same month in
// their names, and so does each of CAIDA's copies of PeeringDB.
//
// Files leaves out and counts private addresses, and rows whose status is not "ok" or whose exchange is missing. A
// prefix that several exchanges list is emitted once for each of them.
func Files(locations ...string) mpat.Source[Network] {
	return mpat.SourceFunc[Network](func(ctx context.Context, emit func([]Network) error) error {
		emitAll := func(t *tables) error {
			networks, err := t.networks(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", strings.Join(files.Names(t.locations), ", "), err)
			}
			return emit(networks)
		}
		var (
			answers tables   // the tables from PeeringDB's API
			lists   []tables // CAIDA's lists, one element for each month
		)
		for _, location := range locations {
			file := tables{named: timeInName(location), locations: []string{location}}
			if err := files.Read(ctx, location, file.read); err != nil {
				return err
			}
			var err error
			switch {
			case len(file.rows) > 1:
				err = emitAll(&file)
			case file.rows[listTable] == nil && file.rows[membersTable] == nil:
				err = files.Named(location, answers.merge(&file))
			default:
				lists = addList(lists, file)
			}
			if err != nil {
				return err
			}
		}
		if answers.rows != nil {
			lists = append(lists, answers)
		}
		for i := range lists {
			if err := emitAll(&lists[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

// addList merges an ixs or ix-asns file with its counterpart of the same month, or else adds it as a new snapshot.
// Lists of different months must stay apart, because CAIDA may renumber the exchanges.
func addList(lists []tables, file tables) []tables {
	for i := range lists {
		if lists[i].named.Equal(file.named) && lists[i].merge(&file) == nil {
			return lists
		}
	}
	return append(lists, file)
}

// timeInName is [files.TimeInName], extended to CAIDA's names, such as peeringdb_2_dump_2022_06_01.json and ixs_202410.jsonl.
func timeInName(location string) time.Time {
	name := strings.ReplaceAll(files.Name(location), "_", "-")
	if t := files.TimeInName(name); !t.IsZero() {
		return t
	}
	return files.TimeInName(strings.Replace(name, ".jsonl", "01.jsonl", 1))
}

// Read gives the networks of one snapshot, from the uncompressed content of one of CAIDA's files.
func Read(ctx context.Context, content io.Reader) ([]Network, error) {
	var t tables
	if err := t.read(content); err != nil {
		return nil, err
	}
	return t.networks(ctx)
}
