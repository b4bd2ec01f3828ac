package ark

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/folders"
)

// findWarts lists each input that is a file, and the warts files in each input that is a
// folder. No file is listed twice. It goes on after an error, and returns all the errors
// together.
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
			if f.search(ctx, input); f.met == before {
				f.faults = append(f.faults, fmt.Errorf("%s: the folder holds no warts files", input))
			}
		}
	}
	return f.paths, errors.Join(f.faults...)
}

type finder struct {
	paths  []string
	byStem map[string]string
	met    int // files found so far, including repeats
	faults []error
}

func (f *finder) search(ctx context.Context, folder string) {
	paths, passedOver, err := folders.Search(ctx, folder)
	f.faults = append(f.faults, err)
	mpat.Count(ctx, mpat.HiddenFiles, passedOver)
	for _, path := range paths {
		if wartsSuffix.MatchString(path) {
			f.add(path)
		} else {
			mpat.Count(ctx, mpat.OtherFiles, 1)
		}
	}
}

// add lists a file. It refuses another file of the same name, whose results would repeat or overwrite the first file's.
func (f *finder) add(path string) {
	f.met++
	first, taken := f.byStem[stem(path)]
	if !taken {
		f.byStem[stem(path)] = path
		f.paths = append(f.paths, path)
		return
	}
	if !isSameFile(first, path) {
		f.faults = append(f.faults, fmt.Errorf("%s: left out, because %s has the same name", path, first))
	}
}
