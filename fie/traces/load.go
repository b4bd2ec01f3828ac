package traces

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/ripe/atlas"
	"github.com/mpat-go/mpat/store"
)

// Options configures [Load] and [Files]. The zero value works.
type Options struct {
	// FakeIPs gives a source address to the monitors whose own is private or missing.
	// Without a fake one, a trace keeps its own and is counted.
	FakeIPs ark.FakeIPs
}

// Load writes the replies in [Files] to a table, all or nothing. The statistics
// count replies, and traces beside them.
func Load(ctx context.Context, db *store.Store, paths []string, dest store.Destination, options Options) (mpat.Stats, error) {
	dest.Provenance.Source = cmp.Or(dest.Provenance.Source, "files "+strings.Join(files.Names(paths), ", "))
	if len(options.FakeIPs) > 0 {
		dest.Provenance.Method = cmp.Or(dest.Provenance.Method, "fake addresses for private sources")
	}
	return Codec.Load(ctx, db, dest, store.Input[Reply]{Rows: Files(paths, options)})
}

// Files is a source of the replies in warts files and Atlas results, in order,
// with the traces numbered from 0. A file may be compressed, and a file that is
// named twice is read once. A pipe is taken for warts if its name has ".warts".
//
// Timeouts give no reply. Whatever else gives none is counted, such as late replies,
// traces with no hops and other measurements. A bad file ends the source with an
// error that names it, and so does finding no trace in any file.
func Files(paths []string, options Options) mpat.Source[Reply] {
	return mpat.SourceFunc[Reply](func(ctx context.Context, emit func([]Reply) error) error {
		distinct, err := files.Distinct(ctx, paths)
		if err != nil {
			return err
		}
		tasks := mpat.SourceFunc[task](func(ctx context.Context, emit func([]task) error) error {
			for _, path := range distinct {
				inFile := atlasTasks(atlas.Files(path))
				if isWarts(ctx, path) {
					inFile = wartsTasks(path)
				}
				for tasks, err := range inFile.Batches(ctx) {
					if err == nil {
						err = emit(tasks)
					}
					if err != nil {
						return err
					}
				}
			}
			return nil
		})
		traces, err := runTasks(ctx, tasks, options, emit)
		if err == nil && traces == 0 {
			return errors.New("the files hold no traceroutes")
		}
		return err
	})
}

// isWarts leaves it to the reader to report a file that cannot be read.
func isWarts(ctx context.Context, path string) bool {
	if strings.Contains(strings.ToLower(filepath.Base(path)), ".warts") && !strings.Contains(filepath.Base(path), ".json") {
		return true
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	content, err := files.Open(ctx, path)
	if err != nil {
		return false
	}
	defer func() { _ = content.Close() }()
	magic, _ := io.ReadAll(io.LimitReader(content, 2))
	return string(magic) == "\x12\x05"
}
