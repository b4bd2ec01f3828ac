package archive

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark/warts"
)

// A Trace is a traceroute, with the file that it came from. Only the file's name tells the monitor.
type Trace struct {
	warts.Trace
	File *File
}

// Traces is a source of exactly the traces that began from selection.From to selection.To,
// to the nanosecond, file after file. It ignores selection.Prefixes.
//
// A file can hold traces from the last minutes of the day before, so the files of the day after
// the range are read too. For Prefix and IPv6, the files of the day before the range are also
// read, since they can run past midnight.
//
// Files are downloaded into a temporary folder, a few at a time, and verified before their traces
// are yielded. The first file that cannot be downloaded ends the source with an error.
func (c *Client) Traces(selection Selection, options FetchOptions) mpat.Source[Trace] {
	return mpat.SourceFunc[Trace](func(ctx context.Context, emit func([]Trace) error) (err error) {
		if err := options.Validate(); err != nil {
			return err
		}
		days := selection.days().widened(1, 1)
		if selection.Kind == Team {
			days.first = selection.days().first
		}
		files, err := c.listTraces(ctx, selection, days)
		if err != nil {
			return err
		}
		dir, err := os.MkdirTemp("", "mpat-ark-")
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

		// The downloads are a pipeline of their own. It gets a separate context, so that it is cancelled
		// when the caller's pipeline is asked to stop, and does not finish its work as a stage would.
		downloads, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		downloaded := mpat.Transform(mpat.From(mpat.Items(files...)).Rebatch(1, 0), func(ctx context.Context, one []File) ([]File, error) {
			return one, c.download(ctx, one[0], filepath.Join(dir, one[0].Name))
		}, mpat.Workers(options.workers()))
		for one, err := range downloaded.Batches(downloads) {
			if err == nil {
				err = emitFile(ctx, &one[0], filepath.Join(dir, one[0].Name), selection, emit)
			}
			if err != nil {
				return err
			}
		}
		return context.Cause(ctx)
	})
}

// emitFile emits a downloaded file's traces in the selected range, and removes it.
func emitFile(ctx context.Context, f *File, path string, selection Selection, emit func([]Trace) error) error {
	for batch, err := range warts.Files(path).Batches(ctx) {
		if err != nil {
			return err
		}
		traces := make([]Trace, 0, len(batch))
		for _, trace := range batch {
			if !trace.Start.Before(selection.From) && !trace.Start.After(selection.To) {
				traces = append(traces, Trace{trace, f})
			}
		}
		mpat.Count(ctx, TracesOutsideRange, int64(len(batch)-len(traces)))
		if err := emit(traces); err != nil {
			return err
		}
	}
	return os.Remove(path)
}
