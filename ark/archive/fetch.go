package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/retry"
)

// DefaultWorkers is the default of [FetchOptions.Workers].
const DefaultWorkers = 4

// FetchOptions says how files are downloaded. The zero value works.
type FetchOptions struct {
	Workers int // requests at once, default DefaultWorkers
}

func (o FetchOptions) workers() int { return cmp.Or(o.Workers, DefaultWorkers) }

// Validate reports what is wrong with the options. The client's methods call it.
func (o FetchOptions) Validate() error {
	if o.Workers < 0 {
		return errors.New("the number of workers cannot be negative")
	}
	return nil
}

// maxFailuresInARow is how many files may fail before the archive is taken to be down.
const maxFailuresInARow = 10

// Fetch downloads the selection's files into dir, which it creates, under their own names.
// It skips files that are already there, so running it again adds only what is missing or new.
// A file gets its name only when it is complete.
//
// A file that cannot be downloaded does not stop the others, and is named in the error. In the
// statistics, Written counts the downloaded files, and Read also counts the skipped ones.
func (c *Client) Fetch(ctx context.Context, selection Selection, dir string, options FetchOptions) (mpat.Stats, error) {
	if err := options.Validate(); err != nil {
		return mpat.Stats{}, err
	}
	return mpat.Measure(ctx, func(ctx context.Context) error {
		files, err := c.List(ctx, selection)
		if err != nil {
			return err
		}
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
		defer removeLeftovers(dir)
		mpat.Expect(ctx, int64(len(files)))

		var failures failureList
		workers, workCtx := errgroup.WithContext(ctx)
		workers.SetLimit(options.workers())
		for _, f := range files {
			path := filepath.Join(dir, f.Name)
			if isThere(path) {
				mpat.Advance(ctx, 1, 0)
				mpat.Count(ctx, mpat.FilesAlreadyDone, 1)
			} else if workCtx.Err() == nil {
				workers.Go(func() error { return failures.add(workCtx, c.fetchFile(workCtx, f, path)) })
			}
		}
		stopped := workers.Wait()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if stopped != nil || len(failures.errors) == 0 {
			return stopped
		}
		return fmt.Errorf("%d of %d files failed, and running again tries only those:\n%w", len(failures.errors), len(files), errors.Join(failures.errors...))
	})
}

func (c *Client) fetchFile(ctx context.Context, f File, path string) error {
	switch err := c.download(ctx, f, path); {
	case err == nil:
		mpat.Advance(ctx, 1, 1)
	case isThere(path): // another run was faster, and may have removed this one's temporary file
		mpat.Advance(ctx, 1, 0)
		mpat.Count(ctx, mpat.FilesAlreadyDone, 1)
	default:
		return err
	}
	return nil
}

func isThere(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

type failureList struct {
	mu     sync.Mutex
	errors []error
	inARow int
}

// add notes how a download ended, and returns an error if the others would fail too.
func (l *failureList) add(ctx context.Context, err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil || ctx.Err() != nil {
		l.inARow = 0
		return nil
	}
	mpat.Count(ctx, mpat.FailedFiles, 1)
	l.errors = append(l.errors, err)
	// Only temporary errors suggest that the archive is down. If refused or damaged files counted
	// too, a series of them would stop every run before it reached the later files.
	if !retry.IsPermanent(err) && !errors.Is(err, errDamaged) {
		l.inARow++
	}
	switch {
	case errors.Is(err, ErrLogin) || isLocal(err):
		return err
	case l.inARow == maxFailuresInARow:
		return fmt.Errorf("stopped after %d files failed in a row; the last: %w", l.inARow, err)
	}
	return nil
}

var temporaryName = regexp.MustCompile(`^\.(.+\.(?:warts|pfx2as)\.gz)\.\w+\.tmp$`)

// removeLeftovers removes the temporary files that killed runs left for downloads that are now
// complete. Any other temporary file may belong to a run that is still going.
func removeLeftovers(dir string) {
	entries, _ := os.ReadDir(dir) // leftovers are hidden and harm nothing
	for _, entry := range entries {
		if match := temporaryName.FindStringSubmatch(entry.Name()); match != nil && isThere(filepath.Join(dir, match[1])) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
