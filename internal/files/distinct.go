package files

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/mpat-go/mpat"
)

// Distinct removes each location that names the same file as an earlier one, and counts it as
// [mpat.FilesNamedTwice]. It fails on a missing file or a malformed URL, so that a run does not
// spend hours on the other files first.
func Distinct(ctx context.Context, locations []string) (distinct []string, err error) {
	seen := map[string]bool{}
	for _, location := range locations {
		key, err := canonical(location)
		if err != nil {
			return nil, err
		}
		if !seen[key] {
			seen[key], distinct = true, append(distinct, location)
		}
	}
	mpat.Count(ctx, mpat.FilesNamedTwice, int64(len(locations)-len(distinct)))
	return distinct, nil
}

// canonical returns the same text for all spellings of a location. A URL keeps
// its query, which may select the file.
func canonical(location string) (string, error) {
	if IsURL(location) {
		u, err := parseURL(location)
		if err != nil {
			return "", err
		}
		u.Host, u.User, u.Fragment = strings.ToLower(u.Host), nil, ""
		return u.String(), nil
	}
	if _, err := os.Stat(location); err != nil {
		return "", err
	}
	absolute, _ := filepath.Abs(location)
	resolved, _ := filepath.EvalSymlinks(absolute) // fails for a pipe, which keeps its given name
	return cmp.Or(resolved, location), nil
}
