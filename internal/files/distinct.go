package files

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/mpat-go/mpat"
)

// Distinct keeps the first name of each file, and counts the others. It also finds
// a missing file before hours are spent on the rest.
func Distinct(ctx context.Context, paths []string) (distinct []string, err error) {
	seen := map[string]bool{}
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return nil, err
		}
		absolute, _ := filepath.Abs(path)
		resolved, _ := filepath.EvalSymlinks(absolute) // a pipe has no other name
		if name := cmp.Or(resolved, path); !seen[name] {
			seen[name], distinct = true, append(distinct, path)
		}
	}
	mpat.Count(ctx, "files skipped as named twice", int64(len(paths)-len(distinct)))
	return distinct, nil
}
