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

// Search lists the files in a folder at every depth, in order of their names. It follows
// symbolic links, except a link to an enclosing folder, which would loop.
//
// It skips unfinished downloads and hidden files and folders, such as the "._NAME" files that
// macOS leaves, and counts them in passedOver. If a folder cannot be read, it searches the
// rest and returns all such errors together.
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
		default: // includes a broken link, so that the caller gets an error on opening it
			s.paths = append(s.paths, path)
		}
	}
}
