package ark

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mpat-go/mpat"
)

// findWarts lists the inputs that are files and the warts files in those that are
// folders, each once. It goes on after a fault, and returns all of them.
func findWarts(ctx context.Context, inputs []string) ([]string, error) {
	if len(inputs) == 0 {
		return nil, errors.New("no input was given")
	}
	f := finder{byStem: map[string]string{}}
	for _, input := range inputs {
		info, err := os.Stat(input)
		switch before := f.met; {
		case err != nil:
			f.faults = append(f.faults, err)
		case !info.IsDir():
			f.add(input)
		default:
			if f.search(ctx, input, []os.FileInfo{info}); f.met == before {
				f.faults = append(f.faults, fmt.Errorf("%s: the folder holds no warts files", input))
			}
		}
	}
	return f.paths, errors.Join(append(f.faults, context.Cause(ctx))...)
}

type finder struct {
	paths  []string
	byStem map[string]string
	met    int // files, repeated ones included
	faults []error
}

// search follows links, except those back into one of the folders that it is in.
func (f *finder) search(ctx context.Context, folder string, within []os.FileInfo) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		f.faults = append(f.faults, err)
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		switch info, err := os.Stat(path); {
		case ctx.Err() != nil:
			return
		case strings.HasPrefix(entry.Name(), "."): // such as the "._NAME" that macOS leaves
		case err == nil && info.IsDir():
			if !slices.ContainsFunc(within, func(outer os.FileInfo) bool { return os.SameFile(outer, info) }) {
				f.search(ctx, path, append(within, info))
			}
		case wartsSuffix.MatchString(path):
			f.add(path)
		default:
			mpat.Count(ctx, "files skipped as not warts", 1)
		}
	}
}

// add refuses a second file of one name, which would double or overwrite the first's results.
func (f *finder) add(path string) {
	f.met++
	first, taken := f.byStem[stem(path)]
	if !taken {
		f.byStem[stem(path)] = path
		f.paths = append(f.paths, path)
		return
	}
	a, errA := os.Stat(first)
	b, errB := os.Stat(path)
	if errA != nil || errB != nil || !os.SameFile(a, b) {
		f.faults = append(f.faults, fmt.Errorf("%s: left out, because %s has the same name", path, first))
	}
}
