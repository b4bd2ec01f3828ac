// Package enum gives names to small typed constants.
package enum

import (
	"fmt"
	"slices"
	"strings"
)

// Names holds the names of the constants 0, 1, 2 and so on, in lower case with underscores.
type Names[T ~uint8] []string

// String is the name of a value, or else its number.
func (n Names[T]) String(value T) string {
	if int(value) < len(n) {
		return n[value]
	}
	return fmt.Sprint(uint8(value))
}

// Check refuses a value that has no name.
func (n Names[T]) Check(value T) error {
	if int(value) >= len(n) {
		return fmt.Errorf("%T(%d) is not one of %s", value, uint8(value), strings.Join(n, ", "))
	}
	return nil
}

// Parse sets a value from its name, in any letter case and with hyphens or underscores.
func (n Names[T]) Parse(value *T, text []byte) error {
	i := slices.Index(n, strings.ReplaceAll(strings.ToLower(strings.TrimSpace(string(text))), "-", "_"))
	if i < 0 {
		return fmt.Errorf("%q is not one of %s", text, strings.Join(n, ", "))
	}
	*value = T(i)
	return nil
}
