//go:build darwin || (linux && !amd64)

package engine

// guardWrites is written only for the platform whose library is pinned.
func guardWrites(uintptr, string) error { return nil }
