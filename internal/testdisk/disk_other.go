//go:build !linux

package testdisk

import (
	"errors"
	"os"
)

func shutDown(*os.File, Loss) error { return errors.ErrUnsupported }
