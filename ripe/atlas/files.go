package atlas

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
)

// An entry is a result that has been found but not yet decoded.
type entry struct {
	path         string
	line, number int
	json         []byte
}

func (e entry) locate(err error) error {
	return files.Named(e.path, fmt.Errorf("line %d, result %d: %w", e.line, e.number, err))
}

// Files is a source of the traceroutes in files, in order, decoded on all cores.
// A file holds a JSON array or one object after another, and may be plain, gzip,
// bzip2, xz or zstd. Other measurements are counted, as in "skipped ping results".
//
// A bad result ends the source with an error that names the file, line and key.
// So does one of more than 16 MiB, or with more than 65,536 hops or replies.
func Files(paths ...string) mpat.Source[Result] {
	return mpat.Transform(mpat.From(files.Source(paths, split)), decodeEntries, mpat.Workers(runtime.GOMAXPROCS(0)))
}

func split(ctx context.Context, path string, content io.Reader, add func(entry, int) error) error {
	const bytesPerReply = 64
	s := splitter{in: bufio.NewReaderSize(transform.NewReader(content, unicode.BOMOverride(transform.Nop)), 64<<10), line: 1}
	for e := (entry{path: path, number: 1}); ; e.number++ {
		var err error
		if e.json, e.line, err = s.next(); errors.Is(err, io.EOF) {
			if e.number == 1 {
				mpat.Count(ctx, "files without results", 1)
			}
			return nil
		} else if err != nil {
			return e.locate(err)
		}
		if err := add(e, len(e.json)/bytesPerReply); err != nil {
			return err
		}
	}
}

func decodeEntries(ctx context.Context, entries []entry) ([]Result, error) {
	var d decoder
	results := make([]Result, 0, len(entries))
	for _, e := range entries {
		var r Result
		err := d.decode(e.json, &r)
		if kind, other := errors.AsType[otherType](err); other {
			mpat.Count(ctx, fmt.Sprintf("skipped %.20s results", string(kind)), 1)
		} else if err != nil {
			return nil, e.locate(err)
		} else {
			results = append(results, r)
		}
	}
	return results, nil
}
