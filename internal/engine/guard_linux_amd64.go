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

// The addresses of the C functions in the assembly file, and of those that they stand in for.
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

// guardDisk mends two ways in which the library loses what it has acknowledged.
//
// chDB ignores a failed write or sync: it would acknowledge inserts that it did not store,
// and replace good data parts with cut ones in a merge. So the process exits instead, which
// loses nothing.
//
// ClickHouse ends CREATE, ALTER, RENAME, EXCHANGE, DROP and an insert into a Set or Join table
// by renaming a file, which it does not sync, so a power cut would undo them. Unless the engine
// is to behave like a stock server, such a rename returns only when it is on disk.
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
		return errors.New("it is not linked as expected")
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
			symbol := int(elf.R_SYM64(r.Info)) - 1 // symbols lacks the null one
			return symbol >= 0 && symbols[symbol].Name == s.name
		})
		if slot < 0 {
			return fmt.Errorf("it does not import %s", s.name)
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
