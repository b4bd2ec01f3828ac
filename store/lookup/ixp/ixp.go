// Package ixp reads lists of Internet exchanges, with their prefixes and their members' addresses.
//
// It knows three forms by their content, plain or compressed:
//
//   - PeeringDB's tables ix, ixlan, ixpfx and netixlan, each an answer of its API in a file of its own.
//   - CAIDA's daily copy of PeeringDB, which has all tables in one file.
//   - CAIDA's list of exchanges, ixs_YYYYMM.jsonl, with or without its members in ix-asns_YYYYMM.jsonl.
//
// Only the fields of a [Network] are kept, so contact details never are.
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

// A Network is a prefix of an exchange, or the one address of a member's router there.
type Network struct {
	Prefix netip.Prefix
	ASN    uint32 // of the member; 0 for the exchange's own prefix

	ExchangeID          uint32 // as the source numbers exchanges
	Name, City, Country string
	Source              string

	// Snapshot is the time that the content states, or else the date in the file's name, or
	// else when a row of PeeringDB's was last updated. It is zero if there is none of these.
	Snapshot time.Time
}

// Files is a source with one batch for each snapshot. PeeringDB's four tables make one
// snapshot together, and so do CAIDA's ixs and ix-asns with the same month in their names.
// Each of CAIDA's copies of PeeringDB is one. A location is a path or an http(s) URL.
//
// It leaves out and counts private addresses, and rows whose status is not "ok" or whose
// exchange is missing. A prefix that several exchanges list is given for each.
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
			answers tables   // of PeeringDB's
			lists   []tables // of CAIDA's, by month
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

// addList joins one of CAIDA's lists with the other of its month, or else adds it as a snapshot of its own.
// Lists of different months must stay apart, since CAIDA may number the exchanges anew.
func addList(lists []tables, file tables) []tables {
	for i := range lists {
		if lists[i].named.Equal(file.named) && lists[i].merge(&file) == nil {
			return lists
		}
	}
	return append(lists, file)
}

// timeInName also reads CAIDA's spellings, peeringdb_2_dump_2022_06_01.json and ixs_202410.jsonl.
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
