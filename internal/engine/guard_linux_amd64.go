package engine

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/ebitengine/purego"
)

// The addresses of the replacement functions in guard_linux_amd64.s, and of the libc functions
// that they replace.
var (
	guardedWrite, guardedFsync, guardedFdatasync, syncedRename, syncedSyscall uintptr
	libcWrite, libcFsync, libcFdatasync, libcRename, libcSyscall              uintptr
)

// A standIn takes the place of a function that the library imports.
type standIn struct {
	name     string
	address  uintptr
	original *uintptr
}

// guardDisk prevents two ways in which the library loses writes that it has acknowledged.
//
// First, chDB ignores a failed write or sync. It would acknowledge inserts that it did not store,
// and a merge would replace good data parts with truncated ones. The guard makes the process
// exit at the failure instead, which loses nothing.
//
// Second, ClickHouse completes CREATE, ALTER, RENAME, EXCHANGE, DROP and an insert into a Set or
// Join table by renaming a file. It does not sync the rename, so a power cut could undo the
// statement. The guard syncs each such rename before it returns, unless config.Stock is set.
func guardDisk(library uintptr, config Config) error {
	standIns := []standIn{{"write", guardedWrite, &libcWrite}, {"fsync", guardedFsync, &libcFsync}, {"fdatasync", guardedFdatasync, &libcFdatasync}}
	if !config.Stock {
		standIns = append(standIns, standIn{"rename", syncedRename, &libcRename}, standIn{"syscall", syncedSyscall, &libcSyscall})
	}
	return relink(library, config.Library, standIns)
}

// relink points a loaded library's imports at their stand-ins, as a linker would.
func relink(library uintptr, path string, standIns []standIn) error {
	file, err := elf.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return err
	}
	section, entry := file.Section(".rela.plt"), slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == entryPoint })
	if section == nil || entry < 0 {
		return errors.New("the library lacks the section .rela.plt or the function " + entryPoint)
	}
	imports := make([]elf.Rela64, int(section.Size)/binary.Size(elf.Rela64{}))
	if err := binary.Read(section.Open(), file.ByteOrder, imports); err != nil {
		return err
	}
	loadedEntry, err := purego.Dlsym(library, entryPoint)
	if err != nil {
		return err
	}
	base := uint64(loadedEntry) - symbols[entry].Value

	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer memory.Close()
	for _, s := range standIns {
		slot := slices.IndexFunc(imports, func(r elf.Rela64) bool {
			symbol := int(elf.R_SYM64(r.Info)) - 1 // DynamicSymbols omits the null symbol at index 0
			return symbol >= 0 && symbols[symbol].Name == s.name
		})
		if slot < 0 {
			return fmt.Errorf("the library does not import %s", s.name)
		}
		if *s.original, err = purego.Dlsym(library, s.name); err != nil {
			return err
		}
		if _, err := memory.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(s.address)), int64(base+imports[slot].Off)); err != nil {
			return err
		}
	}
	return nil
}
