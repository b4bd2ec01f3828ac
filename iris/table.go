package iris

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
	"github.com/mpat-go/mpat/store"
)

// These limits keep each planning query quick, whatever the size of the table.
const (
	rowsPerScan    = 25_000_000
	chunksPerScan  = 10_000
	countsPerQuery = 20
)

// maxChunks limits the number of chunks in a table's plan, which is held in memory.
const maxChunks = 100_000

// ErrSourceChanged means that a source table gained or lost rows during a fetch, as the tables
// of an ongoing measurement do. The destination is unchanged, and the next fetch starts from
// the beginning.
var ErrSourceChanged = errors.New("the table changed during the fetch; try again, or wait until its measurement has finished")

var fromIPv4 = sqltext.InIPv4Range("probe_src_addr")

// A table is a results table in Iris's database, with what planning has learnt about it.
type table struct {
	name        string
	measurement uuid.UUID // uuid.Nil if unknown
	agent       Agent     // only the name, or nothing, if the API does not know the table
	listed      bool      // the name comes from a measurement's list of agents, so the table may not exist

	db       *database
	filter   string
	selected string   // the columns to fetch
	key      []string // the columns of sortingKey that the table has
	missing  bool
	piece    store.Piece
	rows     int64 // rows that pass the filter
	filtered int64 // rows that the filter leaves out
	ipv4Rows int64 // rows that pass the filter and have an IPv4 source
	sources  []netip.Addr
	chunks   []store.Chunk
}

// from returns the FROM and WHERE clauses for the rows that meet the conditions and the
// filter.
func (t *table) from(conditions ...string) string {
	return " FROM " + sqltext.Name(t.name) + where(append(conditions, t.filter)...)
}

// plan splits the table into chunks. The same rows always give the same chunks, however
// ClickHouse has merged the table's data parts.
func (t *table) plan(ctx context.Context, layout schema.Table, chunkSize int64) error {
	if err := t.describe(ctx, layout); err != nil || t.missing {
		return err
	}
	if err := t.countBySource(ctx); err != nil {
		return err
	}
	// All rows of a chunk get the same public address. An agent has one for IPv4 and one for
	// IPv6, so the rows of each family are planned separately.
	type family struct {
		condition string
		rows      int64
		public    netip.Addr
	}
	families := []family{{fromIPv4, t.ipv4Rows, t.agent.PublicIPv4}, {"NOT (" + fromIPv4 + ")", t.rows - t.ipv4Rows, t.agent.PublicIPv6}}
	if t.agent.PublicIPv4 == t.agent.PublicIPv6 { // neither is known
		families = []family{{rows: t.rows}}
	}
	for _, family := range families {
		share := *t
		if share.chunks, share.rows = nil, family.rows; family.rows < t.rows {
			share.filter = family.condition
		}
		if err := share.split(ctx, chunkSize); err != nil {
			return err
		}
		for _, chunk := range share.chunks {
			chunk.Piece, chunk.AgentAddr = t.piece, family.public
			t.chunks = append(t.chunks, chunk)
		}
	}
	return nil
}

func (t *table) split(ctx context.Context, chunkSize int64) error {
	if t.rows/chunkSize > maxChunks {
		return fmt.Errorf("its %d rows would make over %d chunks of %d rows; choose a larger chunk size", t.rows, maxChunks, chunkSize)
	}
	if t.rows <= chunkSize {
		t.addChunk(t.from(), t.rows)
		return nil
	}
	// Plan from the leading key columns, which are cheap to read. Use the whole key only when one prefix exceeds a chunk.
	err := t.splitBy(ctx, t.key[:min(prefixColumns, len(t.key))], chunkSize)
	if err == nil && slices.ContainsFunc(t.chunks, func(c store.Chunk) bool { return c.Rows > chunkSize+chunkSize/2 }) {
		err = t.splitBy(ctx, t.key, chunkSize)
	}
	return err
}

// splitBy finds the borders between chunks in the given key columns, counts the rows between
// each pair of borders, and replaces t.chunks with these ranges.
func (t *table) splitBy(ctx context.Context, columns []string, chunkSize int64) error {
	borders, err := t.borders(ctx, columns, chunkSize)
	if err != nil {
		return err
	}
	var ranges []string
	var above key
	for _, upTo := range append(borders, nil) {
		ranges, above = append(ranges, t.from(between(columns, above, upTo)...)), upTo
	}
	batches := mpat.From(mpat.Items(ranges...)).Rebatch(countsPerQuery, 0)
	counts, err := mpat.Collect(ctx, mpat.Transform(batches, func(ctx context.Context, some []string) ([]int64, error) {
		return t.count(ctx, some...)
	}, mpat.Workers(2)))
	if err != nil {
		return err
	}
	var total int64
	t.chunks = nil
	for i, rows := range counts {
		t.addChunk(ranges[i], rows)
		total += rows
	}
	// This also proves that the ranges neither overlap nor leave a gap.
	if total != t.rows {
		return fmt.Errorf("it had %d rows, but its chunks add up to %d: %w", t.rows, total, ErrSourceChanged)
	}
	return nil
}

// describe reads the table's columns and checks them against the layout. It uses DESCRIBE,
// because in system.columns a forbidden table looks the same as a missing table.
func (t *table) describe(ctx context.Context, layout schema.Table) error {
	columns, err := t.db.rows(ctx, 2, "DESCRIBE TABLE "+sqltext.Name(t.name))
	switch {
	case hasCode(err, codeUnknownTable) && t.listed:
		t.missing = true
		return nil
	case hasCode(err, codeUnknownTable):
		return fmt.Errorf("%w (%w)", ErrNotFound, err)
	case hasCode(err, codeAccessDenied):
		return fmt.Errorf("this account may read only the tables of its own and of public measurements: %w", err)
	case err != nil:
		return err
	}
	types := map[string]string{}
	for _, column := range columns {
		types[column[0]] = column[1]
	}
	t.selected = strings.Join(irisColumns(layout), ", ")
	t.key = slices.DeleteFunc(slices.Clone(sortingKey), func(name string) bool { return types[name] == "" })
	return checkLayout(layout, types)
}

// irisColumns returns the columns of a layout that Iris has. The store fills the others, which
// identify the platform, the measurement and the agent.
func irisColumns(layout schema.Table) []string {
	return slices.DeleteFunc(layout.Inserted(), func(name string) bool {
		column, _ := layout.Column(name)
		return column.Addable
	})
}

func checkLayout(layout schema.Table, types map[string]string) error {
	var faults []string
	for _, name := range irisColumns(layout) {
		want, _ := layout.Column(name)
		switch have := types[name]; {
		case have == "":
			faults = append(faults, "it has no "+name)
		case have != want.Type && !strings.HasPrefix(have, want.Type+"("): // a DateTime may name a time zone
			faults = append(faults, fmt.Sprintf("%s is %s, not %s", name, have, want.Type))
		}
	}
	switch {
	case faults == nil:
		return nil
	case types["capture_timestamp"] == "" && types["rtt"] != "":
		return fmt.Errorf("it has a layout from before December 2021, which cannot be fetched: %s", strings.Join(faults, "; "))
	}
	return fmt.Errorf("it is not a results table: %s", strings.Join(faults, "; "))
}

// countBySource counts the table's rows and lists their source addresses. An agent usually has
// one or two.
func (t *table) countBySource(ctx context.Context) error {
	row, err := t.db.row(ctx, 4, fmt.Sprintf("SELECT toString(sumIf(n, %[1]s)), toString(sumIf(n, NOT (%[1]s))), toString(sumIf(n, (%[1]s) AND %[3]s)),"+
		" arrayStringConcat(arraySlice(arraySort(groupArrayIf(toString(probe_src_addr), %[1]s)), 1, 100), ' ')"+
		" FROM (SELECT probe_src_addr, count() AS n FROM %[2]s GROUP BY probe_src_addr)", cmp.Or(t.filter, "n > 0"), sqltext.Name(t.name), fromIPv4))
	if err != nil {
		return err
	}
	counts, err := parseCounts(row[:3])
	if err != nil {
		return err
	}
	t.rows, t.filtered, t.ipv4Rows, t.sources = counts[0], counts[1], counts[2], nil
	for text := range strings.FieldsSeq(row[3]) {
		addr, err := netip.ParseAddr(text)
		if err != nil {
			return err
		}
		t.sources = append(t.sources, addr)
	}
	return nil
}

// borders returns the key of every chunkSize-th row, in the order of the sorting key. Each
// query continues after the last key of the previous query, so the table is read only once.
func (t *table) borders(ctx context.Context, keyColumns []string, chunkSize int64) ([]key, error) {
	columns, perScan := strings.Join(keyColumns, ", "), min(max(1, rowsPerScan/chunkSize), chunksPerScan)
	var borders []key
	for last := key(nil); ; {
		rows, err := t.db.rows(ctx, len(keyColumns), fmt.Sprintf("SELECT toString(%s) FROM (SELECT %s, rowNumberInAllBlocks() + 1 AS place"+
			" FROM (SELECT %[2]s%s ORDER BY %[2]s LIMIT %[4]d)) WHERE place %% %d = 0 ORDER BY place",
			strings.Join(keyColumns, "), toString("), columns, t.from(between(keyColumns, last, nil)...), perScan*chunkSize, chunkSize))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if last, err = parseKey(row[:len(keyColumns)]); err != nil {
				return nil, err
			}
			borders = append(borders, last)
		}
		if int64(len(borders)) > t.rows/chunkSize {
			return nil, fmt.Errorf("it has more than the %d rows that were first counted: %w", t.rows, ErrSourceChanged)
		}
		if int64(len(rows)) < perScan {
			return shorten(borders), nil
		}
	}
}

// count returns the number of rows in each range, with one query. A range is given as its FROM
// and WHERE clauses.
func (t *table) count(ctx context.Context, ranges ...string) ([]int64, error) {
	counts := make([]string, len(ranges))
	for i, from := range ranges {
		counts[i] = "toString((SELECT count()" + from + "))"
	}
	row, err := t.db.row(ctx, len(ranges), "SELECT "+strings.Join(counts, ", "))
	if err != nil {
		return nil, err
	}
	return parseCounts(row[:len(ranges)])
}

func parseCounts(texts []string) ([]int64, error) {
	counts := make([]int64, len(texts))
	for i, text := range texts {
		n, err := strconv.ParseUint(text, 10, 63)
		if err != nil {
			return nil, fmt.Errorf("the database gave %.50q where a row count was expected", text)
		}
		counts[i] = int64(n)
	}
	return counts, nil
}

// addChunk adds a chunk for a range, unless the range is empty. If the chunk later arrives
// incomplete for no visible reason, the range is counted again to see whether the table has
// changed.
func (t *table) addChunk(from string, rows int64) {
	if rows == 0 {
		return
	}
	// Iris stores the rows in this order, so ORDER BY costs it little and saves the
	// destination a sort.
	sql := "SELECT " + t.selected + from + " ORDER BY " + strings.Join(t.key, ", ") + " FORMAT Native"
	t.chunks = append(t.chunks, store.Chunk{ID: sql, Rows: rows, Read: func(ctx context.Context, load func(io.Reader) error) error {
		return t.withName(t.db.client.web.Retry(ctx, func() error {
			err := t.db.stream(ctx, sql, rows, load)
			if !errors.As(err, new(unexplainedError)) {
				return err
			}
			if now, countErr := t.count(ctx, from); countErr == nil && now[0] != rows {
				return retry.Permanent(fmt.Errorf("a chunk that was planned with %d rows now has %d: %w", rows, now[0], ErrSourceChanged))
			}
			return err
		}))
	}})
}

func (t *table) withName(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("source table %s: %w", sqltext.Name(t.name), err)
}
