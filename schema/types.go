package schema

import (
	"slices"
	"strings"

	"github.com/mpat-go/mpat/internal/sqltext"
)

// widerTypes maps a type to the other types that can hold all of its values.
var widerTypes = map[string][]string{
	"UInt8":    {"UInt16", "UInt32", "UInt64", "Int16", "Int32", "Int64", "Float32", "Float64"},
	"UInt16":   {"UInt32", "UInt64", "Int32", "Int64", "Float32", "Float64"},
	"UInt32":   {"UInt64", "Int64", "Float64"},
	"Int8":     {"Int16", "Int32", "Int64", "Float32", "Float64"},
	"Int16":    {"Int32", "Int64", "Float32", "Float64"},
	"Int32":    {"Int64", "Float64"},
	"Float32":  {"Float64"},
	"Date":     {"Date32"},
	"DateTime": {"DateTime64"},
	"IPv4":     {"IPv6"},
}

// Holds reports whether a column of the type wide keeps every value of the type
// narrow. Time zones, LowCardinality and the names in a tuple make no difference.
func Holds(wide, narrow string) bool {
	wide, takesNull := sqltext.BareType(wide)
	narrow, hasNull := sqltext.BareType(narrow)
	if hasNull && !takesNull {
		return false
	}
	for _, container := range []string{"Array", "Tuple"} {
		if wides, ok := sqltext.Arguments(wide, container); ok {
			narrows, ok := sqltext.Arguments(narrow, container)
			return ok && slices.EqualFunc(wides, narrows, func(w, n string) bool {
				_, w = sqltext.TupleElement(w)
				_, n = sqltext.TupleElement(n)
				return Holds(w, n)
			})
		}
	}
	wideBase, _, _ := strings.Cut(wide, "(")
	narrowBase, _, _ := strings.Cut(narrow, "(")
	if wideBase == "DateTime64" && narrowBase == "DateTime64" {
		return sqltext.Precision(wide) >= sqltext.Precision(narrow)
	}
	return wide == narrow || wideBase == "DateTime" && narrowBase == "DateTime" || slices.Contains(widerTypes[narrowBase], wideBase)
}
