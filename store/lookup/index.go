package lookup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/store"
)

// An index is a data structure in which the server holds a look-up: a trie or a join. The names and addresses that its
// methods take are SQL.
type index interface {
	create(ctx context.Context, db *store.Store, name string, c contents) error
	// get returns SQL for an attribute of the longest prefix around an address.
	get(name, attribute, addr string) string
	checksum(name string) string
}

// trieUser is the account as which the server fills a trie.
var trieUser = "default"

// A trie is an IP_TRIE dictionary.
type trie struct {
	arrays []string // the attributes that are arrays
}

func (t *trie) create(ctx context.Context, db *store.Store, name string, c contents) error {
	key := fmt.Sprintf(`if(%s, concat(IPv4NumToString(toUInt32(toUInt128(start))), '/', toString(bits - 96)),
		concat(toString(start), '/', toString(bits))) AS prefix`, sqltext.IsIPv4("start"))
	columns := []string{"prefix String"}
	for _, column := range c.columns() {
		columns = append(columns, column.name+" "+column.sqlType)
		if strings.HasPrefix(column.sqlType, "Array") {
			t.arrays = append(t.arrays, column.name)
		}
	}
	return db.Conn().Exec(ctx, fmt.Sprintf("CREATE DICTIONARY %s (%s) PRIMARY KEY prefix SOURCE(CLICKHOUSE(USER %s QUERY %s)) LAYOUT(IP_TRIE) LIFETIME(0)",
		name, strings.Join(columns, ", "), sqltext.String(trieUser), sqltext.String(c.query(key))))
}

func (t *trie) get(name, attribute, addr string) string {
	// With a LowCardinality argument, the server looks each distinct address up only once. It does not support that for
	// an attribute that is an array.
	if !slices.Contains(t.arrays, attribute) {
		addr = "toLowCardinality(" + addr + ")"
	}
	return fmt.Sprintf("dictGet(%s, '%s', %s)", name, attribute, addr)
}

func (*trie) checksum(name string) string {
	return fmt.Sprintf("dictGet(%s, '%s', toIPv6('::'))", name, checksumAttribute)
}

// A join is a Join table, keyed by a prefix's first address and length. Finding the longest prefix takes one joinGet
// for each prefix length in use; the fields list those lengths for each family.
type join struct{ ipv4, ipv6 []uint8 }

func (j *join) create(ctx context.Context, db *store.Store, name string, c contents) error {
	err := db.Conn().Exec(ctx, fmt.Sprintf("CREATE TABLE %s ENGINE = Join(ANY, LEFT, start, bits) AS %s", name, c.query("start, bits, true AS present")))
	if err != nil {
		return err
	}
	return db.Conn().QueryRow(ctx, fmt.Sprintf("SELECT arraySort(groupUniqArrayIf(bits, %s)), arraySort(groupUniqArrayIf(bits, NOT (%[1]s))) FROM (%s)",
		sqltext.IsIPv4("start"), c.rows())).Scan(&j.ipv4, &j.ipv6)
}

func (j *join) get(name, attribute, addr string) string {
	at := func(attribute, bits string) string {
		return fmt.Sprintf("joinGet(%s, '%s', IPv6CIDRToRange(%s, %s).1, %[4]s)", name, attribute, addr, bits)
	}
	return at(attribute, fmt.Sprintf("arrayLast(_bits -> %s, if(%s, %s, %s))",
		at("present", "_bits"), sqltext.IsIPv4(addr), array(j.ipv4, "UInt8"), array(j.ipv6, "UInt8")))
}

func (*join) checksum(name string) string {
	return fmt.Sprintf("joinGet(%s, '%s', toIPv6('::'), toUInt8(128))", name, checksumAttribute)
}

func array[T uint8 | int64](numbers []T, sqlType string) string {
	return fmt.Sprintf("CAST(%s, 'Array(%s)')", strings.ReplaceAll(fmt.Sprintf("%d", numbers), " ", ", "), sqlType)
}
