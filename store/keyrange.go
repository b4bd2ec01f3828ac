package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A keyRange selects the rows of one chunk.
type keyRange struct {
	condition string
	rows      uint64
	bySubkeys bool // it holds only some of the rows of one key
}

// A cutter divides the rows of some tables into key ranges. It reads the key column once, whatever the tables' order. A
// key is oversized if it has more than twice maxRows rows and there are subkeys to split it by; only the rows of such
// keys are read a second time.
type cutter struct {
	node             server.Node
	tables           []string
	key              chunkKey // the zero value keeps all rows together
	subkeys          []chunkKey
	maxKeys, maxRows int
}

// A keyGroup is a run of consecutive keys. It begins after the previous group, and ends with the key last.
type keyGroup struct {
	last      string // as chunkKey.text gives it
	rows      uint64
	oversized bool // it is a single key, which the subkeys must split
}

// cut returns ranges that together hold each row that meets the condition exactly once.
func (c cutter) cut(ctx context.Context, where string) (ranges []keyRange, err error) {
	unordered := keyRange{condition: c.key.unordered()}
	if unordered.condition != "" {
		if unordered.rows, err = c.count(ctx, sqltext.And(where, unordered.condition)); err != nil || unordered.condition == "true" {
			return []keyRange{unordered}, err
		}
		where = sqltext.And(where, "NOT "+unordered.condition)
	}
	groups, err := c.groups(ctx, where)
	if err != nil {
		return nil, err
	}
	borders, err := c.borders(ctx, where, groups)
	if err != nil {
		return nil, err
	}
	for i, g := range groups {
		if g.oversized {
			ranges = append(ranges, c.split(g, borders[g.last])...)
			continue
		}
		var after, last []string
		if i > 0 {
			after = []string{groups[i-1].last}
		}
		if i < len(groups)-1 {
			last = []string{g.last}
		}
		ranges = append(ranges, keyRange{condition: between([]chunkKey{c.key}, after, last), rows: g.rows})
	}
	if unordered.rows == 0 {
		return ranges, nil
	}
	if len(ranges) == 1 { // a lone range may have no bounds, and it is the bounds that exclude NULL and NaN
		ranges[0].condition = sqltext.And(ranges[0].condition, "NOT "+unordered.condition)
	}
	return append(ranges, unordered), nil
}

func (c cutter) count(ctx context.Context, where string) (total uint64, err error) {
	for _, table := range c.tables {
		var rows uint64
		if err := c.node.Row(ctx, "SELECT count() FROM "+schema.Quote(table)+" WHERE "+where, &rows); err != nil {
			return 0, err
		}
		total += rows
	}
	return total, nil
}

// rowsByValue returns a SELECT with one row for each distinct combination of the keys. Its columns are the keys, named
// _0, _1 and so on, and the number of input rows, named _rows.
func (c cutter) rowsByValue(keys []chunkKey, where string) string {
	values := make([]string, len(keys))
	for i, key := range keys {
		values[i] = fmt.Sprintf("%s AS _%d", key.value(), i)
	}
	selects := make([]string, len(c.tables))
	for i, table := range c.tables {
		selects[i] = fmt.Sprintf("SELECT %s, count() AS _rows FROM %s WHERE %s GROUP BY %s",
			strings.Join(values, ", "), schema.Quote(table), where, numbered(0, len(keys)))
	}
	if len(selects) == 1 {
		return selects[0]
	}
	return fmt.Sprintf("SELECT %s, sum(_rows) AS _rows FROM (%s) GROUP BY %[1]s", numbered(0, len(keys)), strings.Join(selects, " UNION ALL "))
}

// numbered lists the columns _first up to, but not including, _end.
func numbered(first, end int) string {
	var names []string
	for i := first; i < end; i++ {
		names = append(names, fmt.Sprint("_", i))
	}
	return strings.Join(names, ", ")
}

var planSettings = fmt.Sprintf("SETTINGS max_threads = %d, %s", maxDefaultWorkers, boundedMemory)

// groupsSQL groups the keys by the running totals of keys and of rows before them. An oversized key gets a group of its
// own. That never cuts another group in two, because such a key takes the running total past a multiple of the chunk
// size, so the next key starts a new group anyway.
const groupsSQL = `SELECT %s, sum(_rows), toBool(oversized) FROM (
    SELECT _0, _rows, %s AS oversized, row_number() OVER so_far - 1 AS keys_before, sum(_rows) OVER so_far - _rows AS rows_before
    FROM (%s) WINDOW so_far AS (ORDER BY _0 ROWS UNBOUNDED PRECEDING)
)
GROUP BY intDiv(keys_before, %d), intDiv(rows_before, %d), oversized ORDER BY max(keys_before) %s`

// groups gathers the keys, in order, into groups of about a chunk's size.
func (c cutter) groups(ctx context.Context, where string) (groups []keyGroup, err error) {
	oversized := "_rows < 0"
	if len(c.subkeys) > 0 {
		oversized = fmt.Sprintf("_rows / 2 > %d", c.maxRows)
	}
	var g keyGroup
	err = c.node.Each(ctx, fmt.Sprintf(groupsSQL, c.key.text("argMax(_0, keys_before)"), oversized,
		c.rowsByValue([]chunkKey{c.key}, where), c.maxKeys, c.maxRows, planSettings),
		func() { groups = append(groups, g) }, &g.last, &g.rows, &g.oversized)
	return groups, err
}

// A border is the values of the subkeys at which a chunk of an oversized key ends.
type border struct {
	values    []string
	rowsSoFar uint64 // the key's rows up to and including these values
}

const bordersSQL = `SELECT %s, [%s], rows_so_far FROM (
    SELECT *, sum(_rows) OVER (PARTITION BY _0 ORDER BY %s ROWS UNBOUNDED PRECEDING) AS rows_so_far FROM (%s)
)
WHERE intDiv(rows_so_far, %d) > intDiv(rows_so_far - _rows, %[5]d) ORDER BY rows_so_far %s`

// borders finds the borders within each oversized key, in order.
func (c cutter) borders(ctx context.Context, where string, groups []keyGroup) (map[string][]border, error) {
	var (
		oversized, texts []string
		rows             uint64
	)
	for _, g := range groups {
		if g.oversized {
			oversized, rows = append(oversized, c.key.literal(g.last)), rows+g.rows
		}
	}
	if len(oversized) == 0 {
		return nil, nil
	}
	mpat.Announce(ctx, fmt.Sprintf("some values of %s have too many rows for one chunk; splitting their %d rows", c.key.sql, rows))
	for i, key := range c.subkeys {
		texts = append(texts, key.text(fmt.Sprint("_", i+1)))
	}
	where = sqltext.And(where, c.key.sql+" IN ("+strings.Join(oversized, ", ")+")")
	var (
		borders = map[string][]border{}
		key     string
		b       border
	)
	err := c.node.Each(ctx, fmt.Sprintf(bordersSQL, c.key.text("_0"), strings.Join(texts, ", "), numbered(1, 1+len(c.subkeys)),
		c.rowsByValue(append([]chunkKey{c.key}, c.subkeys...), where), c.maxRows, planSettings),
		func() { borders[key] = append(borders[key], border{slices.Clone(b.values), b.rowsSoFar}) }, &key, &b.values, &b.rowsSoFar)
	return borders, err
}

// split cuts an oversized key at its borders.
func (c cutter) split(g keyGroup, borders []border) (ranges []keyRange) {
	borders = slices.DeleteFunc(borders, func(b border) bool { return b.rowsSoFar >= g.rows })
	var previous border
	for _, b := range append(borders, border{rowsSoFar: g.rows}) {
		condition := sqltext.And(c.key.compare("=", g.last), between(c.subkeys, previous.values, b.values))
		ranges = append(ranges, keyRange{condition: condition, rows: b.rowsSoFar - previous.rowsSoFar, bySubkeys: true})
		previous = b
	}
	return ranges
}

// between returns the SQL condition after < keys <= last, comparing them as tuples. A nil bound is left out.
func between(keys []chunkKey, after, last []string) string {
	if after != nil && last != nil && len(keys) > 1 && after[0] == last[0] {
		return keys[0].compare("=", last[0]) + " AND " + between(keys[1:], after[1:], last[1:])
	}
	return sqltext.And(compareInOrder(keys, after, ">", ">"), compareInOrder(keys, last, "<", "<="))
}

// compareInOrder writes a comparison of tuples column by column, because ClickHouse cannot use an index for
// the form (a, b) > (x, y).
func compareInOrder(keys []chunkKey, values []string, operator, lastOperator string) string {
	switch len(values) {
	case 0:
		return "true"
	case 1:
		return keys[0].compare(lastOperator, values[0])
	}
	return fmt.Sprintf("(%s OR %s AND %s)", keys[0].compare(operator, values[0]), keys[0].compare("=", values[0]),
		compareInOrder(keys[1:], values[1:], operator, lastOperator))
}
