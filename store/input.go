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
	rows       uint64
	version    string // changes with its rows; empty if that cannot be told
	sortedCopy string // read in its place, if set
}

// A data part is named partition_first_last_level_mutation. A merge changes neither
// the highest block nor the highest mutation; any insert, update or delete does.
const versionQuery = `SELECT sum(n), toString((max(toUInt64OrZero(words[3])), max(toUInt64OrZero(words[5]))))
	FROM (SELECT splitByChar('_', _part) AS words, n FROM (SELECT _part, count() AS n FROM %s GROUP BY _part))`

func (s *Store) inspectInput(ctx context.Context, name string) (in input, err error) {
	if in.table, err = s.require(ctx, name); err != nil {
		return in, err
	}
	nodes, rows := []node{s.head}, name
	if shardTable := s.shardTable(in.table); shardTable != "" {
		nodes, rows = s.shards, shardTable
	} else if !strings.HasSuffix(in.Engine, "MergeTree") {
		in.rows, err = s.head.count(ctx, name)
		return in, err
	}
	in.version = in.id + in.ddl
	for _, n := range nodes {
		var (
			count   uint64
			highest string
		)
		if err := n.row(ctx, fmt.Sprintf(versionQuery, schema.Quote(rows)), &count, &highest); err != nil {
			return in, err
		}
		in.rows += count
		in.version += fmt.Sprint(count, highest)
	}
	return in, nil
}

// unindexedRows is what a query reads if the server gives no estimate: nothing
// of a MergeTree table, whose index has ruled out every row, and all of any other.
func (in input) unindexedRows() uint64 {
	if in.version != "" {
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
