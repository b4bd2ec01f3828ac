package ark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/batches"
)

// BinOptions says how lines are binned. The zero value makes hourly bins.
type BinOptions struct {
	// Size is the time that a bin covers: whole seconds up to 24 hours, by default
	// one hour. Bins start at multiples of it, counted from the Unix epoch.
	Size time.Duration
	// Workers is how many cores check lines that are read; by default all.
	Workers int
}

// Bin adds the lines of the files directly in inDir to the bins in outDir. It reads with
// [LineFiles] and writes with [NewBins]; see those for the rules.
//
// It reads the files named *.jsonl or *.ndjson, compressed or not, and compressed *.json.
// Plain *.json files often hold other things, so they are read only if the folder has none
// of the former. A folder that holds only other files is an error.
func Bin(ctx context.Context, inDir, outDir string, options BinOptions) (mpat.Stats, error) {
	entries, err := os.ReadDir(inDir)
	if err != nil {
		return mpat.Stats{}, err
	}
	if isSameFile(inDir, outDir) {
		return mpat.Stats{}, fmt.Errorf("%s is both the input and the folder for the bins", inDir)
	}
	entries = slices.DeleteFunc(entries, isHidden)
	paths := filesMatching(linesName, inDir, entries)
	if len(paths) == 0 {
		paths = filesMatching(plainJSONName, inDir, entries)
	}
	isOutput := func(entry os.DirEntry) bool { return isSameFile(filepath.Join(inDir, entry.Name()), outDir) }
	if len(paths) == 0 && len(slices.DeleteFunc(slices.Clone(entries), isOutput)) > 0 {
		return mpat.Stats{}, fmt.Errorf("%s holds no .json, .jsonl or .ndjson file, compressed or not; the folders in it are not searched", inDir)
	}
	input := mpat.SourceFunc[Line](func(ctx context.Context, emit func([]Line) error) error {
		mpat.Count(ctx, mpat.OtherFiles, int64(len(entries)-len(paths)))
		if len(paths) == 0 {
			mpat.Announce(ctx, inDir+" holds no files, so there is nothing to bin")
		}
		return batches.Each(ctx, lineReader{workers: options.Workers}.source(paths...), emit)
	})
	return mpat.From(input).Run(ctx, NewBins(outDir, options))
}

var (
	linesName     = regexp.MustCompile(`(?i)\.(jsonl|ndjson|(json|jsonl|ndjson)\.(gz|bz2|xz|zst))$`)
	plainJSONName = regexp.MustCompile(`(?i)\.json$`)
)

func filesMatching(name *regexp.Regexp, dir string, entries []os.DirEntry) (paths []string) {
	for _, entry := range entries {
		if name.MatchString(entry.Name()) && !entry.IsDir() {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// NewBins is a sink that adds lines to the bins in dir, which it creates. A bin is
// named <start in Unix seconds>.json.gz and sorted by time, then by text. Memory
// is bounded: lines beyond 32 MiB are sorted in temporary files in dir.
//
// A line that is already in its bin, or in another input file, is counted as a repeat and not
// added again. Identical lines within one file are all kept, and everything that comes from
// [Lines] counts as one file. Only lines that were added count as written. A folder with bins
// of another size is refused.
//
// No bin changes before the commit, and then each is replaced whole. So an abort
// or a crash leaves every bin either old or new, and running again completes the
// work. Writers to one folder take turns to commit, and readers never wait.
func NewBins(dir string, options BinOptions) mpat.Sink[Line] {
	options.Size = cmp.Or(options.Size, time.Hour)
	return binSink{dir, options}
}

type binSink struct {
	dir string
	BinOptions
}

func (s binSink) Open(context.Context) (mpat.Writer[Line], error) {
	if s.Size < time.Second || s.Size > maxBinSize || s.Size%time.Second != 0 {
		return nil, fmt.Errorf("the bin size is %v; it must be whole seconds, up to %v", s.Size, maxBinSize)
	}
	if err := os.MkdirAll(s.dir, 0o777); err != nil {
		return nil, err
	}
	if err := s.checkSize(); err != nil {
		return nil, err
	}
	return &binWriter{binSink: s, lines: sorter{compare: byTimeAndText, dir: s.dir}, oldLines: map[int64]int64{}}, nil
}

// checkSize refuses a folder that holds bins of another size. They would overlap the new bins,
// and the check for repeats would miss their lines. All sealed bins in a folder have the same
// size, so only the first seal is read.
func (s binSink) checkSize() error {
	bins, _, err := listBins(s.dir)
	var sealed time.Duration
	for _, bin := range bins {
		if sealed == 0 {
			sealed = bin.sealedSize()
		}
		if sealed != 0 && sealed != s.Size {
			return fmt.Errorf("%s holds bins of %v, not %v; use that size or another folder", s.dir, sealed, s.Size)
		}
		if s.startOf(bin.start.UnixMilli()) != bin.start.Unix() {
			return s.misfit(bin.path)
		}
	}
	return err
}

func (s binSink) misfit(path string) error {
	return fmt.Errorf("%s is not a bin of %v; use the size it was made with, or bin its folder into a new one", path, s.Size)
}

// startOf returns the start, in Unix seconds, of the bin for a time.
func (s binSink) startOf(millis int64) int64 {
	return (millis - millis%s.Size.Milliseconds()) / 1000
}

type binWriter struct {
	binSink

	lines    sorter
	given    int64           // lines passed to Write
	added    int64           // those of them that were added to a bin
	oldLines map[int64]int64 // the number of lines already in each bin that is written to, by the bin's start
}

func (w *binWriter) Write(ctx context.Context, batch []Line) error {
	for _, line := range batch {
		if line.json == nil {
			return errors.New("cannot bin the zero Line")
		}
		w.oldLines[w.startOf(line.millis)] = 0
	}
	if err := w.lines.add(ctx, batch); err != nil {
		return err
	}
	w.given += int64(len(batch))
	return nil
}

func (w *binWriter) Abort(ctx context.Context) error {
	w.lines.reset()
	w.countOnlyAdded(ctx)
	return nil
}

// countOnlyAdded corrects [mpat.Stats.Written], which has counted every line given.
func (w *binWriter) countOnlyAdded(ctx context.Context) {
	mpat.Advance(ctx, 0, w.added-w.given)
	w.given = w.added
}

func (w *binWriter) Commit(ctx context.Context) (err error) {
	if w.given == 0 {
		return nil
	}
	lock := flock.New(filepath.Join(w.dir, ".lock"), flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		mpat.Announce(ctx, "waiting for another run that is writing to "+w.dir)
		_, err = lock.TryLockContext(ctx, 20*time.Millisecond)
	}
	if err != nil {
		return fmt.Errorf("locking %s: %w", w.dir, err)
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()

	if err := w.checkSize(); err != nil { // again, as another run may have come first
		return err
	}
	w.removeLeftovers()
	for start := range w.oldLines {
		if err := w.addOldLines(ctx, start); err != nil {
			return err
		}
	}
	merge := binMerge{binSink: w.binSink, oldLines: w.oldLines}
	err = merge.run(ctx, &w.lines)
	w.added = merge.added.Load()
	mpat.Count(ctx, BinsWritten, merge.binsWritten.Load())
	if err != nil {
		return err
	}
	mpat.Count(ctx, RepeatedLines, w.given-w.added)
	w.countOnlyAdded(ctx)
	return nil
}

// removeLeftovers deletes the half-written bins of a killed run. The caller holds the lock, so
// they cannot belong to a run that is still going.
func (w *binWriter) removeLeftovers() {
	names, _ := fs.Glob(os.DirFS(w.dir), ".[0-9]*"+linesSuffix+".*.tmp") // the pattern is valid
	for _, name := range names {
		_ = os.Remove(filepath.Join(w.dir, name)) // it only takes up room
	}
}

func (w *binWriter) addOldLines(ctx context.Context, start int64) error {
	path := binPath(w.dir, start)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return batches.Each(ctx, binFile{path: path}.lines(w.Workers), func(batch []Line) error {
		for _, line := range batch {
			if w.startOf(line.millis) != start {
				return w.misfit(path)
			}
		}
		w.oldLines[start] += int64(len(batch))
		return w.lines.add(ctx, batch)
	})
}
