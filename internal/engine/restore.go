//go:build linux || darwin

package engine

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// makePrivate creates a folder that only its owner can use. If the folder exists with other
// permissions, it was restored from a copy, so everything in it is made private too.
func makePrivate(folder string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	if info, err := os.Stat(folder); err != nil || info.Mode().Perm() == 0o700 {
		return err
	}
	// The slash makes WalkDir follow a folder that is itself a link.
	return filepath.WalkDir(folder+"/", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir():
			err = os.Chmod(path, 0o700)
		case entry.Type().IsRegular():
			err = os.Chmod(path, 0o600)
		}
		if errors.Is(err, fs.ErrNotExist) { // another user's engine has removed it meanwhile
			return nil
		}
		return err
	})
}

// restoreLinks recreates the symbolic links of a directory that was copied with zip -r or cp -rL.
// Those tools store a second copy of each linked folder in place of the link, and ClickHouse
// then refuses to start.
func (d dataDir) restoreLinks() error {
	for _, path := range d.glob("metadata/*") {
		if err := d.restoreDatabaseLink(path); err != nil {
			return err
		}
	}
	for _, t := range d.tables() {
		if err := t.restoreLink(); err != nil {
			return err
		}
	}
	return nil
}

// restoreDatabaseLink recreates a database's link. The path is that of the link, or of the
// definition beside it.
func (d dataDir) restoreDatabaseLink(path string) error {
	link, isDefinition := strings.CutSuffix(path, ".sql")
	if isDefinition && exists(link) || uuidBehind(path) != "" {
		return nil
	}
	definition, _ := os.ReadFile(link + ".sql") // the database "default" has none
	uuid := uuidPattern.FindString(string(definition))
	if uuid == "" {
		uuid = d.originalOf(link)
	}
	if uuid == "" {
		return nil
	}
	if !exists(d.folderOf(uuid)) {
		// Remove deletes only an empty folder, as a database without tables leaves. A folder
		// with files in it is their only copy, and must stay.
		_ = os.Remove(link)
		return nil
	}
	if err := os.RemoveAll(link); err != nil {
		return err
	}
	return os.Symlink(filepath.Join("..", "store", uuid[:3], uuid), link)
}

// originalOf finds the database folder in store that a folder was copied from, by comparing their
// table definitions. It returns that database's UUID, or "" if none matches.
func (d dataDir) originalOf(copied string) string {
	for _, path := range d.glob("store/*/*/*.sql") {
		original, _ := os.ReadFile(path) // a file that cannot be read matches none
		if same, err := os.ReadFile(filepath.Join(copied, filepath.Base(path))); err == nil && len(same) > 0 && bytes.Equal(same, original) {
			return filepath.Base(filepath.Dir(path))
		}
	}
	return ""
}

// restoreLink recreates a table's link, and removes a copied folder that took its place.
func (t table) restoreLink() error {
	if t.uuid == "" || uuidBehind(t.linkPath()) == t.uuid {
		return nil
	}
	if !exists(t.folder()) {
		if info, _ := os.Lstat(t.linkPath()); info == nil || !info.IsDir() {
			return os.RemoveAll(t.linkPath()) // a view or a dictionary has no folder
		}
		// The original folder is gone, so the copy becomes the table's folder.
		if err := errors.Join(os.MkdirAll(filepath.Dir(t.folder()), 0o700), os.Rename(t.linkPath(), t.folder())); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(t.linkPath()), os.MkdirAll(filepath.Dir(t.linkPath()), 0o700),
		os.Symlink(filepath.Join("..", "..", "store", t.uuid[:3], t.uuid), t.linkPath()))
}
