//go:build linux || darwin

package engine

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// A dataDir is the path of ClickHouse's own folder, which holds:
//
//	metadata/DATABASE.sql     a database's definition, with its UUID
//	metadata/DATABASE         a link to the database's folder in store
//	store/UUI/UUID/TABLE.sql  in a database's folder: a table's definition, with its UUID
//	store/UUI/UUID/PART       in a table's folder: a data part
//	data/DATABASE/TABLE       a link to the table's folder in store
//
// Names are escaped as in a URL.
type dataDir string

func (d dataDir) path(elements ...string) string {
	return filepath.Join(append([]string{string(d)}, elements...)...)
}

// glob matches a pattern inside the directory. Special characters in the directory's own path
// are taken literally.
func (d dataDir) glob(pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(string(d)), pattern) // the patterns are well formed
	for i, match := range matches {
		matches[i] = d.path(match)
	}
	return matches
}

func (d dataDir) folderOf(uuid string) string { return d.path("store", uuid[:3], uuid) }

var uuidPattern = regexp.MustCompile(`[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// uuidBehind is the UUID of the folder that a link points to, or empty.
func uuidBehind(link string) string {
	target, _ := os.Readlink(link) // it may be missing
	return uuidPattern.FindString(target)
}

// A table is a table, view or dictionary, as its files describe it.
type table struct {
	dir            dataDir
	database, name string // escaped
	definition     string
	uuid           string // empty if it is unknown
}

// tables lists the tables of every database that keeps its files in the folder store.
func (d dataDir) tables() (tables []table) {
	for _, path := range d.glob("metadata/*/*.sql") {
		if uuidBehind(filepath.Dir(path)) == "" {
			continue
		}
		definition, _ := os.ReadFile(path) // ClickHouse will report a file that cannot be read
		t := table{dir: d, database: filepath.Base(filepath.Dir(path)), name: strings.TrimSuffix(filepath.Base(path), ".sql"), definition: string(definition)}
		firstLine, _, _ := strings.Cut(t.definition, "\n")
		if t.uuid = uuidPattern.FindString(firstLine); t.uuid == "" {
			t.uuid = uuidBehind(t.linkPath())
		}
		tables = append(tables, t)
	}
	return tables
}

func (t table) definitionPath() string { return t.dir.path("metadata", t.database, t.name+".sql") }

func (t table) linkPath() string { return t.dir.path("data", t.database, t.name) }

func (t table) folder() string { return t.dir.folderOf(t.uuid) }

// String is the table's name in SQL, without quotes.
func (t table) String() string {
	name, _ := url.PathUnescape(t.database + "." + t.name) // ClickHouse has escaped it
	return name
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// syncSince syncs the files changed since start that ClickHouse never syncs: the rows of Log and
// File tables and, on systems without guardDisk, the renamed definitions.
func (d dataDir) syncSince(start time.Time) error {
	start = start.Add(-2 * time.Second) // some file systems keep coarse times
	var errs []error
	for _, folder := range append(d.glob("store/*/*"), d.path("metadata")) {
		entries, _ := os.ReadDir(folder) // a plain file has no entries
		paths := []string{folder}
		for _, entry := range entries {
			if entry.Type().IsRegular() {
				paths = append(paths, filepath.Join(folder, entry.Name()))
			}
		}
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.ModTime().After(start) {
				errs = append(errs, syncPath(path))
			}
		}
	}
	return errors.Join(errs...)
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
