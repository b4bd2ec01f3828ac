package ripe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// An index is a way for the server to hold a [Dictionary]. Arguments and results are SQL.
type index interface {
	create(name, rows string) string
	checksum(name string) string
	origins(name, addr string) string
}

const checksumSQL = "sum(cityHash64(asn, network, prefix_len))"

var (
	// bitsSQL is the length of a prefix in its IPv6 form.
	bitsSQL = fmt.Sprintf("toUInt8(prefix_len + if(%s AND prefix_len <= 32, 96, 0))", sqltext.IsIPv4("network"))
	// trieUser is the account as which the server fills a trie.
	trieUser = "default"
)

// prefixesSQL has a row for each prefix, and two without origins. Of those, 0.0.0.0/0
// shields mapped addresses from ::/0, and ::/128 does so for the absent address and
// carries the checksum.
func prefixesSQL(rows string) string {
	return fmt.Sprintf(`SELECT start, bits, arraySort(arrayDistinct(groupArrayIf(origin, listed))) AS origins, sum(total) AS prefix_checksum FROM (
		SELECT IPv6CIDRToRange(network, bits).1 AS start, %s AS bits, toUInt32(asn) AS origin, true AS listed, toUInt64(0) AS total FROM %s
		UNION ALL SELECT toIPv6('::ffff:0.0.0.0'), 96, 0, false, 0
		UNION ALL SELECT toIPv6('::'), 128, 0, false, %s FROM %[2]s) GROUP BY start, bits`, bitsSQL, rows, checksumSQL)
}

// A trie is an IP_TRIE dictionary.
type trie struct{}

func (trie) create(name, rows string) string {
	query := fmt.Sprintf(`SELECT if(%s, concat(IPv4NumToString(toUInt32(toUInt128(start))), '/', toString(bits - 96)),
		concat(toString(start), '/', toString(bits))) AS prefix, origins, prefix_checksum FROM (%s) ORDER BY start, bits`, sqltext.IsIPv4("start"), prefixesSQL(rows))
	return fmt.Sprintf(`CREATE DICTIONARY %s (prefix String, origins Array(UInt32), prefix_checksum UInt64)
		PRIMARY KEY prefix SOURCE(CLICKHOUSE(USER %s QUERY %s)) LAYOUT(IP_TRIE) LIFETIME(0)`, name, sqltext.String(trieUser), sqltext.String(query))
}

func (trie) checksum(name string) string {
	return fmt.Sprintf("dictGet(%s, 'prefix_checksum', toIPv6('::'))", name)
}

func (trie) origins(name, addr string) string {
	return fmt.Sprintf("dictGet(%s, 'origins', %s)", name, addr)
}

// A join is a Join table, which is asked once for each length that the address's family has.
type join struct{ ipv4, ipv6 []uint8 }

func (join) create(name, rows string) string {
	return fmt.Sprintf("CREATE TABLE %s ENGINE = Join(ANY, LEFT, start, bits) AS %s", name, prefixesSQL(rows))
}

func (join) checksum(name string) string {
	return fmt.Sprintf("joinGet(%s, 'prefix_checksum', toIPv6('::'), toUInt8(128))", name)
}

func (j join) origins(name, addr string) string {
	list := func(lengths []uint8) string {
		return "CAST(" + strings.ReplaceAll(fmt.Sprintf("%d", slices.Sorted(slices.Values(lengths))), " ", ",") + ", 'Array(UInt8)')"
	}
	return fmt.Sprintf("arrayLast(_found -> notEmpty(_found), arrayMap(_bits -> joinGet(%s, 'origins', IPv6CIDRToRange(%s, _bits).1, _bits), "+
		"multiIf(%[2]s = toIPv6('::'), emptyArrayUInt8(), %s, %s, %s)))", name, addr, sqltext.IsIPv4(addr), list(j.ipv4), list(j.ipv6))
}
