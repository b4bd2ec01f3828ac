package store

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqlscript"
	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A chunkKey is a column or an expression whose values divide rows into chunks. The client reads the chunks' boundary
// values as text, and turns that text back into SQL literals with exactly the same values.
type chunkKey struct {
	sql      string
	kind     string // a type that holds its values in every input, without Nullable or LowCardinality
	nullable bool
}

var orderedType = regexp.MustCompile(`^(U?Int\d+|Float\d+|Bool|Decimal|String|FixedString|Enum\d+|Date|Date32|DateTime|DateTime64|IPv4|IPv6|UUID)($|\()`)

// newChunkKey returns the key for an SQL expression. kinds lists the expression's type in each input.
func newChunkKey(sql string, kinds []string) (chunkKey, error) {
	k := chunkKey{sql: sql}
	for _, kind := range kinds {
		kind, nullable := sqltext.BareType(kind)
		switch k.nullable = k.nullable || nullable; {
		case !orderedType.MatchString(kind):
			return k, fmt.Errorf("the key %s is a %s; choose a number, text, date, time, address or UUID", sql, kind)
		case k.kind == "" || schema.Holds(kind, k.kind):
			k.kind = kind
		case !schema.Holds(k.kind, kind):
			return k, fmt.Errorf("the key %s is a %s in one input and a %s in another", sql, k.kind, kind)
		}
	}
	// Times are read in UTC. In a zone whose clocks go back in autumn, one text could stand for two instants.
	switch {
	case isDateTime64(k.kind):
		k.kind = fmt.Sprintf("DateTime64(%d, 'UTC')", sqltext.Precision(k.kind))
	case strings.HasPrefix(k.kind, "DateTime"):
		k.kind = "DateTime('UTC')"
	}
	return k, nil
}

func (k chunkKey) isFloat() bool { return strings.HasPrefix(k.kind, "Float") }

// unordered returns the SQL condition for the rows that belong to no range because their key is NULL or NaN. It returns
// "" if the key's type has no such values, and "true" if there is no key.
func (k chunkKey) unordered() string {
	switch {
	case k.sql == "":
		return "true"
	case k.isFloat():
		return fmt.Sprintf("(isNull(%s) OR isNaN(%[1]s))", k.sql)
	case k.nullable:
		return "isNull(" + k.sql + ")"
	}
	return ""
}

// value returns SQL for the key, converted to one type for all inputs. It is valid only in rows whose key
// is neither NULL nor NaN.
func (k chunkKey) value() string {
	value := k.sql
	if k.nullable {
		value = "assumeNotNull(" + value + ")"
	}
	if k.isFloat() {
		return "toFloat64(" + value + ") + 0" // adding 0 turns -0 into 0, which it equals
	}
	return "CAST(" + value + ", " + sqltext.String(k.kind) + ")"
}

// text returns SQL that converts a value of the key to text. A float is given as its bits, because parsing
// its digits may round it.
func (k chunkKey) text(value string) string {
	if k.isFloat() {
		value = "reinterpretAsUInt64(" + value + ")"
	}
	return "toString(" + value + ")"
}

// literal is the inverse of [chunkKey.text]: it returns an SQL literal for the value with this text.
func (k chunkKey) literal(text string) string {
	switch {
	case k.isFloat():
		return "reinterpretAsFloat64(toUInt64(" + text + "))"
	case strings.Contains(k.kind, "String"): // in hex, so that any bytes survive a Query that edits its SQL as text
		return fmt.Sprintf("CAST(unhex('%x'), %s)", text, sqltext.String(k.kind))
	}
	return "CAST(" + sqltext.String(text) + ", " + sqltext.String(k.kind) + ")"
}

func (k chunkKey) compare(operator, text string) string {
	return k.sql + " " + operator + " " + k.literal(text)
}

// newCutter finds the types of the derivation's key and subkeys.
func (d *deriving) newCutter(ctx context.Context) (c cutter, err error) {
	c = cutter{node: d.db.Head, tables: d.job.Inputs, maxKeys: cmp.Or(d.job.ChunkKeys, math.MaxInt), maxRows: cmp.Or(d.job.ChunkRows, defaultChunkRows)}
	if d.job.Key == "" {
		return c, nil
	}
	if c.key, err = d.findKey(ctx, sqlscript.UnmapAddresses(d.job.Key, nil)); err != nil || c.key.isFloat() {
		return c, err
	}
	// The subkeys are put in the order of the input's sorting key. Each range of them is then a stretch of consecutive
	// rows, which the index can find.
	order := slices.Concat(d.inputs[0].table.OrderBy, d.job.Subkeys)
	for _, name := range slices.SortedFunc(slices.Values(d.job.Subkeys), func(a, b string) int { return slices.Index(order, a) - slices.Index(order, b) }) {
		key, err := d.findKey(ctx, name)
		if err != nil {
			return c, err
		}
		if name != d.job.Key && key.unordered() == "" { // ignoring a subkey is safe: it only makes chunks larger
			c.subkeys = append(c.subkeys, key)
		}
	}
	return c, nil
}

// findKey returns the key with that name. The name is a column if the first input has such a column, and
// otherwise an expression.
func (d *deriving) findKey(ctx context.Context, name string) (chunkKey, error) {
	sql := "(" + name + ")"
	if d.inputs[0].table.Has(name) {
		sql = schema.Quote(name)
	}
	var kinds []string
	for _, in := range d.inputs {
		column, stored := in.table.Column(name)
		if !stored {
			result, err := d.db.Head.Describe(ctx, "SELECT "+sql+" FROM "+schema.Quote(in.table.Name))
			if err != nil {
				return chunkKey{}, fmt.Errorf("the key %s is neither a column of %s nor an expression over its columns: %w", name, schema.Quote(in.table.Name), err)
			}
			column = result[0]
		}
		kinds = append(kinds, column.Type)
	}
	return newChunkKey(sql, kinds)
}
