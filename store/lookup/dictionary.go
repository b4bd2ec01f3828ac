package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// A dictionary is the look-up of one table, as the server holds it.
type dictionary struct {
	contents

	name     string
	choice   string // which snapshots it holds, and for which measurements
	checksum uint64
	index    index
}

// keptName replaces the dots in a name, because dictGet would read the text before a dot as the name of a database.
func keptName(name string) string { return strings.ReplaceAll(name, ".", "_") }

func (d *dictionary) usualName() string { return keptName(d.table + "_" + d.kind.name) }

// failed adds the table's name to an error, which may be nil.
func (d *dictionary) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("making a look-up of %s: %w", schema.Quote(d.table), err)
}

// create makes the look-up, replacing any of the same name. It tries a trie first, and falls back to a Join table.
func (d *dictionary) create(ctx context.Context, db *store.Store) error {
	if err := db.Conn().QueryRow(ctx, d.checksumQuery()).Scan(&d.checksum); err != nil {
		return err
	}
	if err := drop(ctx, db, d.name); err != nil {
		return err
	}
	if err := d.load(ctx, db, &trie{}); !isAccessError(err) {
		return err
	}
	mpat.Announce(ctx, `the server's account "default" cannot fill a dictionary; using a Join table, which is slower`)
	return d.load(ctx, db, &join{})
}

// load creates the look-up with the given index and checks that it answers. If it does not, load drops it again.
func (d *dictionary) load(ctx context.Context, db *store.Store, index index) error {
	d.index = index
	err := index.create(ctx, db, qualified(db, d.name), d.contents)
	if err == nil { // the server fills a trie when it is first used
		err = db.Conn().QueryRow(ctx, "SELECT "+d.check()).Scan(new(uint8))
	}
	if err != nil {
		return errors.Join(err, drop(context.WithoutCancel(ctx), db, d.name))
	}
	return nil
}

func (d *dictionary) String() string {
	return fmt.Sprintf("%s at %s, checksum %016x", schema.Quote(d.table), d.choice, d.checksum)
}

// check returns SQL that evaluates to 0, or fails the query if the look-up's checksum shows that its rows have changed.
func (d *dictionary) check() string {
	message := fmt.Sprintf("the dictionary %s no longer holds the rows that it was made of; make it again", d.name)
	return fmt.Sprintf("throwIf(%s != %d, %s)", d.index.checksum(sqltext.String(d.name)), d.checksum, sqltext.String(message))
}

// guard is like [dictionary.check], but the SQL also fails if the look-up has several snapshots and at
// gives no time. d may be nil.
func (d *dictionary) guard(at string) string {
	switch {
	case d == nil:
		return "0"
	case d.held.several() && at == "":
		message := fmt.Sprintf("the look-up of %s has several snapshots; say with At which time is meant", d.table)
		return fmt.Sprintf("throwIf(true, %s)", sqltext.String(message))
	}
	return d.check()
}

// get returns SQL for an attribute of an address at a time. none is SQL for the empty answer, which is the result if d is nil.
func (d *dictionary) get(attribute, none, addr, at string) string {
	if d == nil {
		return none
	}
	return fmt.Sprintf("if(%s, %s, %s)", d.guard(at), none, d.value(attribute, none, addr, at))
}

// value is [dictionary.get] without the guard, so that an expression with several values can share one guard.
func (d *dictionary) value(attribute, none, addr, at string) string {
	if d == nil {
		return none
	}
	name := sqltext.String(d.name)
	addr = "toIPv6(" + addr + ")"
	value := d.index.get(name, attribute, addr)
	if !d.held.several() || attribute == soleAttribute {
		return value
	}
	pick := "arrayFirst"
	if d.kind.listsAll {
		pick = "arrayFilter"
	}
	return fmt.Sprintf("%s((_answer, _mask) -> bitTest(_mask, %s), %s, %s)", pick, d.held.bitAt(addr, cmp.Or(at, "0")), value, d.index.get(name, masksAttribute, addr))
}

// drop removes a look-up if it exists. It refuses to remove an ordinary table of that name.
func drop(ctx context.Context, db *store.Store, name string) error {
	old, err := db.Describe(ctx, name)
	_, ours := old.Column(checksumAttribute)
	switch {
	case errors.Is(err, store.ErrNoTable):
		return nil
	case err != nil:
		return err
	case old.Engine == "Dictionary":
		return db.Conn().Exec(ctx, "DROP DICTIONARY IF EXISTS "+qualified(db, name)+" SYNC")
	case old.Engine == "Join" && ours:
		return db.Conn().Exec(ctx, "DROP TABLE IF EXISTS "+qualified(db, name)+" SYNC")
	}
	return fmt.Errorf("the name %s belongs to a table", schema.Quote(name))
}

func qualified(db *store.Store, name string) string {
	return schema.Quote(db.Database()) + "." + schema.Quote(name)
}

func isAccessError(err error) bool {
	const requiredPassword, accessDenied, authenticationFailed = 194, 497, 516
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	return ok && slices.Contains([]int32{requiredPassword, accessDenied, authenticationFailed}, exception.Code)
}
