// Package limits has only a test, which feeds every parser an input past each of
// its limits in a process with a memory cap.
package limits
