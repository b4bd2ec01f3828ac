//go:build !linux

package storetest

import (
	"errors"
	"os"
)

func shutDown(*os.File, Loss) error { return errors.ErrUnsupported }
