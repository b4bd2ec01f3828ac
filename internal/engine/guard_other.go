//go:build darwin || (linux && !amd64)

package engine

// guardDisk does nothing here. It is implemented only for linux/amd64, the one platform
// for which Install has a pinned library.
func guardDisk(uintptr, Config) error { return nil }
