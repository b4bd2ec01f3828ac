// Package asn reads AS numbers.
package asn

import (
	"strconv"
	"strings"
)

// Parse reads a decimal AS number, which may follow "AS" or "ASN" in any letter
// case. Spaces around either are ignored.
func Parse(text string) (uint32, bool) {
	text = strings.TrimSpace(text)
	for _, label := range []string{"ASN", "AS"} {
		if len(text) > len(label) && strings.EqualFold(text[:len(label)], label) {
			text = strings.TrimSpace(text[len(label):])
			break
		}
	}
	number, err := strconv.ParseUint(text, 10, 32)
	return uint32(number), err == nil
}
