package store

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
	"github.com/mpat-go/mpat/schema"
)

// A chunkKey is a column or an expression by whose values rows are cut into chunks.
// Its values travel to the client as text, and return as literals that equal them exactly.
type chunkKey struct {
	sql      string
	kind     string // a type that holds its values in every input, without Nullable or LowCardinality
	nullable bool
}

var orderedType = regexp.MustCompile(`^(U?Int\d+|Float\d+|Bool|Decimal|String|FixedString|Enum\d+|Date|Date32|DateTime|DateTime64|IPv4|IPv6|UUID)($|\()`)

// newChunkKey takes the key's type in each input.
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
	// Where clocks go back in autumn, a time's text would stand for two times.
	switch {
	case isDateTime64(k.kind):
		k.kind = fmt.Sprintf("DateTime64(%d, 'UTC')", sqltext.Precision(k.kind))
	case strings.HasPrefix(k.kind, "DateTime"):
		k.kind = "DateTime('UTC')"
	}
	return k, nil
}

func (k chunkKey) isFloat() bool { return strings.HasPrefix(k.kind, "Float") }

// unordered is the condition for the rows that no range of the key can hold, or "" if there can be none.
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

// value is the key as its kind, in a row that is not unordered.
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

// text is SQL for the text of a value. Floats go by their bits, since parsing their digits may round.
func (k chunkKey) text(value string) string {
	if k.isFloat() {
		value = "reinterpretAsUInt64(" + value + ")"
	}
	return "toString(" + value + ")"
}

// literal is the value that has this text.
func (k chunkKey) literal(text string) string {
	switch {
	case k.isFloat():
		return "reinterpretAsFloat64(toUInt64(" + text + "))"
	case strings.Contains(k.kind, "String"): // any bytes, which must survive whatever a query's author does to its text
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
	if c.key, err = d.findKey(ctx, d.job.Key); err != nil || c.key.isFloat() {
		return c, err
	}
	// In the input's own order, each range of the subkeys is a run of rows that its index can find.
	order := slices.Concat(d.inputs[0].table.OrderBy, d.job.Subkeys)
	for _, name := range slices.SortedFunc(slices.Values(d.job.Subkeys), func(a, b string) int { return slices.Index(order, a) - slices.Index(order, b) }) {
		key, err := d.findKey(ctx, name)
		if err != nil {
			return c, err
		}
		if name != d.job.Key && key.unordered() == "" { // doing without a subkey only keeps more rows together
			c.subkeys = append(c.subkeys, key)
		}
	}
	return c, nil
}

// findKey takes a name as a column if the first input has it, and otherwise as an expression.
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
