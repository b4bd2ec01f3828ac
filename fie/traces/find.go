package traces

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/folders"
)

// A found is an input file that find has located.
type found struct {
	location string
	clues    nameClues
	info     fs.FileInfo // nil for a URL or a pipe
	inFolder bool        // found only by searching a folder, so it may hold something other than traces
}

// find lists the files at the locations, without duplicates. It returns the counts of skipped files
// instead of reporting them, because Load calls it before the run starts.
func find(ctx context.Context, locations []string) (list []found, leftOut counts, err error) {
	if len(locations) == 0 {
		return nil, nil, errors.New("no input was given")
	}
	var all []string
	named, leftOut := map[string]bool{}, counts{}
	for _, location := range locations {
		if info, err := os.Stat(location); err != nil || !info.IsDir() { // files.Distinct reports a missing file below
			all, named[location] = append(all, location), true
			continue
		}
		paths, passedOver, err := folders.Search(ctx, location)
		if err == nil && len(paths) == 0 {
			err = fmt.Errorf("%s: the folder holds no files to read", location)
		}
		if err != nil {
			return nil, nil, err
		}
		leftOut[mpat.HiddenFiles] += passedOver
		all = append(all, paths...)
	}
	distinct, err := files.Distinct(context.Background(), all) // with ctx, Distinct would count the duplicates a second time
	if err != nil {
		return nil, nil, err
	}
	leftOut[mpat.FilesNamedTwice] = int64(len(all) - len(distinct))
	for _, location := range distinct {
		f := found{location: location, clues: cluesIn(files.Name(location)), inFolder: !named[location]}
		if info, err := os.Stat(location); err == nil && info.Mode().IsRegular() {
			f.info = info
		} else if f.inFolder { // reading a pipe or a device might never end
			leftOut[mpat.OtherFiles]++
			continue
		}
		list = append(list, f)
	}
	kept, err := withoutNamelessCopies(ctx, list)
	leftOut[CopiedFiles] = int64(len(list) - len(kept))
	return kept, leftOut, err
}

// withoutNamelessCopies drops each file whose name has no clues, if a file whose name has clues has
// the same bytes. The clues can change the rows, so the store would not recognize the two files'
// traces as repeats and would keep both.
func withoutNamelessCopies(ctx context.Context, list []found) (kept []found, err error) {
	unhashed := map[int64][]found{} // the files with clues that are not hashed yet, by size
	for _, f := range list {
		if f.info != nil && f.clues != (nameClues{}) {
			unhashed[f.info.Size()] = append(unhashed[f.info.Size()], f)
		}
	}
	originals := map[[sha256.Size]byte]bool{}
	for _, f := range list {
		if f.info == nil || f.clues != (nameClues{}) || unhashed[f.info.Size()] == nil {
			kept = append(kept, f)
			continue
		}
		for _, original := range unhashed[f.info.Size()] {
			sum, err := hashFile(ctx, original.location)
			if err != nil {
				return nil, err
			}
			originals[sum] = true
		}
		unhashed[f.info.Size()] = []found{} // empty, but not nil: later files of this size are still checked
		if sum, err := hashFile(ctx, f.location); err != nil {
			return nil, err
		} else if !originals[sum] {
			kept = append(kept, f)
		}
	}
	return kept, nil
}

func hashFile(ctx context.Context, path string) (sum [sha256.Size]byte, err error) {
	file, err := os.Open(path)
	if err != nil {
		return sum, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // closing the file interrupts io.Copy
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return [sha256.Size]byte(hash.Sum(nil)), cmp.Or(context.Cause(ctx), err)
}
