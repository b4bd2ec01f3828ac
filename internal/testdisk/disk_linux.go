package testdisk

import (
	"os"

	"golang.org/x/sys/unix"
)

// shutDown stops an ext4 file system without writing its cache, as the kernel's own crash tests do.
func shutDown(folder *os.File, loss Loss) error {
	const ext4Shutdown = 0x8004587d // EXT4_IOC_SHUTDOWN
	return unix.IoctlSetPointerInt(int(folder.Fd()), ext4Shutdown, int(loss))
}
