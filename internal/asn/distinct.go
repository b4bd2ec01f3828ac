package asn

import "slices"

// Distinct returns a copy of asns without repeats, in order of first appearance.
func Distinct(asns []uint32) []uint32 {
	seen := map[uint32]bool{}
	return slices.DeleteFunc(slices.Clone(asns), func(number uint32) bool {
		repeat := seen[number]
		seen[number] = true
		return repeat
	})
}
