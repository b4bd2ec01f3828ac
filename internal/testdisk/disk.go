// Package testdisk lets a test cut the power of a file system.
package testdisk

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// A Disk is a file system whose power a test can cut:
//
//	disk := testdisk.New(t)
//	server := storetest.StartIn(t, disk.Dir())[0]
//	// write ...
//	server.Kill()
//	disk.CutPower(testdisk.LoseAll)
//	server.Restart()
//
// It is an ext4 image on a loop device, which needs Linux and root.
type Disk struct {
	tb            testing.TB
	image, folder string
}

// A Loss says what a power cut does to the changes that no program has synced.
type Loss uint32

// The values are the flags of the kernel's EXT4_IOC_SHUTDOWN request.
const (
	// LoseContents keeps new file names but loses the data written to the files. A real power
	// cut does this when it comes a few seconds after the writes.
	LoseContents Loss = 1
	// LoseAll also undoes the creating, renaming and removing of files since the last sync.
	LoseAll Loss = 2
)

// New is [Mount], but skips the test on a machine that cannot mount a disk.
func New(tb testing.TB) *Disk {
	tb.Helper()
	disk, err := Mount(tb)
	if err != nil {
		tb.Skip(err)
	}
	return disk
}

// Mount mounts an empty disk of 2 GB, until the test ends or its process dies.
func Mount(tb testing.TB) (*Disk, error) {
	tb.Helper()
	d := &Disk{tb: tb, image: filepath.Join(tb.TempDir(), "image"), folder: tb.TempDir()}
	// The shell waits until its input closes, which happens however this process ends.
	unmounter := exec.Command("sh", "-c", `trap '' INT TERM HUP; read _; umount --lazy "$0"`, d.folder)
	input, err := unmounter.StdinPipe()
	if err == nil {
		err = unmounter.Start()
	}
	if err == nil {
		tb.Cleanup(func() { _ = errors.Join(input.Close(), unmounter.Wait()) }) // it fails if nothing was mounted
		err = run("mkfs.ext4", "-q", "-E", "lazy_itable_init=1,lazy_journal_init=1", d.image, "2G")
	}
	if err == nil {
		err = d.mount()
	}
	if err != nil {
		return nil, fmt.Errorf("simulating a power cut needs Linux, root and loop devices: %w", err)
	}
	return d, nil
}

// Dir is where the disk is mounted.
func (d *Disk) Dir() string { return d.folder }

// CutPower stops the file system at once, and mounts what had reached the disk. Kill the programs
// that use it first, and close its files. It may be called from any goroutine.
func (d *Disk) CutPower(loss Loss) {
	if err := d.cutPower(loss); err != nil {
		d.tb.Errorf("cutting the power: %v", err)
	}
}

func (d *Disk) cutPower(loss Loss) error {
	folder, err := os.Open(d.folder)
	if err != nil {
		return err
	}
	if err := errors.Join(shutDown(folder, loss), folder.Close()); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) { // a killed process takes a moment to close its files
		if err := run("umount", d.folder); err == nil {
			return d.mount()
		} else if time.Now().After(deadline) {
			return err
		}
	}
}

// mount turns off the ext4 features that protect programs that do not sync, so that a power
// cut loses as much as possible.
func (d *Disk) mount() error {
	return run("mount", "-o", "loop,commit=600,noauto_da_alloc,noinit_itable", d.image, d.folder)
}

func run(program string, args ...string) error {
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return nil
}
