// Package local runs a real ClickHouse, the embedded engine, so that there is no server to install:
//
//	if err := local.Install(ctx, os.Stderr); err != nil { ... } // downloads once
//	db, err := local.Open(ctx, "measurements", store.Options{})
//	defer db.Close()
//
// The engine is chDB, which is ClickHouse as a library. It runs in a child process that is started from your own
// executable, so the init functions of your program's packages may run twice. It listens for HTTP on loopback only, and
// requires a random password that only your account can read.
//
// Any number of programs can use one directory at once. They share its engine, which stops when the last of them has closed it
// or died, and which is restarted if it crashes. [Serve] makes the engine available to other software, such as a notebook.
//
// Writes that the engine has acknowledged survive a power cut. If a table's files are damaged, queries on it fail with
// an error that says so, and the other tables stay usable.
//
// The package is tested on Linux on x86-64. On Windows, Install, Open, Start and Serve return an error.
package local

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/engine"
	"github.com/mpat-go/mpat/store"
)

// Temporary can be passed as the directory. The engine then uses a new directory, which Close removes.
const Temporary = ":temporary:"

// ErrNotInstalled means that [Install] has not been called, and CHDB_LIB_PATH is not set.
var ErrNotInstalled = engine.ErrNotInstalled

// Install downloads the engine's library, unless CHDB_LIB_PATH names a copy or the user's cache has one. It writes a notice to
// notices, fetches the pinned version with npm, and verifies its checksum. Several processes may call it at once.
func Install(ctx context.Context, notices io.Writer) error {
	_, err := engine.Install(ctx, notices)
	return err
}

// DirFromEnv returns MPAT_DATA_DIR, or else "mpat" in the user's data directory:
// XDG_DATA_HOME, ~/.local/share, or on macOS ~/Library/Application Support.
func DirFromEnv() (string, error) {
	if dir := os.Getenv("MPAT_DATA_DIR"); dir != "" {
		return dir, nil
	}
	if data := os.Getenv("XDG_DATA_HOME"); data != "" {
		return filepath.Join(data, "mpat"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", errors.Join(err, errors.New("set MPAT_DATA_DIR"))
	}
	if runtime.GOOS == "darwin" {
		return filepath.Join(home, "Library", "Application Support", "mpat"), nil
	}
	return filepath.Join(home, ".local", "share", "mpat"), nil
}

// Open returns a store on the engine of a directory, which is created if it is
// missing. The engine runs at least until the store is closed.
func Open(ctx context.Context, dir string, options store.Options) (*store.Store, error) {
	e, err := Start(ctx, dir)
	if err != nil {
		return nil, err
	}
	options.Tunnel = tunnel{e}
	return store.Open(ctx, e.DSN(), options)
}

// An Engine is a running ClickHouse. Use it instead of [Open] if you need the engine's DSN, for example to open several stores.
type Engine struct {
	dir     string
	handle  *engine.Handle
	address engine.Address
	close   func() error
}

// Start starts the engine of a directory, or joins it if it is running. It
// announces each table that is damaged; see [mpat.Announce].
func Start(ctx context.Context, dir string) (*Engine, error) {
	if dir == "" {
		return nil, errors.New("the embedded ClickHouse needs a directory")
	}
	library, err := engine.Find()
	if err != nil {
		return nil, err
	}
	remove, temporary := func() error { return nil }, dir == Temporary
	if temporary {
		if dir, err = os.MkdirTemp("", "mpat-"); err != nil {
			return nil, err
		}
		remove = func() error { return os.RemoveAll(dir) }
	}
	handle, err := engine.Join(ctx, engine.Config{Dir: dir, Library: library, Temporary: temporary})
	if err != nil {
		return nil, errors.Join(err, remove())
	}
	e := &Engine{dir: dir, handle: handle, close: sync.OnceValue(func() error { return errors.Join(handle.Close(), remove()) })}
	if e.address, err = handle.Address(ctx); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	for _, message := range handle.Damage() {
		mpat.Announce(ctx, message)
	}
	return e, nil
}

// DSN returns the address of the engine's HTTP interface, with the password. The port changes each time the engine
// starts; for a stable DSN, use [Serve].
func (e *Engine) DSN() string { return e.address.URL() }

// Close releases the engine. If no other program or store uses it, Close waits until it has finished its merges and stopped.
func (e *Engine) Close() error { return e.close() }

// A tunnel looks up the engine's address for each new connection. That restarts a dead engine, unless it was stopped
// because a write to the disk failed.
type tunnel struct{ *Engine }

func (t tunnel) Dial(ctx context.Context, _ string) (net.Conn, error) {
	if err := t.handle.DiskFailure(); err != nil {
		return nil, err
	}
	address, err := t.handle.Address(ctx)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address.Host())
}
