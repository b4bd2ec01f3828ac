package atlas

import (
	"bufio"
	"context"
	"errors"
	"io"
	"runtime"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mpat-go/mpat"
	_ "github.com/mpat-go/mpat/internal/bz2/parallel" // these files are often large and in bzip2
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/internal/jsonread"
)

// An entry is a result that has been found but not yet decoded.
type entry struct {
	path string
	jsonread.Record
}

// Files is a source of the traceroutes in files, in order, decoded on all cores.
// A file holds a JSON array, one object after another, or the messages of the
// streaming API. It may be plain, gzip, bzip2, xz or zstd. Records that hold no
// traceroute are counted, for example under [SkippedResults].
//
// A malformed result ends the source with an error that names the file, line and key. A result
// of more than 16 MiB, or with more than 65,536 hops or replies, is an error too.
func Files(paths ...string) mpat.Source[Result] {
	return mpat.Transform(mpat.From(files.Source(paths, split)), decodeEntries, mpat.Workers(runtime.GOMAXPROCS(0)))
}

func split(ctx context.Context, path string, content io.Reader, add func(entry, int) error) error {
	const bytesPerReply = 64
	splitter := jsonread.NewSplitter(bufio.NewReaderSize(transform.NewReader(content, unicode.BOMOverride(transform.Nop)), 64<<10), "result")
	for empty := true; ; empty = false {
		record, err := splitter.Next()
		if empty && errors.Is(err, io.EOF) {
			mpat.Count(ctx, EmptyFiles, 1)
		}
		if err == nil {
			err = add(entry{path, record}, len(record.JSON)/bytesPerReply)
		}
		if err != nil {
			return err
		}
	}
}

func decodeEntries(ctx context.Context, entries []entry) ([]Result, error) {
	results := make([]Result, 0, len(entries))
	for _, e := range entries {
		var r Result
		err := r.UnmarshalJSON(e.JSON)
		if other, ok := errors.AsType[*NotTraceError](err); ok {
			mpat.Count(ctx, other.Key, 1)
		} else if err != nil {
			return nil, files.Named(e.path, e.Locate(err))
		} else {
			results = append(results, r)
		}
	}
	return results, nil
}
