package ripe

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/mpat-go/mpat/internal/asn"
)

// Tier1 returns the numbers of the tier-1 ASes. The list is the same as the command mp's.
func Tier1() []uint32 {
	return []uint32{
		3356,  // Lumen
		1299,  // Arelion
		3257,  // GTT
		2914,  // NTT
		6453,  // Tata
		6461,  // Zayo
		6762,  // Sparkle
		3491,  // PCCW Global
		5511,  // Orange
		12956, // Telxius
		3320,  // Deutsche Telekom
		6830,  // Liberty Global
		7018,  // AT&T
		701,   // Verizon
		174,   // Cogent
		6939,  // Hurricane Electric
	}
}

// looseLabel matches the space in "AS 3356", which must not be taken for a separator.
var looseLabel = regexp.MustCompile(`(?i)\b(ASN?)[\s\p{Z}]+(\d)`)

// ParseASNs reads a list as people type it, such as "AS3356, as174 1299". Commas,
// semicolons and spaces separate the numbers, and repeats are dropped.
func ParseASNs(text string) ([]uint32, error) {
	var asns []uint32
	for word := range strings.FieldsFuncSeq(looseLabel.ReplaceAllString(text, "$1$2"), func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }) {
		number, ok := asn.Parse(word)
		if !ok {
			return nil, fmt.Errorf("%.40q is not an AS number such as 3356 or AS3356", word)
		}
		asns = append(asns, number)
	}
	if len(asns) == 0 {
		return nil, errors.New("the list of ASes is empty")
	}
	return asn.Distinct(asns), nil
}
