package ripe

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/lookup"
)

// DictionaryOptions configures a [Dictionary]. The zero value works.
type DictionaryOptions struct {
	// Name is the dictionary's name. The default is the table's name followed by "_origins".
	// An existing dictionary of that name is replaced, so choose another name if others may be
	// using it. Dots become underscores, because dictGet would read the text before a dot as a
	// database.
	Name string
	// Snapshot is a query_time in the table. It may be left zero if the table has only one
	// snapshot.
	Snapshot time.Time
	// AllRoutes lets default routes, reserved space, AS 0 and private AS numbers give origins too.
	AllRoutes bool
}

// A Dictionary is a ClickHouse dictionary that finds the origins of an address by longest
// prefix match. It holds one snapshot, does not follow later changes to the table, and stays
// in the server until it is dropped.
//
// It wraps a [lookup.Set] that has only prefixes and the option Keep. Use package lookup
// directly for exchanges, locations or several snapshots.
type Dictionary struct{ set *lookup.Set }

// NewDictionary creates and loads a dictionary of one snapshot in a prefix table. The table
// may have been written by the command mp.
//
// Files of IPv4 and of IPv6 routes are rarely dumped at the same hour. So if the snapshot has
// only one address family, the dictionary adds the nearest snapshot that has only the other
// family, provided it is less than a day away. This is announced.
func NewDictionary(ctx context.Context, db *store.Store, table string, options DictionaryOptions) (*Dictionary, error) {
	if table == "" {
		return nil, errors.New("a dictionary needs a table of prefixes")
	}
	set, err := lookup.Open(ctx, db, lookup.Tables{Prefixes: table},
		lookup.Options{Keep: true, OriginsName: options.Name, Snapshot: options.Snapshot, AllRoutes: options.AllRoutes})
	if err != nil {
		return nil, err
	}
	return &Dictionary{set}, nil
}

// String names the table and the snapshot. Dictionaries of different rows have different
// strings.
func (d *Dictionary) String() string { return strings.TrimPrefix(d.set.String(), "origins from ") }

// Name is the dictionary's name in the store's database.
func (d *Dictionary) Name() string { return d.set.Names()[0] }

// Table is the name of the table that the dictionary was made of.
func (d *Dictionary) Table() string { return d.set.Table() }

// Snapshots gives the query_time of each family's prefixes; it is zero for a
// family that the dictionary lacks.
func (d *Dictionary) Snapshots() (ipv4, ipv6 time.Time) { return d.set.PrefixSnapshots(time.Time{}) }

// Origins returns an SQL expression for the sorted Array(UInt32) of the origins of addr, which
// is an SQL expression too. See [lookup.Set.Origins].
func (d *Dictionary) Origins(addr string) string { return d.set.Origins(addr) }

// Drop removes the dictionary, if it is still there, and frees its memory.
func (d *Dictionary) Drop(ctx context.Context) error { return d.set.Drop(ctx) }
