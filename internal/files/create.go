package files

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A Pending file is written under a hidden name, ".NAME.RANDOM.tmp", beside its
// destination. End it with Commit or Abort, not Close.
type Pending struct {
	*os.File

	path  string
	ended bool
}

// Create begins a file that replaces path at [Pending.Commit]. The folder must
// exist. A link is followed, and an existing file keeps its permissions.
func Create(path string) (*Pending, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.Stat(path)
	exists := err == nil
	if exists && !old.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "create", Path: path, Err: errors.New("not a regular file")}
	}
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+"."+rand.Text()[:10]+".tmp")
	file, err := os.OpenFile(temporary, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
	}
	p := &Pending{File: file, path: path}
	if exists {
		if err := file.Chmod(old.Mode().Perm()); err != nil {
			return nil, errors.Join(err, p.Abort())
		}
	}
	return p, nil
}

// Commit flushes the file to disk and gives it its name. If that fails, the
// destination is untouched and the temporary file is gone.
func (p *Pending) Commit() error {
	err := errors.Join(p.Sync(), p.Close())
	if err == nil {
		err = os.Rename(p.Name(), p.path)
	}
	if err != nil {
		return errors.Join(err, p.Abort())
	}
	p.ended = true
	// Make the new name durable where folders can be synced; on Windows they cannot.
	if folder, err := os.Open(filepath.Dir(p.path)); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
	return nil
}

// Abort removes the temporary file. After Commit or Abort it does nothing, so it
// can be deferred.
func (p *Pending) Abort() error {
	if p.ended {
		return nil
	}
	p.ended = true
	_ = p.Close() // the content is being thrown away
	return os.Remove(p.Name())
}
