// Package limits has only a test. It gives every parser inputs that exceed each of its size
// limits, and checks that the parser stays under a memory cap.
package limits
