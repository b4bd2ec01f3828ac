package sqltext

import (
	"fmt"
	"strings"
)

// Arguments splits "name(a, b(c, d))" into a and b(c, d).
func Arguments(text, name string) (args []string, ok bool) {
	inside, opened := strings.CutPrefix(text, name+"(")
	inside, closed := strings.CutSuffix(inside, ")")
	if !opened || !closed {
		return nil, false
	}
	depth, start, quoted := 0, 0, false
	for i := 0; i < len(inside); i++ {
		switch c := inside[i]; {
		case c == '\\':
			i++
		case c == '\'':
			quoted = !quoted
		case quoted:
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			if depth--; depth < 0 {
				return nil, false // as in "(a) + (b)"
			}
		case c == ',' && depth == 0:
			args = append(args, strings.TrimSpace(inside[start:i]))
			start = i + 1
		}
	}
	if last := strings.TrimSpace(inside[start:]); last != "" {
		args = append(args, last)
	}
	return args, true
}

// BareType strips LowCardinality and Nullable from a type, and reports whether it was Nullable.
func BareType(kind string) (bare string, nullable bool) {
	if inner, ok := Arguments(kind, "LowCardinality"); ok && len(inner) == 1 {
		kind = inner[0]
	}
	if inner, ok := Arguments(kind, "Nullable"); ok && len(inner) == 1 {
		return inner[0], true
	}
	return kind, false
}

// TupleElement splits one of a Tuple's [Arguments] into its name, if it has one, and its type.
func TupleElement(element string) (name, kind string) {
	if name, kind, ok := strings.Cut(element, " "); ok && !strings.Contains(name, "(") {
		return strings.Trim(name, "`"), kind
	}
	return "", element
}

// Precision returns the number of decimal places of a time type, which is 0 for every type but DateTime64.
func Precision(kind string) int {
	_, arguments, found := strings.Cut(kind, "DateTime64")
	if !found {
		return 0
	}
	digits := 3
	_, _ = fmt.Sscanf(arguments, "(%d", &digits) // if the type gives no precision, the default of 3 remains
	return digits
}
