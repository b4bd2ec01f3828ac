package files

import (
	"bytes"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/gzip"
)

const (
	memberSize = 512 << 10
	gzipLevel  = gzip.BestSpeed // on traceroutes, the next level saves 3% of the size and takes 15% more time

	// maxCompressors is enough to keep up with one goroutine that produces JSON.
	maxCompressors = 4
)

// A GzipWriter compresses on several cores, and writes a series of gzip members. Unlike pgzip,
// it takes its compressors from a pool that all writers share, which makes a small file cheap
// to write. A writer that is dropped without Close leaks nothing.
type GzipWriter struct {
	out     io.Writer
	filling *member
	running []*member // oldest first
	err     error
}

type member struct {
	plain  []byte
	packed bytes.Buffer
	done   sync.WaitGroup
}

var (
	members     = sync.Pool{New: func() any { return &member{plain: make([]byte, 0, memberSize)} }}
	compressors = sync.Pool{New: func() any {
		w, _ := gzip.NewWriterLevel(nil, gzipLevel) // the level is valid
		return w
	}}
)

// NewGzipWriter returns a writer that compresses to out.
func NewGzipWriter(out io.Writer) *GzipWriter {
	return &GzipWriter{out: out, filling: members.Get().(*member)}
}

// Write returns the first error of the underlying writer, possibly some calls later.
func (w *GzipWriter) Write(p []byte) (int, error) {
	if len(w.filling.plain)+len(p) > memberSize && len(w.filling.plain) > 0 {
		w.drain(min(runtime.GOMAXPROCS(0), maxCompressors))
		w.start()
		w.filling = members.Get().(*member)
	}
	if w.err != nil {
		return 0, w.err
	}
	w.filling.plain = append(w.filling.plain, p...)
	return len(p), nil
}

// Close compresses and writes the remaining data. The writer must not be used afterwards.
func (w *GzipWriter) Close() error {
	if w.filling != nil {
		w.start()
		w.drain(0)
	}
	return w.err
}

func (w *GzipWriter) start() {
	m := w.filling
	w.filling, w.running = nil, append(w.running, m)
	m.done.Go(func() {
		compressor := compressors.Get().(*gzip.Writer)
		defer compressors.Put(compressor)
		compressor.Reset(&m.packed)
		_, _ = compressor.Write(m.plain) // a bytes.Buffer does not fail
		_ = compressor.Close()
	})
}

// drain writes members out until at most keep are left.
func (w *GzipWriter) drain(keep int) {
	for ; len(w.running) > keep; w.running = w.running[1:] {
		m := w.running[0]
		m.done.Wait()
		if w.err == nil {
			_, w.err = w.out.Write(m.packed.Bytes())
		}
		m.plain = m.plain[:0]
		m.packed.Reset()
		members.Put(m)
	}
}
