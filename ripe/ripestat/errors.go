package ripestat

import (
	"errors"
	"fmt"
)

// Causes of an [ASError]. Match them with [errors.Is].
var (
	ErrMaintenance = errors.New("RIPEstat is in maintenance")
	ErrNoSnapshot  = errors.New("RIPEstat has no such snapshot")
)

// An ASError names the AS whose request made a query fail.
type ASError struct {
	ASN uint32
	Err error
}

// Error names the AS and the cause.
func (e *ASError) Error() string { return fmt.Sprintf("AS%d: %v", e.ASN, e.Err) }

// Unwrap returns the cause.
func (e *ASError) Unwrap() error { return e.Err }
