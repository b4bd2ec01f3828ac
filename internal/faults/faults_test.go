//go:build linux

package faults

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/mpat-go/mpat/internal/testdisk"
	"github.com/mpat-go/mpat/iris/iristest"
	"github.com/mpat-go/mpat/store"
	"github.com/mpat-go/mpat/store/storetest"
)

// A fault strikes once, while a message is in transit. Its strike function reports whether the message still arrives.
type fault struct {
	strike  func(r *trial) (arrives bool)
	remote  bool // it needs a workflow that reads from Iris
	disks   bool // it needs servers whose power can be cut
	pid     bool // it needs the victim's process id
	crashes bool // it may end the victim
}

var faults = map[string]fault{
	"connection cut": {strike: func(*trial) bool { return false }},
	"network down": {strike: func(r *trial) bool {
		r.cutOff.Store(true)
		r.later(func() { r.cutOff.Store(false) })
		return r.coin
	}},
	"stall": {strike: func(r *trial) bool {
		r.wait()
		return r.coin // perhaps long after its sender gave up
	}},
	"client killed": {strike: func(r *trial) bool {
		r.signal(syscall.SIGKILL)
		return r.coin
	}},
	"client interrupted": {strike: func(r *trial) bool {
		r.signal(syscall.SIGINT)
		return true
	}},
	"engine killed": {crashes: true, strike: func(r *trial) bool {
		r.during(r.victim().Kill, func() {
			r.wait()
			r.victim().Restart()
		})
		return true
	}},
	"power cut": {crashes: true, disks: true, strike: func(r *trial) bool {
		r.during(func() { r.cutPower(r.server) }, func() {
			r.wait()
			r.victim().Restart()
			<-r.ended
			for i := range r.servers { // what the client has reported must survive too
				r.cutPower(i)
			}
		})
		return true
	}},
	"disk refuses writes": {crashes: true, pid: true, strike: func(r *trial) bool {
		limitFiles(r.pid, uint64(r.point%3*200))
		r.later(func() {
			limitFiles(r.pid, math.MaxUint64)
			r.victim().Restart()
		})
		return true
	}},
	"credentials expire": {remote: true, strike: func(r *trial) bool {
		r.iris.ExpireTokens()
		r.iris.ExpireCredentials()
		return true
	}},
	"source breaks off": {remote: true, strike: func(r *trial) bool {
		r.sourceFault.Store(&iristest.Fault{Ending: r.ending, After: r.point * 37})
		r.later(func() { r.sourceFault.Store(nil) })
		return true
	}},
}

// wait blocks for the duration of the trial's fault, or until the client has ended.
func (r *trial) wait() {
	select {
	case <-time.After(r.lasts):
	case <-r.ended:
	}
}

// during crashes the victim server a moment after a statement has reached it, so that it may die mid-statement.
// If the fault is aimed at an answer, the victim dies before the client can send anything more.
func (r *trial) during(crash, heal func()) {
	if r.atAnswer {
		crash()
	}
	r.healing.Go(func() {
		if !r.atAnswer {
			time.Sleep(r.delay)
			crash()
		}
		heal()
	})
}

func (r *trial) later(heal func()) {
	r.healing.Go(func() {
		r.wait()
		heal()
	})
}

func (r *trial) signal(signal os.Signal) {
	<-r.started
	_ = r.child.Process.Signal(signal) // it may have ended
}

func (r *trial) victim() *storetest.Server { return r.servers[r.server] }

func (r *trial) cutPower(server int) {
	loss := testdisk.LoseAll
	if r.coin {
		loss = testdisk.LoseContents
	}
	r.servers[server].Kill()
	r.disks[server].CutPower(loss)
}

// dataDirs makes the directories of a rig's servers, on disks whose power can be cut if this machine allows.
func (r *rig) dataDirs(t *testing.T, servers int) (dirs []string) {
	for range servers {
		disk, err := testdisk.Mount(t)
		if err != nil {
			r.noDisks, dirs = err, append(dirs, t.TempDir())
			continue
		}
		r.disks, dirs = append(r.disks, disk), append(dirs, disk.Dir())
	}
	return dirs
}

// limitFiles makes a process's writes to files fail beyond a size.
func limitFiles(pid int, size uint64) {
	_ = unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: math.MaxUint64}, nil) // it may have ended
}

func (r *trial) victimPID() (pid int) {
	db, err := store.Open(r.t.Context(), r.victim().AdminURL(), store.Options{})
	require.NoError(r.t, err)
	defer db.Close()
	data := storetest.Rows(r.t, db, "SELECT path FROM system.disks WHERE name = 'default'")[0]
	address, err := os.ReadFile(filepath.Join(data, "..", "run", "address"))
	require.NoError(r.t, err)
	_, err = fmt.Sscan(strings.Fields(string(address))[2], &pid)
	require.NoError(r.t, err)
	return pid
}
