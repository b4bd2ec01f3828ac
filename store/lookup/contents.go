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
	checksumAttribute = "prefix_checksum" // the checksum of all rows, stored under the prefix ::/128
	masksAttribute    = "snapshot_masks"
	// soleAttribute is a shortcut for the origins, since the server returns a number several times as fast as an array. It is
	// the prefix's origin if all snapshots give the same single origin, 0 if none gives any, and otherwise notSole.
	soleAttribute = "sole_origin"
	notSole       = math.MaxUint32
)

// contents says which rows of a table a look-up holds, and writes the SQL that arranges them.
//
// A look-up of several snapshots holds each prefix once, so it is not much larger than a look-up of one. Its attributes
// are then arrays, with an element for each distinct answer that the snapshots give for the prefix. A parallel array of
// masks says which snapshots give each answer, with one bit for each snapshot.
type contents struct {
	kind            kind
	database, table string
	held            timeline
}

// from returns the text after FROM that selects the rows of the held snapshots. It reads the table through merge(),
// because the server refuses to drop a table that a dictionary names directly.
func (c contents) from() string {
	return fmt.Sprintf("merge(%s, %s) WHERE %s > 0 AND %s",
		sqltext.String(c.database), sqltext.String("^"+regexp.QuoteMeta(c.table)+"$"), c.held.positionOfRow(), c.kind.relevant)
}

// values returns a select list of a row's attributes.
func (c contents) values() string {
	values := make([]string, len(c.kind.attributes))
	for i, a := range c.kind.attributes {
		values[i] = fmt.Sprintf("CAST(%s, '%s')", a.value, a.sqlType)
	}
	return strings.Join(values, ", ")
}

// checksumQuery returns a query for the look-up's checksum. The checksum changes if a row changes or moves to another
// snapshot, or if the number of blank blocks does.
func (c contents) checksumQuery() string {
	return fmt.Sprintf("SELECT sum(cityHash64(%s, network, prefix_len) * toUInt64(2 * %s - 1)) + %d AS checksum FROM %s",
		c.values(), c.held.positionOfRow(), len(c.kind.blank), c.from())
}

// rows returns a query for the table's rows, plus blank rows that stop shorter prefixes from answering. The blank 0.0.0.0/0
// keeps ::/0 from answering for IPv4-mapped addresses, and the blank ::/128 keeps it from answering for the absent address.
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

// query returns the query that fills the look-up, with one row for each prefix. It selects key, which is SQL over the
// columns start and bits, and then [contents.columns].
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

// severalSnapshotsSQL merges the snapshots. A look-up finds only the longest prefix around an address, whichever
// snapshots have that prefix. So a prefix must also carry the answers for the snapshots that lack it. To get them, it
// is joined with the shorter prefixes that contain it, and for each such snapshot takes the answer of the longest.
//
// Each candidate is a tuple of an answer, its mask of snapshots, the length of its prefix, and whether it comes from
// the table rather than from a blank row.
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
