// Package folders finds the input files in a folder.
package folders

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// unfinished has the suffixes that browsers and download tools give a file until it is whole.
var unfinished = []string{".part", ".partial", ".crdownload", ".download", ".tmp"}

// Search lists the files in a folder at every depth, in order of their names. It
// follows links, except those back into a folder that it is in.
//
// It passes over unfinished downloads and whatever is hidden, such as the "._NAME"
// that macOS leaves. It goes on after a folder that cannot be read, and returns all
// such faults.
func Search(ctx context.Context, folder string) (paths []string, passedOver int64, err error) {
	info, err := os.Stat(folder)
	if err != nil {
		return nil, 0, err
	}
	var s search
	s.visit(ctx, folder, []os.FileInfo{info})
	return s.paths, s.passedOver, errors.Join(append(s.faults, context.Cause(ctx))...)
}

type search struct {
	paths      []string
	passedOver int64
	faults     []error
}

func (s *search) visit(ctx context.Context, folder string, within []os.FileInfo) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		s.faults = append(s.faults, err)
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		switch info, err := os.Stat(path); {
		case ctx.Err() != nil:
			return
		case strings.HasPrefix(entry.Name(), "."):
			s.passedOver++
		case err == nil && info.IsDir():
			if !slices.ContainsFunc(within, func(outer os.FileInfo) bool { return os.SameFile(outer, info) }) {
				s.visit(ctx, path, append(within, info))
			}
		case slices.Contains(unfinished, strings.ToLower(filepath.Ext(path))):
			s.passedOver++
		default: // a broken link too, which whoever opens it reports
			s.paths = append(s.paths, path)
		}
	}
}
