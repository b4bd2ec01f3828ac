package ripe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

var defaultUsers = []string{"default", "mpat_dictionary"}

// DictionaryOptions configures a [Dictionary]. The zero value works.
type DictionaryOptions struct {
	// Name is the dictionary's, default the table's with "_origins" added. A
	// dictionary of that name is replaced, so give a private one its own name.
	// Dots become underscores, as dictGet would take them for a database's name.
	Name string
	// Snapshot is a query_time in the table. It may be left out if there is one only.
	Snapshot time.Time
	// User is the account as which the server reads the table. It must have no
	// password, since the server would keep that in its metadata. The default is
	// "default", or if that one cannot read the table, "mpat_dictionary".
	User string
}

// A Dictionary finds the origins of an address by longest match, in the server.
// It is an IP_TRIE dictionary of one snapshot, and lasts until it is dropped.
type Dictionary struct {
	db       *store.Store
	name     string
	table    string
	snapshot snapshot
	checksum uint64 // of the snapshot's rows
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
	switch old, err := d.db.Describe(ctx, d.name); {
	case err == nil && old.Engine != "Dictionary":
		return fmt.Errorf("the name %s belongs to a table", schema.Quote(d.name))
	case err != nil && !errors.Is(err, store.ErrNoTable):
		return err
	}
	if d.snapshot, err = findSnapshot(ctx, d.db, d.table, options.Snapshot); err != nil {
		return err
	}
	if err := d.db.Conn().QueryRow(ctx, d.checksumQuery()).Scan(&d.checksum); err != nil {
		return err
	}
	users := defaultUsers
	if options.User != "" {
		users = []string{options.User}
	}
	for _, user := range users {
		if err = d.load(ctx, user); !isAccessError(err) {
			return err
		}
	}
	return fmt.Errorf("the server must read the table as an account without a password, and cannot as %s; make one with "+
		"CREATE USER %s IDENTIFIED WITH no_password HOST LOCAL; GRANT SELECT ON %s TO %[2]s: %[4]w",
		sqltext.Names(users), schema.Quote(users[len(users)-1]), d.qualified(d.table), err)
}

// load leaves no dictionary that cannot be used.
func (d *Dictionary) load(ctx context.Context, user string) error {
	err := d.db.Conn().Exec(ctx, fmt.Sprintf(`CREATE OR REPLACE DICTIONARY %s (prefix String, origins Array(UInt32), checksum UInt64)
		PRIMARY KEY prefix SOURCE(CLICKHOUSE(USER %s QUERY %s)) LAYOUT(IP_TRIE) LIFETIME(0)`,
		d.qualified(d.name), sqltext.String(user), sqltext.String(d.sourceQuery())))
	if err != nil {
		return err
	}
	// The server loads a dictionary when it is first used.
	if err := d.db.Conn().QueryRow(ctx, "SELECT "+d.Origins("'::'")).Scan(new([]uint32)); err != nil {
		return errors.Join(err, d.Drop(context.WithoutCancel(ctx)))
	}
	return nil
}

// Name is the dictionary's name in the store's database.
func (d *Dictionary) Name() string { return d.name }

// Snapshots gives the query_time of each family's prefixes; it is zero for a
// family that the dictionary lacks.
func (d *Dictionary) Snapshots() (ipv4, ipv6 time.Time) { return d.snapshot.ipv4, d.snapshot.ipv6 }

// Origins is an SQL expression for the origins of the longest prefix around an
// address: a sorted Array(UInt32), which is empty if there is none, and for the
// absent address "::". The argument is SQL too, for an IPv6 or IPv4 value or its
// text. The query must run in the store's database, on the DSN's server: shards
// do not have the dictionary.
//
// A query with the expression fails, and does not answer from stale rows, once
// the snapshot has changed in the table or the dictionary was replaced by another.
// The text differs whenever the rows do.
func (d *Dictionary) Origins(addr string) string {
	name := sqltext.String(d.name)
	stale := fmt.Sprintf("(%s) != %d OR dictGet(%s, 'checksum', toIPv6('::')) != %[2]d", d.checksumQuery(), d.checksum, name)
	message := fmt.Sprintf("the prefixes in %s have changed since the dictionary %s was made; make it again", d.table, d.name)
	return fmt.Sprintf("if(throwIf(%s, %s), emptyArrayUInt32(), dictGet(%s, 'origins', toIPv6(%s)))", stale, sqltext.String(message), name, addr)
}

// Drop removes the dictionary, if it is still there, and frees its memory.
func (d *Dictionary) Drop(ctx context.Context) error {
	return d.db.Conn().Exec(ctx, "DROP DICTIONARY IF EXISTS "+d.qualified(d.name))
}

func (d *Dictionary) qualified(name string) string {
	return schema.Quote(d.db.Database()) + "." + schema.Quote(name)
}

func (d *Dictionary) rows() string {
	return d.qualified(d.table) + " WHERE " + d.snapshot.condition()
}

func (d *Dictionary) checksumQuery() string {
	return "SELECT sum(cityHash64(asn, network, prefix_len)) FROM " + d.rows()
}

// sourceQuery adds two prefixes without origins. The trie holds IPv4 as mapped
// addresses, which 0.0.0.0/0 shields from ::/0; ::/128 does so for the absent address.
func (d *Dictionary) sourceQuery() string {
	return fmt.Sprintf(`SELECT prefix, arraySort(groupUniqArrayArray(asns)) AS origins, (%s) AS checksum FROM (
		SELECT concat(if(%s AND prefix_len <= 32, IPv4NumToString(toUInt32(toUInt128(network))), toString(network)), '/', toString(prefix_len)) AS prefix,
			[toUInt32(asn)] AS asns FROM %s
		UNION ALL SELECT arrayJoin(['0.0.0.0/0', '::/128']), emptyArrayUInt32()) GROUP BY prefix`,
		d.checksumQuery(), sqltext.IsIPv4("network"), d.rows())
}

func isAccessError(err error) bool {
	const requiredPassword, accessDenied, authenticationFailed = 194, 497, 516
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	return ok && slices.Contains([]int32{requiredPassword, accessDenied, authenticationFailed}, exception.Code)
}
