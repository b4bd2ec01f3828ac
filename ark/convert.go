package ark

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/warts"
	"github.com/mpat-go/mpat/internal/batches"
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/ripe/atlas"
)

// Convert writes each Ark file's results to outDir, which it creates, under the
// file's name with ".json.gz" in place of its warts suffix. An input may be a
// folder, which is searched at every depth. See [Converter.Convert] for what is
// dropped.
//
// A bad file, such as one that is cut or has no traces, leaves no output and does
// not stop the others; the error then names every such file. The statistics count
// traces read and results written.
func Convert(ctx context.Context, inputs []string, outDir string, options ConvertOptions) (mpat.Stats, error) {
	return mpat.Measure(ctx, func(ctx context.Context) error {
		paths, findErr := findWarts(ctx, inputs)
		if len(paths) == 0 {
			return findErr
		}
		if err := os.MkdirAll(outDir, 0o777); err != nil {
			return err
		}
		var workers errgroup.Group
		if options.Workers <= 0 {
			options.Workers = runtime.GOMAXPROCS(0) + 2 // the cores stay busy while a file is synced
		}
		workers.SetLimit(options.Workers)
		failures := make([]error, len(paths))
		for i, path := range paths {
			workers.Go(func() error {
				if ctx.Err() == nil {
					failures[i] = convertFile(ctx, path, filepath.Join(outDir, stem(path)+".json.gz"), options)
				}
				if failures[i] != nil && ctx.Err() == nil {
					mpat.Count(ctx, mpat.FailedFiles, 1)
				}
				return context.Cause(ctx)
			})
		}
		if err := workers.Wait(); err != nil {
			return err
		}
		return errors.Join(findErr, errors.Join(failures...))
	})
}

func convertFile(ctx context.Context, path, outPath string, options ConvertOptions) error {
	converter, err := converterFor(path, options)
	if err != nil {
		return err
	}
	if info, err := os.Stat(outPath); err == nil && info.Mode().IsRegular() && !options.Force {
		mpat.Count(ctx, mpat.FilesAlreadyDone, 1)
		return nil
	}
	out, err := atlas.NewFile(outPath).Open(ctx)
	if err != nil {
		return err
	}
	var written int64
	err = files.Read(ctx, path, func(content io.Reader) error {
		batch := make([]atlas.Result, 1)
		onTraces := func(n int64) { mpat.Advance(ctx, n, 0) }
		return converter.each(ctx, content, onTraces, func(c *conversion) error {
			batch[0] = c.result
			written++
			return out.Write(ctx, batch)
		})
	})
	if err == nil {
		err = out.Commit(ctx)
	}
	if err != nil {
		return errors.Join(err, out.Abort(ctx))
	}
	if written == 0 {
		mpat.Announce(ctx, path+": every trace was dropped, so its output is empty")
	}
	mpat.Advance(ctx, 0, written)
	mpat.Count(ctx, ConvertedFiles, 1)
	return nil
}

// Results is a source of the results that [Convert] would write for the same
// inputs, file after file. Every name is checked before any file is read, and the
// first bad file ends the source.
func Results(inputs []string, options ConvertOptions) mpat.Source[atlas.Result] {
	return mpat.SourceFunc[atlas.Result](func(ctx context.Context, emit func([]atlas.Result) error) error {
		paths, err := findWarts(ctx, inputs)
		converters := map[string]*Converter{}
		for i := 0; i < len(paths) && err == nil; i++ {
			converters[paths[i]], err = converterFor(paths[i], options)
		}
		if err != nil {
			return err
		}
		results := files.Source(paths, func(ctx context.Context, path string, content io.Reader, add func(atlas.Result, int) error) error {
			return converters[path].each(ctx, content, func(int64) {}, func(c *conversion) error {
				weight := len(c.replies)
				return add(c.detach(), weight)
			})
		})
		return batches.Each(ctx, results, emit)
	})
}

func converterFor(path string, options ConvertOptions) (*Converter, error) {
	name, err := ParseFileName(path)
	if err != nil {
		return nil, err
	}
	converter, err := NewConverter(name, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return converter, nil
}

// each calls onResult for every trace of a file that is kept. It also calls onTraces
// periodically, with the number of traces read since the previous call.
func (c *Converter) each(ctx context.Context, content io.Reader, onTraces func(int64), onResult func(*conversion) error) error {
	const step = 1024
	decoder := warts.NewDecoder(content)
	decoder.OnCycle = c.checkCycle
	job := conversion{Converter: c}
	var read int64
	defer func() {
		onTraces(read % step)
		job.report(ctx)
		for name, n := range decoder.Skipped() {
			mpat.Count(ctx, warts.SkippedRecords(name), n)
		}
	}()
	for trace := new(warts.Trace); ; {
		switch err := decoder.Decode(trace); {
		case errors.Is(err, io.EOF) && read == 0:
			return noTraces(decoder.Skipped())
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		if read++; read%step == 0 {
			onTraces(step)
		}
		kept, err := job.convert(trace)
		if kept {
			err = onResult(&job)
		}
		if err != nil {
			return err
		}
	}
}

func noTraces(skipped map[string]int64) error {
	if len(skipped) == 0 {
		return errors.New("it holds no traces")
	}
	return fmt.Errorf("it holds no traces, only %s records", strings.Join(slices.Sorted(maps.Keys(skipped)), " and "))
}
