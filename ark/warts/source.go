package warts

import (
	"context"
	"fmt"
	"io"

	"github.com/mpat-go/mpat"
	_ "github.com/mpat-go/mpat/internal/bz2/parallel" // these files are often large and in bzip2
	"github.com/mpat-go/mpat/internal/files"
)

// Files is a source of the traces in files, in order. Each may be plain, gzip,
// bzip2, xz or zstd. Other measurements are counted under [SkippedRecords].
// A bad file ends the source, after the traces before the fault, with an error
// that names the file and the offset.
func Files(paths ...string) mpat.Source[Trace] {
	return files.Source(paths, func(ctx context.Context, _ string, content io.Reader, add func(Trace, int) error) error {
		decoder := NewDecoder(content)
		defer func() {
			for name, n := range decoder.Skipped() {
				mpat.Count(ctx, SkippedRecords(name), n)
			}
		}()
		for {
			var trace Trace
			if err := decoder.Decode(&trace); err != nil {
				return err
			}
			if err := add(trace, len(trace.Hops)); err != nil {
				return err
			}
		}
	})
}

// SkippedRecords returns the key of [mpat.Stats.Counts] for the records of another kind of
// measurement, by scamper's name for it, such as "ping".
func SkippedRecords(kind string) string { return fmt.Sprintf("skipped %.20s records", kind) }
