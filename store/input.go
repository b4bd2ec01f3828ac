package store

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// An input is a table that a derivation reads.
type input struct {
	*table
	tableVersion
	sortedCopy string // read in its place, if set
}

// A tableVersion changes with a table's rows, and not when they are merged.
type tableVersion struct {
	rows  uint64
	past  string // changes with an update or a delete
	front string // changes with an insert; empty if only the count tells
}

// A data part is named partition_first_last_level_mutation, after the blocks that it holds.
const versionQuery = `SELECT sum(n), toString((min(toUInt64OrZero(words[2])), max(toUInt64OrZero(words[5])), %s)), toString(max(toUInt64OrZero(words[3])))
	FROM (SELECT splitByChar('_', _part) AS words, n FROM (SELECT _part, count() AS n FROM %s GROUP BY _part))`

// versionOf reads a MergeTree table of that name on each node; t is what stands for them.
func versionOf(ctx context.Context, nodes []node, name string, t *table) (tableVersion, error) {
	v := tableVersion{past: t.id + t.ddl}
	for _, n := range nodes {
		patches := "0"
		if t, err := n.lookup(ctx, name); err != nil {
			return v, err
		} else if t != nil && strings.Contains(t.ddl, "enable_block_number_column") {
			patches = "(SELECT sum(cityHash64(tuple(*))) FROM " + schema.Quote(name) + ")" // its updates rename no part
		}
		var part tableVersion
		if err := n.row(ctx, fmt.Sprintf(versionQuery, patches, schema.Quote(name)), &part.rows, &part.past, &part.front); err != nil {
			return v, err
		}
		v = tableVersion{v.rows + part.rows, v.past + part.past, v.front + part.front + " "}
	}
	return v, nil
}

func (s *Store) inspectInput(ctx context.Context, name string) (in input, err error) {
	if in.table, err = s.require(ctx, name); err != nil {
		return in, err
	}
	switch shardTable := s.shardTable(in.table); {
	case shardTable != "":
		in.tableVersion, err = versionOf(ctx, s.shards, shardTable, in.table)
	case strings.HasSuffix(in.Engine, "MergeTree"):
		in.tableVersion, err = versionOf(ctx, []node{s.head}, name, in.table)
	default:
		in.past = in.id
		in.rows, err = s.head.count(ctx, name)
	}
	return in, err
}

// unindexedRows is what a query reads if the server gives no estimate: nothing
// of a MergeTree table, whose index has ruled out every row, and all of any other.
func (in input) unindexedRows() uint64 {
	if in.front != "" {
		return 0
	}
	return in.rows
}

// A keyRange is the keys above after, up to last. A zero address is no bound.
type keyRange struct {
	after, last netip.Addr
	rows        uint64
}

func (r keyRange) condition(key string) string {
	var terms []string
	if r.after.IsValid() {
		terms = append(terms, schema.Quote(key)+" > "+sqltext.Addr(r.after))
	}
	if r.last.IsValid() {
		terms = append(terms, schema.Quote(key)+" <= "+sqltext.Addr(r.last))
	}
	if terms == nil {
		return "true"
	}
	return strings.Join(terms, " AND ")
}

// splitKeys cuts all values of the key into ranges, in one pass whatever the tables' order.
func (n node) splitKeys(ctx context.Context, tables []string, key string, maxKeys, maxRows int) ([]keyRange, error) {
	if maxKeys == 0 {
		maxKeys = math.MaxInt
	}
	counts := make([]string, len(tables))
	for i, table := range tables {
		counts[i] = fmt.Sprintf("SELECT toIPv6(%s) AS key, count() AS n FROM %s GROUP BY key", schema.Quote(key), schema.Quote(table))
	}
	keys := counts[0]
	if len(tables) > 1 {
		keys = "SELECT key, sum(n) AS n FROM (" + strings.Join(counts, " UNION ALL ") + ") GROUP BY key"
	}
	var (
		ranges []keyRange
		r      keyRange
	)
	err := n.each(ctx, fmt.Sprintf(`SELECT max(key) AS last, sum(n) FROM (
			SELECT key, n, row_number() OVER so_far - 1 AS keys_before, sum(n) OVER so_far - n AS rows_before FROM (%s)
			WINDOW so_far AS (ORDER BY key ROWS UNBOUNDED PRECEDING))
		GROUP BY intDiv(keys_before, %d), intDiv(rows_before, %d) ORDER BY last SETTINGS max_threads = %d, %s`,
		keys, maxKeys, maxRows, maxDefaultWorkers, boundedMemory), func() error {
		ranges = append(ranges, r)
		r.after = r.last
		return nil
	}, &r.last, &r.rows)
	if len(ranges) > 0 {
		ranges[len(ranges)-1].last = netip.Addr{}
	}
	return ranges, err
}
