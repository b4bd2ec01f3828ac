//go:build linux || darwin

package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const pollInterval = 4 * time.Millisecond

// A Handle keeps an engine running. It is safe for concurrent use.
type Handle struct {
	config Config
	users  *os.File
	child  atomic.Pointer[child] // the last engine that this handle started
}

// openHandles keeps each handle reachable until it is closed. The garbage collector would otherwise
// close its lock file, and so stop the engine under a program that has kept only the DSN.
var openHandles sync.Map

type child struct {
	*exec.Cmd
	ended chan struct{}
}

// Join starts the directory's engine, or shares the one that is running.
func Join(ctx context.Context, config Config) (_ *Handle, err error) {
	if config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	if err := errors.Join(makePrivate(config.path("")), makePrivate(config.data().path())); err != nil {
		return nil, err
	}
	door, err := awaitLock(ctx, config.path("door"), unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	users, err := awaitLock(ctx, config.path("users"), unix.LOCK_SH)
	if err = errors.Join(err, door.Close()); err != nil {
		return nil, err
	}
	h := &Handle{config: config, users: users}
	openHandles.Store(h, nil)
	if _, err := h.Address(ctx); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// Address says where the engine is, and starts it if it is not running.
func (h *Handle) Address(ctx context.Context) (Address, error) {
	door, err := awaitLock(ctx, h.config.path("door"), unix.LOCK_EX)
	if err != nil {
		return Address{}, err
	}
	defer door.Close()
	for started := false; ; {
		vacant, err := tryLock(h.config.path("engine"), unix.LOCK_EX)
		switch {
		case err != nil:
			return Address{}, err
		case vacant != nil:
			if started {
				err = h.mendFailedStart()
			} else if !h.config.Stock {
				err = h.config.data().prepare()
			}
			if err == nil {
				err = h.start(vacant)
			}
			if err = errors.Join(err, vacant.Close()); err != nil {
				return Address{}, err
			}
			started = true
		default:
			if address, ok := h.config.readAddress(); ok {
				return address, nil
			}
		}
		if err := pause(ctx); err != nil {
			return Address{}, err
		}
	}
}

// mendFailedStart finds out why the engine exited during its start. If the cause was a damaged table,
// it sets the table aside and returns nil, and the caller starts the engine again.
func (h *Handle) mendFailedStart() error {
	engine := h.child.Load()
	<-engine.ended
	if engine.ProcessState.ExitCode() == exitDamaged {
		return h.config.data().setAsideIncomplete()
	}
	if err := h.diskFailureOf(engine); err != nil {
		return err
	}
	log, _ := os.ReadFile(h.config.path("log")) // only the log can say why, and it may be missing
	if !h.config.Stock {
		if mended, err := h.config.data().setAsideUnloadable(string(log)); mended || err != nil {
			return err
		}
	}
	return fmt.Errorf("the engine in %s did not start: %s", h.config.Dir, bytes.TrimSpace(log))
}

// Running reports whether the engine is alive.
func (h *Handle) Running() bool {
	vacant, err := tryLock(h.config.path("engine"), unix.LOCK_EX)
	if vacant != nil {
		defer vacant.Close()
	}
	return vacant == nil && err == nil
}

// start runs this executable again as the engine. The child inherits lock, the locked file "engine".
func (h *Handle) start(lock *os.File) error {
	if err := os.Remove(h.config.path("address")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := h.config.writeFiles(); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config, err := json.Marshal(h.config)
	if err != nil {
		return err
	}
	log, err := os.Create(h.config.path("log"))
	if err != nil {
		return err
	}
	defer log.Close()
	engine := &child{ended: make(chan struct{})}
	engine.Cmd = &exec.Cmd{
		Path:        self,
		Args:        []string{processName, string(config)},
		Env:         append(os.Environ(), "TZ="+cmp.Or(h.config.TimeZone, "UTC")),
		Dir:         h.config.path(""),
		Stdout:      log,
		Stderr:      log,
		ExtraFiles:  []*os.File{lock},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // keeps Ctrl-C from the engine, since the program may still have rows to flush
	}
	if err := engine.Start(); err != nil {
		return err
	}
	h.child.Store(engine)
	go func() {
		_ = engine.Wait() // DiskFailure reads the outcome
		close(engine.ended)
	}()
	return nil
}

// DiskFailure returns the error of the failed write that stopped the engine. It is nil if the engine
// is running, stopped for another reason, or was not started by this handle.
func (h *Handle) DiskFailure() error {
	engine := h.child.Load()
	if engine == nil || h.Running() {
		return nil
	}
	<-engine.ended
	return h.diskFailureOf(engine)
}

func (h *Handle) diskFailureOf(engine *child) error {
	if code := engine.ProcessState.ExitCode(); code > 2 && code < exitDamaged {
		return &fs.PathError{Op: "the embedded ClickHouse stopped, as it could not write to", Path: h.config.Dir, Err: syscall.Errno(code)}
	}
	return nil
}

// Close lets go of the engine. If this was its last user, Close returns when it has stopped.
func (h *Handle) Close() error {
	openHandles.Delete(h)
	ctx := context.Background()
	door, err := awaitLock(ctx, h.config.path("door"), unix.LOCK_EX)
	if err != nil {
		return errors.Join(err, h.users.Close())
	}
	defer door.Close()
	// This handle is the last user if it can lock "users" exclusively. A failed attempt drops its shared
	// lock, so the engine may take the exclusive one first. Then the shared lock is refused too, which
	// also means that no other user remains.
	fd := int(h.users.Fd())
	last := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil || unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB) != nil
	if err := h.users.Close(); err != nil || !last {
		return err
	}
	stopped, err := awaitLock(ctx, h.config.path("engine"), unix.LOCK_EX)
	if err != nil {
		return err
	}
	return stopped.Close()
}

// tryLock returns the locked file, or nil if someone else holds it.
func tryLock(path string, how int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(file.Fd()), how|unix.LOCK_NB); err == nil {
		return file, nil
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, file.Close()
	}
	return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), file.Close())
}

func awaitLock(ctx context.Context, path string, how int) (*os.File, error) {
	for {
		if file, err := tryLock(path, how); file != nil || err != nil {
			return file, err
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pollInterval):
		return nil
	}
}
