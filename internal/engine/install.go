package engine

import (
	"archive/tar"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/gzip"
)

const (
	version     = "26.7.3-stable.1"
	libraryName = "libchdb.so"
	otherWays   = "set CHDB_LIB_PATH to a libchdb " + version + " from https://github.com/chdb-io/chdb, or MPAT_CLICKHOUSE to a ClickHouse server's DSN"
)

// A release is an npm package that holds the library.
type release struct{ Package, SHA512 string }

// pinned has the releases whose checksum is known, by GOOS/GOARCH.
var pinned = map[string]release{
	"linux/amd64": {"@chdb/lib-linux-x64-gnu", "XP97mMqnc5tZpKQywR8N7cLTsHNiTmHr30pC5mzo3jWmukjKn2IBa60c2B/gWUNcuFjOMjWoorQICCqBVj5wpw=="},
}

// ErrNotInstalled means that the library is not in the user's cache.
var ErrNotInstalled = errors.New("the embedded ClickHouse is not installed")

// Find returns the library that CHDB_LIB_PATH names, or else the one in the
// user's cache. With ErrNotInstalled, it returns the path to install the library at.
func Find() (string, error) {
	if path := os.Getenv("CHDB_LIB_PATH"); path != "" {
		info, err := os.Stat(path)
		if err != nil {
			return "", fmt.Errorf("CHDB_LIB_PATH: %w", err)
		}
		if info.IsDir() {
			path = filepath.Join(path, libraryName)
		}
		return filepath.Abs(path)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; %s", err, otherWays)
	}
	path := filepath.Join(cache, "mpat", "chdb-"+version, libraryName)
	if _, err := os.Stat(path); err != nil {
		return path, fmt.Errorf("%w; call local.Install, or %s", ErrNotInstalled, otherWays)
	}
	return path, nil
}

// Install is like [Find], but downloads the library if it is missing. Several processes may
// call it at once.
func Install(ctx context.Context, notices io.Writer) (string, error) {
	path, err := Find()
	if !errors.Is(err, ErrNotInstalled) {
		return path, err
	}
	platform := runtime.GOOS + "/" + runtime.GOARCH
	pin, ok := pinned[platform]
	if !ok {
		return "", fmt.Errorf("the embedded ClickHouse cannot be installed on %s; %s", platform, otherWays)
	}
	if _, err := exec.LookPath("npm"); err != nil {
		return "", fmt.Errorf("installing the embedded ClickHouse needs npm; install npm, or %s", otherWays)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := Find(); err == nil {
		return path, nil
	}
	fmt.Fprintf(notices, "Installing the embedded ClickHouse, once: %s@%s, a 178 MB download, into %s\n", pin.Package, version, filepath.Dir(path))
	if err := pin.download(ctx, path); err != nil {
		return "", fmt.Errorf("installing the embedded ClickHouse: %w\nOtherwise, %s", err, otherWays)
	}
	return path, nil
}

func (r release) download(ctx context.Context, path string) error {
	work := path + ".download" // a fixed name, so that the next download removes what a killed one left
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	pack := exec.CommandContext(ctx, "npm", "pack", "--ignore-scripts", "--loglevel=error", r.Package+"@"+version)
	pack.Dir = work
	if out, err := pack.CombinedOutput(); err != nil {
		return fmt.Errorf("npm pack: %w: %s", err, out)
	}
	entries, err := os.ReadDir(work)
	if err != nil || len(entries) != 1 {
		return errors.Join(errors.New("npm pack did not write exactly one archive"), err)
	}
	archive, err := os.Open(filepath.Join(work, entries[0].Name()))
	if err != nil {
		return err
	}
	defer archive.Close()
	sum := sha512.New()
	if _, err := io.Copy(sum, archive); err != nil {
		return err
	}
	if got := base64.StdEncoding.EncodeToString(sum.Sum(nil)); got != r.SHA512 {
		return fmt.Errorf("%s has the SHA-512 checksum %s, not the pinned %s", entries[0].Name(), got, r.SHA512)
	}
	if _, err := archive.Seek(0, io.SeekStart); err != nil {
		return err
	}
	unpacked := filepath.Join(work, libraryName)
	if err := unpack(archive, unpacked); err != nil {
		return err
	}
	return os.Rename(unpacked, path)
}

func unpack(archive io.Reader, path string) error {
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(plain); ; {
		entry, err := entries.Next()
		if err != nil {
			return fmt.Errorf("looking for %s in the archive: %w", libraryName, err)
		}
		if entry.Name != "package/"+libraryName {
			continue
		}
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, entries)
		return errors.Join(err, file.Sync(), file.Close())
	}
}
