package atlas

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
)

// NewFile returns a sink that writes one result per line, with gzip if the path ends in ".gz".
// The file is replaced at commit, and an abort leaves any existing file unchanged. The writer
// does not keep the batches that it is given, so a caller may reuse them.
func NewFile(path string) mpat.Sink[Result] { return fileSink(path) }

type fileSink string

func (path fileSink) Open(context.Context) (mpat.Writer[Result], error) {
	suffix := strings.ToLower(filepath.Ext(string(path)))
	if suffix != ".gz" && files.IsCompressedName(string(path)) {
		return nil, fmt.Errorf("cannot write %s: the only supported compression is .gz", path)
	}
	file, err := files.Create(string(path))
	if err != nil {
		return nil, err
	}
	if suffix == ".gz" {
		out := files.NewGzipWriter(file)
		return &fileWriter{file: file, out: out, flush: out.Close}, nil
	}
	out := bufio.NewWriterSize(file, 256<<10)
	return &fileWriter{file: file, out: out, flush: out.Flush}, nil
}

type fileWriter struct {
	file  *files.Pending
	out   io.Writer
	flush func() error
	line  []byte
}

func (w *fileWriter) Write(_ context.Context, batch []Result) error {
	for i := range batch {
		w.line = append(batch[i].AppendJSON(w.line[:0]), '\n')
		if _, err := w.out.Write(w.line); err != nil {
			return err
		}
	}
	return nil
}

func (w *fileWriter) Commit(context.Context) error {
	if err := w.flush(); err != nil {
		return err
	}
	return w.file.Commit()
}

func (w *fileWriter) Abort(context.Context) error {
	_ = w.flush() // only to stop the gzip writer's goroutines
	return w.file.Abort()
}
