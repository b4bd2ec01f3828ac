package engine

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"slices"

	"github.com/ebitengine/purego"
)

// The addresses of two C functions. The first is in the assembly file.
var guardedWrite, libcWrite uintptr //nolint:unused // the assembly reads libcWrite

// guardWrites makes the process exit when a write to disk fails. chDB ignores such
// an error: it would acknowledge inserts that it did not store, and replace good
// data parts with cut ones in a merge. A crash, by contrast, loses nothing.
//
// It points the library's import of write(2) at guardedWrite, as a linker would.
func guardWrites(library uintptr, path string) error {
	file, err := elf.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return err
	}
	named := func(name string) int {
		return slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == name })
	}
	section, write, entry := file.Section(".rela.plt"), named("write"), named(entryPoint)
	if section == nil || write < 0 || entry < 0 {
		return errors.New("it is not linked as expected")
	}
	imports := make([]elf.Rela64, int(section.Size)/binary.Size(elf.Rela64{}))
	if err := binary.Read(section.Open(), file.ByteOrder, imports); err != nil {
		return err
	}
	slot := slices.IndexFunc(imports, func(r elf.Rela64) bool { return int(elf.R_SYM64(r.Info)) == write+1 }) // symbols lacks the null one
	if slot < 0 {
		return errors.New("it does not import write")
	}

	loadedEntry, entryErr := purego.Dlsym(library, entryPoint)
	if libcWrite, err = purego.Dlsym(library, "write"); err != nil || entryErr != nil {
		return errors.Join(err, entryErr)
	}
	memory, err := os.OpenFile("/proc/self/mem", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = memory.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(guardedWrite)), int64(uint64(loadedEntry)-symbols[entry].Value+imports[slot].Off))
	return errors.Join(err, memory.Close())
}
