package traces

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/ark"
	"github.com/mpat-go/mpat/internal/files"
	"github.com/mpat-go/mpat/store"
)

// Options configures [Load], [Files] and [FromAtlas]. The zero value works.
type Options struct {
	// FakeIPs supplies a source address for each monitor whose own address is private or missing. If
	// such a monitor has no fake address, its traces keep their source and are counted as
	// [TracesWithPrivateSource].
	FakeIPs ark.FakeIPs
}

var errNoTraces = errors.New("the files hold no traceroutes")

// Load writes the replies that [Files] reads from paths to a table. The write is all or nothing. A
// trace that occurs twice, or that the table already holds, is stored only once. The statistics count
// replies as read and written, and traces as [TracesRead].
func Load(ctx context.Context, db *store.Store, paths []string, dest store.Destination, options Options) (mpat.Stats, error) {
	dest.Provenance.Source = cmp.Or(dest.Provenance.Source, "files "+strings.Join(files.Names(paths), ", "))
	if len(options.FakeIPs) > 0 {
		dest.Provenance.Method = cmp.Or(dest.Provenance.Method, "fake addresses for private sources")
	}
	list, leftOut, err := find(ctx, paths)
	if err != nil {
		return mpat.Stats{}, err
	}
	groups := groupFiles(list)
	inputs := make([]store.Input[Reply], len(groups))
	var groupsRead int
	var traces uint64
	for i, group := range groups {
		inputs[i].ID, inputs[i].Version = describe(group, options)
		inputs[i].Rows = mpat.SourceFunc[Reply](func(ctx context.Context, emit func([]Reply) error) error {
			if groupsRead++; groupsRead == 1 {
				leftOut.report(ctx)
			}
			n, err := readFiles(ctx, group, options, emit)
			if traces += n; err == nil && traces == 0 && groupsRead == len(groups) {
				return errNoTraces
			}
			return err
		})
	}
	return Codec.Load(ctx, db, dest, inputs...)
}

// groupBytes is the size of a group of files. An interrupted load resumes after the last complete
// group. Each group costs a few statements, so small files are grouped together. Tests lower it.
var groupBytes int64 = 64 << 20

// groupFiles splits the list into groups of about groupBytes. It returns at least one group.
func groupFiles(list []found) (groups [][]found) {
	var first int
	var size int64
	for i, f := range list {
		if size >= groupBytes {
			groups, first, size = append(groups, list[first:i]), i, 0
		}
		if f.info != nil {
			size += f.info.Size()
		}
	}
	return append(groups, list[first:])
}

// describe returns the ID and version by which a resumed load recognizes a group. Both are empty if
// the group has a URL or a pipe, whose content can change without notice.
func describe(group []found, options Options) (id, version string) {
	hash := sha256.New()
	fmt.Fprintln(hash, options.FakeIPs)
	for _, f := range group {
		path, err := filepath.Abs(f.location)
		if f.info == nil || err != nil {
			return "", ""
		}
		id = cmp.Or(id, path)
		fmt.Fprintf(hash, "%q %d %d\n", path, f.info.Size(), f.info.ModTime().UnixNano())
	}
	return id, fmt.Sprintf("%x", hash.Sum(nil))
}

// Files returns a source of the replies in trace files, file after file, with the traces numbered from
// 0. A path may be a file, a pipe, an http(s) URL or a folder, which is searched recursively. Each
// file's format is detected from its content, and the file may be compressed. A file that is named
// twice is read once.
//
// Timeouts produce no row. Everything else that produces no row is counted, such as late replies,
// traces with no hops, measurements other than traceroutes, and unrelated files in a folder. A
// malformed file ends the source with an error that names the file. It is also an error if none of the
// files holds a trace.
func Files(paths []string, options Options) mpat.Source[Reply] {
	return mpat.SourceFunc[Reply](func(ctx context.Context, emit func([]Reply) error) error {
		list, leftOut, err := find(ctx, paths)
		if err != nil {
			return err
		}
		leftOut.report(ctx)
		traces, err := readFiles(ctx, list, options, emit)
		if err == nil && traces == 0 {
			return errNoTraces
		}
		return err
	})
}

var (
	wartsName = regexp.MustCompile(`(?i)\.warts(\.(gz|bz2|xz|zst))?$`)
	dataName  = regexp.MustCompile(`(?i)\.(json|jsonl|ndjson|csv|tsv|parquet|clickhouse|tar|tgz|zip)(\.(gz|bz2|xz|zst))?$`)
)

func readFiles(ctx context.Context, list []found, options Options, emit func([]Reply) error) (traces uint64, err error) {
	return deliver(ctx, mpat.SourceFunc[*batch](func(ctx context.Context, emit func([]*batch) error) error {
		for _, next := range list {
			f := file{ctx: ctx, name: files.Name(next.location), clues: next.clues, options: options, emit: func(b *batch) error { return emit([]*batch{b}) }}
			err := f.read(next.location)
			if errors.Is(err, errUnknownFormat) && next.inFolder && !wartsName.MatchString(f.name) {
				mpat.Count(ctx, mpat.OtherFiles, 1)
				if dataName.MatchString(f.name) {
					mpat.Announce(ctx, f.name+" is skipped, as it is in none of the known formats")
				}
				continue
			}
			if err == nil {
				err = f.emit(&batch{endOf: f.name})
			}
			if err != nil {
				return err
			}
		}
		return nil
	}), emit)
}
