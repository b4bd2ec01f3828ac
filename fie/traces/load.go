package traces

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/internal/addrs"
	"github.com/mpat-go/mpat/internal/files"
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
	return mpat.From(Files(paths, options)).Run(ctx, Codec.Sink(db, dest))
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
		l := loader{Options: options, emit: emit, counts: map[string]int64{}}
		defer func() {
			mpat.Count(ctx, "traces", int64(l.traces))
			for what, n := range l.counts {
				mpat.Count(ctx, what, n)
			}
		}()
		for _, path := range distinct {
			if err := l.read(ctx, path); err != nil {
				return err
			}
		}
		if l.traces == 0 {
			return errors.New("the files hold no traceroutes")
		}
		return emit(l.batch)
	})
}

const batchSize = 4096

// A loader is one pass over the files.
type loader struct {
	Options
	emit   func([]Reply) error
	batch  []Reply
	traces uint64
	counts map[string]int64
}

func (l *loader) read(ctx context.Context, path string) error {
	read, before := l.readAtlas, l.traces
	if isWarts(ctx, path) {
		read = l.readWarts
	}
	err := read(ctx, path)
	if err == nil && l.traces == before {
		mpat.Announce(ctx, files.Name(path)+" holds no traceroutes")
	}
	return err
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

// add takes one trace: what its replies share, and a function that appends them to l.batch.
func (l *loader) add(shared Reply, appendReplies func(shared Reply)) error {
	shared.TraceID, shared.Round = l.traces, 1
	l.traces++
	before := len(l.batch)
	switch appendReplies(shared); {
	case len(l.batch) == before:
		l.counts["traces with no hops"]++
	case !shared.Destination.IsValid():
		l.counts["traces left out for having no destination"]++
		l.batch = l.batch[:before]
	case addrs.IsPrivate(shared.Source):
		l.counts["traces with a private or missing source"]++
	}
	if len(l.batch) < batchSize {
		return nil
	}
	full := l.batch
	l.batch = make([]Reply, 0, batchSize+128)
	return l.emit(full)
}

// source replaces a monitor's private address with its fake one, if it has one.
func (l *loader) source(monitor string, own, destination netip.Addr) netip.Addr {
	if len(l.FakeIPs) == 0 || !addrs.IsPrivate(own) {
		return own
	}
	fake, _ := l.FakeIPs.Lookup(monitor)
	return cmp.Or(inFamily(destination, fake.IPv4, fake.IPv6), own)
}
