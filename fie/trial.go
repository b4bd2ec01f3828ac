package fie

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	"github.com/mpat-go/mpat/internal/server"
	"github.com/mpat-go/mpat/internal/sqlscript"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/store"
)

// trialFIEs is the approximate size of the sample on which a user's query is tried.
const trialFIEs = 100_000

// try runs a user's query on a sample of the FIEs, both whole and split in two. If the numbers of rows
// differ, the query combines FIEs that would be in different chunks or shards, and its answer would be
// wrong. The trial misses a mistake that does not change the sample's number of rows.
func (a Analysis) try(ctx context.Context, db *store.Store, inputs []reading) error {
	type cut struct{ column, advice string }
	var cuts []cut
	if a.key(inputs) != "" {
		cuts = append(cuts, cut{a.definition.Key, "choose a key that it always groups by, or no key"})
	}
	if a.definition.PerShard {
		cuts = append(cuts, cut{"prefix", "it cannot be PerShard"})
	}
	if len(cuts) == 0 {
		return nil
	}
	// The sample is the first routers in the table's sort order, which are cheap to read several times.
	first, selected := inputs[0], a.options.Selection.condition()
	var last netip.Addr
	err := db.Conn().QueryRow(ctx, fmt.Sprintf("SELECT max(toIPv6(near_reply_address)) FROM (%s ORDER BY near_reply_address LIMIT %d)",
		first.forwarding(first.table, selected, "near_reply_address"), trialFIEs)).Scan(&last)
	if err != nil {
		return fmt.Errorf("sampling %s: %w", first.table, err)
	}
	sample := sqltext.And(selected, "near_reply_address <= "+sqltext.Addr(last))
	for _, c := range cuts {
		half, err := first.lowerHalf(ctx, db, sample, c.column)
		if err != nil {
			return fmt.Errorf("sampling %s: %w", first.table, err)
		}
		whole, halves, err := a.countRows(ctx, db, inputs, sample, half)
		if err == nil && whole != halves { // try again, since a stream may have added FIEs between the queries
			whole, halves, err = a.countRows(ctx, db, inputs, sample, half)
		}
		if err != nil {
			return fmt.Errorf("trying the query: %w", err)
		}
		if whole != halves {
			return fmt.Errorf("the query combines FIEs that differ in %s: a sample gives %d rows whole, and %d when cut in two; %s", c.column, whole, halves, c.advice)
		}
	}
	return nil
}

// lowerHalf returns a condition that holds for half of a column's distinct values in a sample. It cuts at
// their median hash, so that neither half is empty even if there are only two values, such as two dates.
func (r reading) lowerHalf(ctx context.Context, db *store.Store, sample, column string) (string, error) {
	hash := "cityHash64(ifNull(toString(" + r.columns[column] + "), ''))"
	var median uint64
	err := db.Conn().QueryRow(ctx, fmt.Sprintf("SELECT medianExactLow(_hash) FROM (SELECT DISTINCT %s AS _hash FROM %s WHERE %s AND %s)",
		hash, r.table, sample, r.filter.condition())).Scan(&median)
	return fmt.Sprintf("(%s <= %d)", hash, median), err
}

// countRows counts the answer's rows for a sample, and for its two halves together.
func (a Analysis) countRows(ctx context.Context, db *store.Store, inputs []reading, sample, half string) (whole, halves uint64, err error) {
	var counts [3]uint64
	for i, where := range []string{sample, sample + " AND " + half, sample + " AND NOT " + half} {
		slice := store.WholeSlice(a.definition.Inputs...)
		slice.Where = where
		query := sqlscript.UnmapAddresses(a.query(inputs, slice), nil) // as Derive does
		if err := db.Conn().QueryRow(ctx, "SELECT count() FROM (\n"+query+"\n)").Scan(&counts[i]); err != nil {
			return 0, 0, err
		}
	}
	return counts[0], counts[1] + counts[2], nil
}

// unknownColumn finds the column's name in the errors of the server's new and old analyzers.
var unknownColumn = regexp.MustCompile("(?:[Ii]dentifier|Missing columns:|There's no column) ['`]([^'`]+)")

// explain shortens the error of a user's query that uses an unknown column, because the server's message
// quotes all of the generated SQL. It returns any other error unchanged.
func (a Analysis) explain(ctx context.Context, db *store.Store, inputs []reading, err error) error {
	const unknownIdentifier = 47
	if a.isBuiltIn || !server.HasCode(err, unknownIdentifier) {
		return err
	}
	// The unknown column could also be in the layout's keys, so check the query alone.
	_, cause := server.Describe(ctx, db.Conn(), a.query(inputs, store.WholeSlice(a.definition.Inputs...)))
	if !server.HasCode(cause, unknownIdentifier) {
		return err
	}
	match := unknownColumn.FindStringSubmatch(cause.Error())
	if match == nil {
		return err
	}
	return fmt.Errorf("the query uses the unknown column %s; FIEs(...) gives only the columns that are passed to it (%s), so add the column there or correct its name",
		match[1], columnList(slices.Concat(a.columns...)))
}
