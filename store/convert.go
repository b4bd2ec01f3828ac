package store

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// A conversion stores from, a value as the driver scanned it, in the Go value to. It fails if to cannot hold the value
// exactly. Both codecs and [Query] read columns through conversions.
type conversion func(to, from reflect.Value) error

var (
	addrType     = reflect.TypeFor[netip.Addr]()
	prefixType   = reflect.TypeFor[netip.Prefix]()
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	bytesType    = reflect.TypeFor[[]byte]()
)

// newConversion returns the conversion from the ClickHouse type kind to a Go type. It returns nil if no value of kind
// could fit that type.
func newConversion(to reflect.Type, kind string) conversion {
	if arguments, ok := sqltext.Arguments(kind, "SimpleAggregateFunction"); ok {
		kind = arguments[len(arguments)-1]
	}
	kind, _ = sqltext.BareType(kind)
	target, optional := to, to.Kind() == reflect.Pointer
	if optional {
		target = to.Elem()
	}
	convert := valueConversion(target, kind)
	if convert == nil && kind != "Nothing" { // Nothing is the type of a bare NULL, and of the elements of []
		return nil
	}
	return func(to, from reflect.Value) error {
		for from.Kind() == reflect.Pointer || from.Kind() == reflect.Interface {
			from = from.Elem()
		}
		switch null := !from.IsValid() || convert == nil; {
		case null && optional:
			to.SetZero()
			return nil
		case null:
			return fmt.Errorf("NULL does not fit a %s; use a *%[1]s, or ifNull in the query", target)
		case optional:
			to.Set(reflect.New(target))
			to = to.Elem()
		}
		return convert(to, from)
	}
}

// valueConversion is newConversion for values that are not NULL.
func valueConversion(to reflect.Type, kind string) conversion {
	family, _, _ := strings.Cut(kind, "(")
	arguments, _ := sqltext.Arguments(kind, family)
	family = strings.TrimRight(strings.TrimPrefix(family, "U"), "0123456789") // UInt8 is an Int, Date32 a Date, IPv6 an IPv
	isText := family == "String" || family == "FixedString" || family == "Enum"
	switch zero := reflect.Zero(to); {
	case to == addrType && (family == "IPv" || isText):
		return typed(toAddr)
	case to == prefixType && (isText || family == "Tuple" && len(arguments) == 2):
		return prefixConversion(arguments, isText)
	case to == timeType && family == "Date":
		return typed(toDate)
	case to == timeType && family == "DateTime":
		return typed(toTime)
	case to == durationType: // a number does not say its unit
		return nil
	case (zero.CanInt() || zero.CanUint()) && (family == "Int" || family == "Bool"):
		return toInteger
	case zero.CanFloat() && (family == "Int" || family == "Float"):
		return toFloat
	case to.Kind() == reflect.Bool && (family == "Bool" || kind == "UInt8"):
		return toBool
	case (to.Kind() == reflect.String || to == bytesType) && isText:
		return func(to, from reflect.Value) error { to.Set(from.Convert(to.Type())); return nil }
	case to.Kind() == reflect.String && (kind == "UUID" || family == "Decimal"):
		return func(to, from reflect.Value) error { to.SetString(fmt.Sprint(from)); return nil }
	case kind == "UUID" && to.Kind() == reflect.Array && reflect.TypeFor[[16]byte]().ConvertibleTo(to):
		return func(to, from reflect.Value) error { to.Set(from.Convert(to.Type())); return nil }
	case to == reflect.TypeFor[big.Int]() && family == "Int":
		return typed(func(from reflect.Value) (big.Int, error) { return *bigInteger(from), nil })
	case to.Kind() == reflect.Slice && family == "Array":
		return sliceConversion(newConversion(to.Elem(), arguments[0]))
	case to.Kind() == reflect.Map && family == "Map":
		return mapConversion(newConversion(to.Key(), arguments[0]), newConversion(to.Elem(), arguments[1]))
	case to.Kind() == reflect.Struct && family == "Tuple":
		return tupleConversion(to, arguments)
	}
	return nil
}

// valueOf returns v's value as a V, without allocating. It returns the zero V if v has another type.
func valueOf[V any](v reflect.Value) V {
	value, _ := reflect.TypeAssert[V](v)
	return value
}

func typed[V any](convert func(from reflect.Value) (V, error)) conversion {
	return func(to, from reflect.Value) (err error) {
		*valueOf[*V](to.Addr()), err = convert(from)
		return err
	}
}

func misfit(to, from reflect.Value) error {
	if from.Kind() == reflect.Struct {
		from = reflect.ValueOf(bigInteger(from))
	}
	return fmt.Errorf("%v does not fit a %s", from, to.Type())
}

// bigInteger converts a bool, or any integer type that the driver scans to, to a big.Int.
func bigInteger(from reflect.Value) *big.Int {
	switch {
	case from.CanInt():
		return big.NewInt(from.Int())
	case from.CanUint():
		return new(big.Int).SetUint64(from.Uint())
	case from.Kind() == reflect.Bool && from.Bool():
		return big.NewInt(1)
	}
	wide := valueOf[big.Int](from)
	return new(big.Int).Set(&wide)
}

func toInteger(to, from reflect.Value) error {
	switch {
	case from.CanUint() && to.CanUint() && !to.OverflowUint(from.Uint()):
		to.SetUint(from.Uint())
	case from.CanUint() && to.CanInt() && from.Uint() <= math.MaxInt64 && !to.OverflowInt(int64(from.Uint())):
		to.SetInt(int64(from.Uint()))
	case from.CanInt() && to.CanInt() && !to.OverflowInt(from.Int()):
		to.SetInt(from.Int())
	default:
		switch n := bigInteger(from); {
		case to.CanUint() && n.IsUint64() && !to.OverflowUint(n.Uint64()):
			to.SetUint(n.Uint64())
		case to.CanInt() && n.IsInt64() && !to.OverflowInt(n.Int64()):
			to.SetInt(n.Int64())
		default:
			return misfit(to, from)
		}
	}
	return nil
}

func toFloat(to, from reflect.Value) error {
	value, accuracy := 0.0, big.Exact
	if from.CanFloat() {
		value = from.Float()
	} else {
		value, accuracy = bigInteger(from).Float64()
	}
	if to.SetFloat(value); accuracy != big.Exact || to.Float() != value && !math.IsNaN(value) {
		return misfit(to, from)
	}
	return nil
}

// toBool also takes 0 and 1, since a comparison in SQL gives a UInt8.
func toBool(to, from reflect.Value) error {
	if from.CanUint() && from.Uint() > 1 {
		return misfit(to, from)
	}
	to.SetBool(!from.IsZero())
	return nil
}

func toAddr(from reflect.Value) (netip.Addr, error) {
	addr, err := rawAddr(from)
	return fromStored(addr), err
}

func rawAddr(from reflect.Value) (netip.Addr, error) {
	if from.Kind() == reflect.String {
		return netip.ParseAddr(from.String())
	}
	addr, _ := netip.AddrFromSlice(valueOf[net.IP](from))
	return addr, nil
}

func fromStored(addr netip.Addr) netip.Addr {
	if addr == netip.IPv6Unspecified() {
		return netip.Addr{}
	}
	return addr.Unmap()
}

func toTime(from reflect.Value) (time.Time, error) {
	t := valueOf[time.Time](from)
	if t.Before(firstDateTime64) { // the driver counts nanoseconds in 64 bits, and they have wrapped around
		return time.Time{}, errors.New("a time after the year 2262 cannot be read")
	}
	return fromStoredTime(t), nil
}

func fromStoredTime(t time.Time) time.Time {
	if t.Unix() == 0 && t.Nanosecond() == 0 {
		return time.Time{}
	}
	return t.UTC()
}

// toDate returns midnight in UTC of a date. The driver gives midnight in the server's time zone, or 23:00 of the day
// before if daylight saving time skips that midnight. Adding a few hours gives the right day in both cases.
func toDate(from reflect.Value) (time.Time, error) {
	year, month, day := valueOf[time.Time](from).Add(3 * time.Hour).Date()
	return fromStoredTime(time.Date(year, month, day, 0, 0, 0, 0, time.UTC)), nil
}
