package export

import (
	"cmp"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// A class is a group of ClickHouse types that are all written in the same way.
type class uint8

const (
	other class = iota
	boolean
	signed
	unsigned
	float
	bigNumber
	text
	address
	date
	instant
	list
	tuple
	mapping
)

var classes = map[string]class{
	"Bool": boolean, "Float32": float, "Float64": float, "BFloat16": float,
	"Int8": signed, "Int16": signed, "Int32": signed, "Int64": signed,
	"UInt8": unsigned, "UInt16": unsigned, "UInt32": unsigned, "UInt64": unsigned,
	"Int128": bigNumber, "Int256": bigNumber, "UInt128": bigNumber, "UInt256": bigNumber, "Decimal": bigNumber,
	"String": text, "FixedString": text, "Enum8": text, "Enum16": text,
	"IPv4": address, "IPv6": address, "Date": date, "Date32": date, "DateTime": instant, "DateTime64": instant,
	"Array": list, "Tuple": tuple, "Map": mapping,
}

// A kind is a ClickHouse type.
type kind struct {
	class    class
	bits     int // a number's width; for an instant, the digits after the decimal point
	nullable bool
	elements []field // a list's element, a tuple's elements, or a map's key and value
	named    bool    // the tuple's elements have names
}

// A field is a column, or an element of a list, tuple or map.
type field struct {
	name string
	kind
}

func parseKind(name string) kind {
	base, _, _ := strings.Cut(name, "(")
	args, _ := sqltext.Arguments(name, base)
	k := kind{class: classes[base]}
	switch base {
	case "LowCardinality", "SimpleAggregateFunction", "Nullable":
		k = parseKind(args[len(args)-1])
		k.nullable = k.nullable || base == "Nullable"
	case "Nested":
		k = parseKind("Array(Tuple" + name[len(base):] + ")")
	case "DateTime64":
		k.bits, _ = strconv.Atoi(args[0])
	case "Array", "Tuple", "Map":
		for i, arg := range args {
			label, rest := cutName(arg)
			k.named = label != ""
			k.elements = append(k.elements, field{cmp.Or(label, strconv.Itoa(i+1)), parseKind(rest)})
		}
	default:
		k.bits, _ = strconv.Atoi(strings.TrimLeft(base, "UIntFloa"))
		k.nullable = k.class == other // such as Nothing and Variant
	}
	return k
}

// cutName splits a tuple's element, such as "label UInt32", into its name and type. The name may be empty.
func cutName(element string) (name, kind string) {
	element = strings.TrimSpace(element)
	if quoted, ok := strings.CutPrefix(element, "`"); ok {
		name, kind, _ = strings.Cut(quoted, "` ")
		return name, kind
	}
	if name, kind, ok := strings.Cut(element, " "); ok && !strings.Contains(name, "(") {
		return name, kind
	}
	return "", element
}

// scanType returns the type to scan a column to. That is the driver's choice, except for addresses that cannot be NULL:
// netip.Addr avoids the allocation that the driver's net.IP needs.
func (k *kind) scanType(drivers reflect.Type) reflect.Type {
	if k.class == address && !k.nullable {
		return reflect.TypeFor[netip.Addr]()
	}
	return drivers
}

// content follows pointers and interfaces to the value itself. For a NULL it returns the invalid Value.
func content(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	return v
}

// element returns one element of a tuple. The driver scans a tuple to a map if its elements have names, and
// otherwise to a slice.
func (k *kind) element(v reflect.Value, i int) reflect.Value {
	if v.Kind() == reflect.Map {
		return v.MapIndex(reflect.ValueOf(k.elements[i].name))
	}
	return v.Index(i)
}

// keys returns a map's keys sorted by their text, so that the output is the same in every run.
func (k *kind) keys(v reflect.Value) []reflect.Value {
	keys := v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int {
		x, _ := k.elements[0].appendText(nil, a)
		y, _ := k.elements[0].appendText(nil, b)
		return slices.Compare(x, y)
	})
	return keys
}

func addrOf(v reflect.Value) netip.Addr {
	addr, ok := reflect.TypeAssert[netip.Addr](v)
	if !ok {
		addr, _ = netip.AddrFromSlice(v.Bytes())
	}
	return addr.Unmap()
}

func timeOf(v reflect.Value) time.Time {
	t, _ := reflect.TypeAssert[time.Time](v)
	return t
}
