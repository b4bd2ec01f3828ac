package iris

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// sortingKey is the ORDER BY of Iris's results tables.
var sortingKey = []string{"probe_protocol", "probe_src_addr", "probe_dst_prefix", "probe_dst_addr", "probe_src_port", "probe_dst_port", "probe_ttl"}

// A key holds one row's values in the leading columns of the sorting key, as SQL literals.
type key []string

// parseKey turns values from the server into a key. It accepts only numbers and addresses,
// because the values go back to the server as SQL.
func parseKey(values []string) (key, error) {
	k := make(key, len(values))
	for i, value := range values {
		if _, err := strconv.ParseUint(value, 10, 16); err == nil {
			k[i] = value
		} else if addr, err := netip.ParseAddr(value); err == nil {
			k[i] = sqltext.Addr(addr)
		} else {
			return nil, fmt.Errorf("the database gave %.50q as a value of the sorting key, which has only numbers and addresses", value)
		}
	}
	return k, nil
}

// prefixColumns is the length of a key that ends with the destination prefix.
const prefixColumns = 3

// shorten removes duplicates from the ascending borders, and drops trailing columns from each.
// The server compares every row of a range with the range's borders, so fewer columns are
// faster.
//
// A border keeps the columns up to the destination prefix, which moves it to the end of that
// prefix. If the next border is in the same prefix, it keeps as many more columns as it takes
// to tell the two apart.
func shorten(borders []key) []key {
	borders = slices.CompactFunc(borders, slices.Equal)
	for i, border := range borders {
		n := prefixColumns
		for i+1 < len(borders) && slices.Equal(border[:n], borders[i+1][:n]) {
			n++
		}
		borders[i] = border[:n]
	}
	return borders
}

// between returns the conditions for above < key <= upTo. A nil key leaves that end open. The
// comparison is written column by column, because ClickHouse does not use its index to compare
// tuples.
func between(columns []string, above, upTo key) []string {
	var terms []string
	for len(above) > 1 && len(upTo) > 1 && above[0] == upTo[0] {
		terms = append(terms, columns[0]+" = "+above[0])
		columns, above, upTo = columns[1:], above[1:], upTo[1:]
	}
	if above != nil {
		terms = append(terms, compare(columns, above, ">", ">"))
	}
	if upTo != nil {
		terms = append(terms, compare(columns, upTo, "<", "<="))
	}
	return terms
}

// compare returns SQL that compares the columns with k lexicographically. It uses the operator
// last for k's final column, and the operator differs for the columns before it.
func compare(columns []string, k key, differs, last string) string {
	if len(k) == 1 {
		return fmt.Sprintf("%s %s %s", columns[0], last, k[0])
	}
	return fmt.Sprintf("(%s %s %s OR (%[1]s = %[3]s AND %s))", columns[0], differs, k[0], compare(columns[1:], k[1:], differs, last))
}

// where joins conditions into a clause, leaving out empty ones.
func where(conditions ...string) string {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(c string) bool { return c == "" })
	if len(conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}
