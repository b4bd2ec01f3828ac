//go:build !linux && !darwin

package engine

import (
	"context"
	"fmt"
	"runtime"
)

var errUnsupported = fmt.Errorf("the embedded ClickHouse does not run on %s; set MPAT_CLICKHOUSE to a server's DSN", runtime.GOOS)

// A Handle keeps an engine running. This operating system has no embedded engine.
type Handle struct{}

// Join fails on this system.
func Join(context.Context, Config) (*Handle, error) { return nil, errUnsupported }

// Address fails on this system.
func (*Handle) Address(context.Context) (Address, error) { return Address{}, errUnsupported }

// Close does nothing on this system.
func (*Handle) Close() error { return nil }

// Running is false on this system.
func (*Handle) Running() bool { return false }

// DiskFailure is nil on this system.
func (*Handle) DiskFailure() error { return nil }

// Damage is empty on this system.
func (*Handle) Damage() []string { return nil }
