package ripe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// DictionaryOptions configures a [Dictionary]. The zero value works.
type DictionaryOptions struct {
	// Name is the dictionary's, default the table's with "_origins" added. A
	// dictionary of that name is replaced, so give a private one its own name.
	// Dots become underscores, as dictGet would take them for a database's name.
	Name string
	// Snapshot is a query_time in the table. It may be left out if there is one only.
	Snapshot time.Time
}

// A Dictionary finds the origins of an address by longest match, in the server. It
// holds one snapshot as it was when it was made, and lasts until it is dropped.
//
// It is an IP_TRIE dictionary, which the server fills as its account "default". If
// that has a password, which the server would have to keep in its metadata, or may
// not read the table, it is a Join table. That gives the same answers more slowly.
type Dictionary struct {
	db       *store.Store
	name     string
	table    string
	snapshot snapshot
	checksum uint64 // of the snapshot's rows
	index    index
}

// NewDictionary makes a dictionary of one snapshot in a prefix table, which may
// be one of mp's, and loads it.
//
// Files of IPv4 and of IPv6 routes are rarely dumped at the same hour. So a
// query_time that has only one family is completed by the nearest one, less than
// a day away, that has only the other, and this is announced.
func NewDictionary(ctx context.Context, db *store.Store, table string, options DictionaryOptions) (*Dictionary, error) {
	name := strings.ReplaceAll(cmp.Or(options.Name, table+"_origins"), ".", "_")
	d := &Dictionary{db: db, name: name, table: table}
	if err := d.create(ctx, options); err != nil {
		return nil, fmt.Errorf("making a dictionary of %s: %w", schema.Quote(table), err)
	}
	return d, nil
}

func (d *Dictionary) create(ctx context.Context, options DictionaryOptions) error {
	table, err := d.db.Describe(ctx, d.table)
	if err != nil {
		return err
	}
	if err := schema.CheckReadable(Codec.Layout(), table); err != nil {
		return err
	}
	if d.snapshot, err = findSnapshot(ctx, d.db, d.table, options.Snapshot); err != nil {
		return err
	}
	var lengths join
	err = d.db.Conn().QueryRow(ctx, fmt.Sprintf("SELECT %s, groupUniqArrayIf(%s, %s), groupUniqArrayIf(%[2]s, NOT (%[3]s)) FROM %s",
		checksumSQL, bitsSQL, sqltext.IsIPv4("network"), d.rows())).Scan(&d.checksum, &lengths.ipv4, &lengths.ipv6)
	if err != nil {
		return err
	}
	if err := d.Drop(ctx); err != nil {
		return err
	}
	if err := d.load(ctx, trie{}); !isAccessError(err) {
		return err
	}
	mpat.Announce(ctx, "the server's account default cannot fill a dictionary; using a Join table, which is slower")
	return d.load(ctx, lengths)
}

// load leaves no dictionary that cannot be used.
func (d *Dictionary) load(ctx context.Context, index index) error {
	d.index = index
	err := d.db.Conn().Exec(ctx, index.create(d.qualified(d.name), d.rows()))
	if err == nil { // the server fills a trie when it is first used
		err = d.db.Conn().QueryRow(ctx, "SELECT "+d.Origins("'::'")).Scan(new([]uint32))
	}
	if err != nil {
		return errors.Join(err, d.Drop(context.WithoutCancel(ctx)))
	}
	return nil
}

// String names the table and the snapshot, and differs whenever the rows do.
func (d *Dictionary) String() string {
	when := d.snapshot.String()
	if ipv4, ipv6 := d.Snapshots(); !ipv4.IsZero() && !ipv6.IsZero() && !ipv4.Equal(ipv6) {
		when = snapshot{ipv4: ipv4}.String() + " and " + snapshot{ipv6: ipv6}.String()
	}
	return fmt.Sprintf("%s at %s, checksum %016x", schema.Quote(d.table), when, d.checksum)
}

// Name is the dictionary's name in the store's database.
func (d *Dictionary) Name() string { return d.name }

// Table is the name of the table that the dictionary was made of.
func (d *Dictionary) Table() string { return d.table }

// Snapshots gives the query_time of each family's prefixes; it is zero for a
// family that the dictionary lacks.
func (d *Dictionary) Snapshots() (ipv4, ipv6 time.Time) { return d.snapshot.ipv4, d.snapshot.ipv6 }

// Origins is an SQL expression for the origins of the longest prefix around an
// address: a sorted Array(UInt32), which is empty if there is none, and for the
// absent address "::". The argument is SQL too, for an IPv6 or IPv4 value or its
// text. The query must run in the store's database, on the DSN's server: shards
// do not have the dictionary.
//
// A query with the expression fails if the dictionary has come to hold other rows:
// another took its name, or the server restarted and filled it from a changed table.
func (d *Dictionary) Origins(addr string) string {
	name := sqltext.String(d.name)
	message := fmt.Sprintf("the dictionary %s no longer holds the prefixes that it was made of; make it again", d.name)
	return fmt.Sprintf("if(throwIf(%s != %d, %s), emptyArrayUInt32(), %s)",
		d.index.checksum(name), d.checksum, sqltext.String(message), d.index.origins(name, "toIPv6("+addr+")"))
}

// Drop removes the dictionary, if it is still there, and frees its memory.
func (d *Dictionary) Drop(ctx context.Context) error {
	old, err := d.db.Describe(ctx, d.name)
	_, ours := old.Column("prefix_checksum")
	switch {
	case errors.Is(err, store.ErrNoTable):
		return nil
	case err != nil:
		return err
	case old.Engine == "Dictionary":
		return d.db.Conn().Exec(ctx, "DROP DICTIONARY IF EXISTS "+d.qualified(d.name)+" SYNC")
	case old.Engine == "Join" && ours:
		return d.db.Conn().Exec(ctx, "DROP TABLE IF EXISTS "+d.qualified(d.name)+" SYNC")
	}
	return fmt.Errorf("the name %s belongs to a table", schema.Quote(d.name))
}

func (d *Dictionary) qualified(name string) string {
	return schema.Quote(d.db.Database()) + "." + schema.Quote(name)
}

// rows reads through merge, since the server refuses to drop a table that a dictionary names.
func (d *Dictionary) rows() string {
	return fmt.Sprintf("merge(%s, %s) WHERE %s",
		sqltext.String(d.db.Database()), sqltext.String("^"+regexp.QuoteMeta(d.table)+"$"), d.snapshot.condition())
}

func isAccessError(err error) bool {
	const requiredPassword, accessDenied, authenticationFailed = 194, 497, 516
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	return ok && slices.Contains([]int32{requiredPassword, accessDenied, authenticationFailed}, exception.Code)
}
