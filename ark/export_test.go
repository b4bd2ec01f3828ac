package ark

import "testing"

// SortOnDisk makes a test's sorts spill after a few lines, and merge in tiers.
func SortOnDisk(t *testing.T) {
	memory, width := sortMemory, mergeWidth
	sortMemory, mergeWidth = 8<<10, 3
	t.Cleanup(func() { sortMemory, mergeWidth = memory, width })
}

// The parsers, for fuzzing without files.
var (
	ParseMonitors = parseMonitors
	ParseFakeIPs  = parseFakeIPs
	ParseLine     = parseLine
)
