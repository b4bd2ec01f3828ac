package lookup

import (
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// The attributes that a look-up has beside those of its kind.
const (
	checksumAttribute = "prefix_checksum" // of all rows; only the prefix ::/128 has it
	masksAttribute    = "snapshot_masks"
	// soleAttribute is a prefix's only origin in all snapshots, 0 if it has none in any, and otherwise
	// notSole. The server gives a number several times as fast as an array.
	soleAttribute = "sole_origin"
	notSole       = math.MaxUint32
)

// contents says which rows of a table a look-up holds, and writes the SQL that arranges them.
//
// A look-up of several snapshots holds each prefix once, so it is little larger than a
// look-up of one. Its attributes are then arrays, with an element for each answer that
// any snapshot gives for the prefix. A mask beside each has a bit for those snapshots.
type contents struct {
	kind            kind
	database, table string
	held            timeline
}

// from reads through merge, since the server refuses to drop a table that a dictionary names.
func (c contents) from() string {
	return fmt.Sprintf("merge(%s, %s) WHERE %s > 0 AND %s",
		sqltext.String(c.database), sqltext.String("^"+regexp.QuoteMeta(c.table)+"$"), c.held.positionOfRow(), c.kind.relevant)
}

// values is a row's attributes.
func (c contents) values() string {
	values := make([]string, len(c.kind.attributes))
	for i, a := range c.kind.attributes {
		values[i] = fmt.Sprintf("CAST(%s, '%s')", a.value, a.sqlType)
	}
	return strings.Join(values, ", ")
}

// checksumQuery gives a number that changes if a row does, or moves to another snapshot, or if other addresses are blank.
func (c contents) checksumQuery() string {
	return fmt.Sprintf("SELECT sum(cityHash64(%s, network, prefix_len) * toUInt64(2 * %s - 1)) + %d AS checksum FROM %s",
		c.values(), c.held.positionOfRow(), len(c.kind.blank), c.from())
}

// rows has the table's rows, and blank ones that keep shorter prefixes from answering. Among those,
// 0.0.0.0/0 keeps ::/0 from mapped addresses, and ::/128 keeps it from the absent address.
func (c contents) rows() string {
	blanks := append([]netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}, c.kind.blank...)
	var zeros []string
	for _, a := range c.kind.attributes {
		zeros = append(zeros, "defaultValueOfTypeName('"+a.sqlType+"')")
	}
	blank := "tuple(" + strings.Join(zeros, ", ") + "), false, bitNot(toUInt64(0))"
	return fmt.Sprintf(`SELECT IPv6CIDRToRange(network, bits).1 AS start, %s AS bits,
			tuple(%s) AS answer, true AS listed, bitShiftLeft(toUInt64(1), toUInt8(%s - 1)) AS snapshot_bit, toUInt64(0) AS total FROM %s
		UNION ALL SELECT block.1, block.2, %s, 0 FROM (SELECT arrayJoin(%s) AS block)
		UNION ALL SELECT toIPv6('::'), 128, %[5]s, checksum FROM (%[7]s)`,
		bitsSQL, c.values(), c.held.positionOfRow(), c.from()+" AND "+c.kind.answering, blank, blocksSQL(blanks), c.checksumQuery())
}

// columns lists the look-up's attributes, with their values in [contents.query].
func (c contents) columns() []attribute {
	columns := []attribute{{checksumAttribute, "UInt64", "checksum_or_zero"}}
	for i, a := range c.kind.attributes {
		if c.kind.listsAll || c.held.several() {
			columns = append(columns, attribute{a.name, "Array(" + a.sqlType + ")", fmt.Sprintf("tupleElement(answers, %d)", i+1)})
		} else {
			columns = append(columns, attribute{a.name, a.sqlType, fmt.Sprintf("tupleElement(answers[1], %d)", i+1)})
		}
	}
	if c.held.several() {
		columns = append(columns, attribute{masksAttribute, "Array(UInt64)", "masks"})
	}
	if c.kind.listsAll {
		isSole := "length(answers) = 1 AND answers[1].1 != 0"
		if c.held.several() {
			isSole += " AND bitCount(masks[1]) >= " + c.held.lengthFor("start")
		}
		columns = append(columns, attribute{soleAttribute, "UInt32", fmt.Sprintf("toUInt32(multiIf(empty(answers), 0, %s, answers[1].1, %d))", isSole, uint32(notSole))})
	}
	return columns
}

// query has a row for each prefix: the given key, which is SQL over start and bits, and the columns.
func (c contents) query(key string) string {
	prefixes := fmt.Sprintf(oneSnapshotSQL, c.rows())
	if c.held.several() {
		prefixes = fmt.Sprintf(severalSnapshotsSQL, c.rows(), c.held.lengthFor("start"))
	}
	list := []string{key}
	for _, column := range c.columns() {
		list = append(list, column.value+" AS "+column.name)
	}
	return fmt.Sprintf("SELECT %s FROM (%s) ORDER BY start, bits SETTINGS max_bytes_before_external_group_by = %d, max_bytes_before_external_sort = %[3]d",
		strings.Join(list, ", "), prefixes, 512<<20)
}

const oneSnapshotSQL = `SELECT start, bits, arrayCompact(arraySort(groupArrayIf(answer, listed))) AS answers, sum(total) AS checksum_or_zero
	FROM (%s) GROUP BY start, bits`

// A look-up finds only the longest prefix of all snapshots. So a prefix that some snapshots lack is
// joined with the prefixes around it, and takes from the longest of them the answers for those snapshots.
// A candidate is an answer, its mask, the length of its prefix, and whether it is a table's row.
const severalSnapshotsSQL = `SELECT start, bits, checksum_or_zero, tupleElement(chosen, 1) AS answers, tupleElement(chosen, 2) AS masks FROM (
	SELECT start, bits, any(own_total) AS checksum_or_zero, groupArray((answer, mask, outer_bits, listed)) AS candidates,
		arraySort(arrayFilter(c -> c.2 != 0 AND c.3, arrayMap(
			c -> (c.1, bitAnd(c.2, bitNot(arrayReduce('groupBitOr', arrayMap(other -> other.2 * (other.3 > c.3), candidates)))), c.4),
			candidates))) AS chosen
	FROM (
		SELECT start, bits, own_total, toUInt8(arrayJoin(range(if(complete, bits, 0), bits + 1))) AS outer_bits, IPv6CIDRToRange(start, outer_bits).1 AS outer_start
		FROM (SELECT start, bits, sum(total) AS own_total, bitCount(groupBitOr(snapshot_bit)) >= %[2]s AS complete FROM (%[1]s) GROUP BY start, bits)
	) AS inner_prefixes
	ALL INNER JOIN (
		SELECT start AS outer_start, bits AS outer_bits, answer, listed, groupBitOr(snapshot_bit) AS mask FROM (%[1]s) GROUP BY start, bits, answer, listed
	) AS outer_prefixes USING (outer_start, outer_bits)
	GROUP BY start, bits)`
