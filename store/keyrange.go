package store

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"strings"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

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

// splitKeys cuts the keys of the rows that meet a condition into ranges, in one pass whatever the tables' order.
func splitKeys(ctx context.Context, n server.Node, tables []string, key, where string, maxKeys, maxRows int) ([]keyRange, error) {
	if maxKeys == 0 {
		maxKeys = math.MaxInt
	}
	counts := make([]string, len(tables))
	for i, table := range tables {
		counts[i] = fmt.Sprintf("SELECT _key AS key, n FROM (SELECT toIPv6(%s) AS _key, count() AS n FROM %s WHERE %s GROUP BY _key)",
			schema.Quote(key), schema.Quote(table), where)
	}
	keys := counts[0]
	if len(tables) > 1 {
		keys = "SELECT key, sum(n) AS n FROM (" + strings.Join(counts, " UNION ALL ") + ") GROUP BY key"
	}
	var (
		ranges []keyRange
		r      keyRange
	)
	err := n.Each(ctx, fmt.Sprintf(`SELECT max(key) AS last, sum(n) FROM (
			SELECT key, n, row_number() OVER so_far - 1 AS keys_before, sum(n) OVER so_far - n AS rows_before FROM (%s)
			WINDOW so_far AS (ORDER BY key ROWS UNBOUNDED PRECEDING))
		GROUP BY intDiv(keys_before, %d), intDiv(rows_before, %d) ORDER BY last SETTINGS max_threads = %d, %s`,
		keys, maxKeys, maxRows, maxDefaultWorkers, boundedMemory), func() {
		ranges = append(ranges, r)
		r.after = r.last
	}, &r.last, &r.rows)
	if len(ranges) > 0 {
		ranges[len(ranges)-1].last = netip.Addr{}
	}
	return ranges, err
}
