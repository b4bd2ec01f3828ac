//go:build darwin || (linux && !amd64)

package engine

// guardDisk is written only for the platform whose library is pinned.
func guardDisk(uintptr, Config) error { return nil }
