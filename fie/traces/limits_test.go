package traces

import "testing"

// SortOnDisk makes a test's CSV rows outgrow memory after the given number of bytes.
func SortOnDisk(t *testing.T, bytes int) {
	usual := sortMemory
	sortMemory = bytes
	t.Cleanup(func() { sortMemory = usual })
}

// ResumeAfterEachFile makes every file of a test's loads an input of its own.
func ResumeAfterEachFile(t *testing.T) {
	usual := groupBytes
	groupBytes = 1
	t.Cleanup(func() { groupBytes = usual })
}
