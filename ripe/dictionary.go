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
	// Name is the dictionary's, default the table's with "_origins" added. A
	// dictionary of that name is replaced, so give a private one its own name.
	// Dots become underscores, as dictGet would take them for a database's name.
	Name string
	// Snapshot is a query_time in the table. It may be left out if there is one only.
	Snapshot time.Time
	// AllRoutes lets default routes, reserved space, AS 0 and private AS numbers give origins too.
	AllRoutes bool
}

// A Dictionary finds the origins of an address by longest match, in the server. It
// holds one snapshot as it was when it was made, and lasts until it is dropped.
//
// It is a kept [lookup.Set] of prefixes alone. Use that package for exchanges,
// locations or several snapshots.
type Dictionary struct{ set *lookup.Set }

// NewDictionary makes a dictionary of one snapshot in a prefix table, which may
// be one of mp's, and loads it.
//
// Files of IPv4 and of IPv6 routes are rarely dumped at the same hour. So a
// query_time that has only one family is completed by the nearest one, less than
// a day away, that has only the other, and this is announced.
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

// String names the table and the snapshot, and differs whenever the rows do.
func (d *Dictionary) String() string { return strings.TrimPrefix(d.set.String(), "origins from ") }

// Name is the dictionary's name in the store's database.
func (d *Dictionary) Name() string { return d.set.Names()[0] }

// Table is the name of the table that the dictionary was made of.
func (d *Dictionary) Table() string { return d.set.Table() }

// Snapshots gives the query_time of each family's prefixes; it is zero for a
// family that the dictionary lacks.
func (d *Dictionary) Snapshots() (ipv4, ipv6 time.Time) { return d.set.PrefixSnapshots(time.Time{}) }

// Origins is an SQL expression for the sorted Array(UInt32) of an address's origins. See [lookup.Set.Origins].
func (d *Dictionary) Origins(addr string) string { return d.set.Origins(addr) }

// Drop removes the dictionary, if it is still there, and frees its memory.
func (d *Dictionary) Drop(ctx context.Context) error { return d.set.Drop(ctx) }
