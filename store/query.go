package store

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/sqlscript"
)

// Params holds the values of a query's parameters, which are written {name:Type} in the query. The values are sent
// separately from the query's text, so they need no quoting and cannot inject SQL. A value is a number, bool, string,
// [netip.Addr], [netip.Prefix], [time.Time], nil for NULL, or a slice for an Array. A time that is given for a Date
// stands for its day in UTC, and one for a DateTime loses its fraction of a second. An integer or a time that does not
// fit its parameter's type is an error, and so is nil for a type that is not Nullable.
type Params map[string]any

// Query is a source of the rows of any SELECT, in the query's order. Params may be nil.
//
//	type Link struct {
//		Near netip.Addr `ch:"near_address"`
//		FIECount int
//	}
//	links, err := mpat.Collect(ctx, store.Query[Link](db,
//		"SELECT near_address, fie_count FROM links WHERE far_address = {far:IPv6}", store.Params{"far": addr}))
//
// Tables store 192.0.2.1 as ::ffff:192.0.2.1. Conditions that use the plain form, such as
// isIPAddressInRange(addr, '192.0.2.0/24') and addr LIKE '192.0.%', are rewritten so that they match, as in package export.
//
// If T is a struct, each column must have an exported field, and each exported field must have a column. A field takes
// the column that its ch tag names. Without a tag, it takes the column with the field's name, ignoring letter case and
// underscores. The tag "-" leaves a field out. For any other T, the query must have a single column.
//
//	Go                        ClickHouse
//	integers, big.Int         any integer, Bool
//	float32, float64          any float or integer
//	bool                      Bool, or a UInt8 of 0 or 1
//	string, []byte            String, FixedString, Enum; a string also takes UUID and Decimal
//	[16]byte, uuid.UUID       UUID
//	netip.Addr                IPv4, IPv6 or text; IPv4 is unmapped, and "::" is the zero Addr
//	netip.Prefix              text, or a tuple such as (network, prefix_len)
//	time.Time                 any date or time, in UTC; the start of 1970 is the zero Time
//	*V                        Nullable; NULL is nil
//	[]V, map[K]V, a struct    Array, Map, Tuple; an empty array is nil
//
// LowCardinality makes no difference. A value that its field cannot hold exactly, such as 300
// for a uint8 or NULL for an int, is an error that names the column.
func Query[T any](db *Store, query string, params Params) mpat.Source[T] {
	return mpat.SourceFunc[T](func(ctx context.Context, emit func([]T) error) error {
		query := sqlscript.UnmapAddresses(query, params.texts())
		arguments, err := params.arguments(query)
		if err != nil {
			return err
		}
		return readRows(ctx, db, query, arguments, fieldReaders[T], emit)
	})
}

var (
	parameterPattern = regexp.MustCompile(`\{\s*(\w+)\s*:\s*([^{}]*)\}`)
	nullableKind     = regexp.MustCompile(`^(?:LowCardinality\(\s*)?(?:Nullable|Variant|Dynamic)\b`)
)

// texts returns the values that are sent as text, such as strings, addresses and prefixes.
func (p Params) texts() map[string]string {
	texts := map[string]string{}
	for name, value := range p {
		spelled, _ := spellParameter(value, "String") // arguments reports any error
		if text, ok := spelled.(string); ok {
			texts[name] = text
		}
	}
	return texts
}

// arguments converts the parameters that the query declares to the driver's query arguments.
func (p Params) arguments(query string) (arguments []any, err error) {
	texts := map[string]string{}
	for _, match := range parameterPattern.FindAllStringSubmatch(query, -1) {
		name, kind := match[1], strings.TrimSpace(match[2])
		value, given := p[name]
		if !given {
			continue
		}
		if value, err = spellParameter(value, kind); err != nil {
			return nil, fmt.Errorf("parameter %s: %w", name, err)
		}
		if text, repeated := texts[name]; !repeated {
			texts[name], arguments = fmt.Sprint(value), append(arguments, clickhouse.Named(name, value))
		} else if text != fmt.Sprint(value) { // the server takes one text for each name
			return nil, fmt.Errorf("parameter %s has two types that need different texts, as Date and DateTime do; use two parameters", name)
		}
	}
	return arguments, nil
}

// spellParameter prepares a value for a parameter of the ClickHouse type kind. It converts the values that the driver
// would format in a way that the server misreads, and returns the others unchanged.
func spellParameter(value any, kind string) (any, error) {
	switch v := value.(type) {
	case nil:
		if !nullableKind.MatchString(kind) { // the server would read NULL as the empty String
			return nil, fmt.Errorf("nil does not fit the type %s; give a value, or use a Nullable type", kind)
		}
		return nil, nil
	case netip.Addr:
		if !v.IsValid() {
			return "::", nil
		}
		return v.Unmap().String(), nil
	case netip.Prefix:
		return v.String(), nil
	case time.Time:
		if v.IsZero() {
			v = time.Unix(0, 0)
		}
		if !sqlscript.IsTime(kind) {
			return v, sqlscript.CheckIntegers(fmt.Sprint(v.Unix()), kind) // the driver sends Unix seconds
		}
		return sqlscript.Time(v, kind)
	}
	_, isStringer := value.(fmt.Stringer)
	elementKind, isArray := strings.CutPrefix(kind, "Array(")
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.Pointer && v.IsNil():
		return spellParameter(nil, kind)
	case v.Kind() == reflect.Pointer && (!isStringer || v.Type().Elem().Implements(reflect.TypeFor[fmt.Stringer]())):
		return spellParameter(v.Elem().Interface(), kind) // not for a *big.Int, which only the pointer can format
	case isStringer:
	case v.Kind() == reflect.String: // the driver would put quotes around a named string type
		value = v.String()
	case v.Kind() == reflect.Slice && isArray:
		elementKind = strings.TrimSpace(strings.TrimSuffix(elementKind, ")"))
		elements := make([]any, v.Len())
		for i := range elements {
			var err error
			if elements[i], err = spellParameter(v.Index(i).Interface(), elementKind); err != nil {
				return nil, err
			}
		}
		return elements, nil
	case v.Kind() == reflect.Slice: // a []byte, which is text and not a list of integers
		return value, nil
	}
	return value, sqlscript.CheckIntegers(fmt.Sprint(value), kind)
}

// fieldReaders matches a result's columns with the fields of T, or its only column with T itself.
func fieldReaders[T any](columns []resultColumn) ([]columnReader[T], error) {
	row := reflect.TypeFor[T]()
	unfilled := columnFields(row)
	scalar := len(unfilled) == 0
	if scalar && len(columns) != 1 {
		return nil, fmt.Errorf("the query has %d columns, and a %s takes one; use a struct with exported fields", len(columns), row)
	}
	readers := make([]columnReader[T], len(columns))
	for i, column := range columns {
		field := reflect.StructField{Type: row}
		if !scalar {
			var err error
			if field, err = fieldFor(row, column.name); err != nil {
				return nil, err
			}
			at := slices.IndexFunc(unfilled, func(f reflect.StructField) bool { return slices.Equal(f.Index, field.Index) })
			if at < 0 {
				return nil, fmt.Errorf("the query has two columns for the field %s of %s", field.Name, row)
			}
			unfilled = slices.Delete(unfilled, at, at+1)
		}
		into, convert, err := column.convertTo(field.Type)
		if err != nil {
			return nil, err
		}
		readers[i] = columnReader[T]{into, func(row *T) error {
			to := reflect.ValueOf(row).Elem()
			if !scalar {
				to = to.FieldByIndex(field.Index)
			}
			return convert(to)
		}}
	}
	if len(unfilled) > 0 {
		return nil, fmt.Errorf("the query has no column for the field %s of %s; select one, or tag the field `ch:\"-\"`", unfilled[0].Name, row)
	}
	return readers, nil
}

// columnFields lists the fields of a struct that take a column, including the fields of embedded structs.
func columnFields(t reflect.Type) (fields []reflect.StructField) {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		var embedded []reflect.StructField
		if field.Anonymous {
			embedded = columnFields(field.Type)
		}
		switch {
		case field.Tag.Get("ch") == "-":
		case len(embedded) > 0:
			for _, inner := range embedded {
				inner.Index = slices.Concat(field.Index, inner.Index)
				fields = append(fields, inner)
			}
		case field.IsExported():
			fields = append(fields, field)
		}
	}
	return fields
}

func fieldFor(t reflect.Type, column string) (reflect.StructField, error) {
	for _, field := range columnFields(t) {
		tag := field.Tag.Get("ch")
		if tag == column || tag == "" && strings.EqualFold(strings.ReplaceAll(field.Name, "_", ""), strings.ReplaceAll(column, "_", "")) {
			return field, nil
		}
	}
	return reflect.StructField{}, fmt.Errorf("%s has no exported field for the column %s; rename the column with AS, or tag a field `ch:%[2]q`", t, column)
}
