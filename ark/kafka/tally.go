package kafka

import (
	"bufio"
	"cmp"
	"container/heap"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sort"

	"github.com/mpat-go/mpat/internal/files"
)

// Tests lower these.
var (
	runLength   = 1 << 19 // fingerprints that are sorted in memory, 8 MiB
	pageLength  = 512     // entries of a tally that are read together, 10 KiB
	cachedPages = 1024
)

const (
	fingerprintSize = 16
	entrySize       = fingerprintSize + 4 // with its count
)

const scratchName = ".mpat-kafka.*.tmp"

// A tally counts the copies of each fingerprint in a sorted temporary file, so that a
// topic of any size fits. Fingerprints sort by time, so lines in time order read the file sequentially.
type tally struct {
	file   *os.File
	firsts []fingerprint // the first fingerprint of each page
	cache  []page        // direct-mapped: page n is cached at index n % len(cache)
}

type page struct {
	number  int
	entries []byte
	changed bool
}

// take lowers a fingerprint's count, and reports whether it was above zero.
func (t *tally) take(f fingerprint) (bool, error) {
	number := sort.Search(len(t.firsts), func(i int) bool { return t.firsts[i].compare(f) > 0 }) - 1
	if number < 0 {
		return false, nil
	}
	p, err := t.load(number)
	if err != nil {
		return false, err
	}
	i, found := sort.Find(len(p.entries)/entrySize, func(i int) int { return f.compare(decodeFingerprint(p.entries[i*entrySize:])) })
	if !found {
		return false, nil
	}
	count := p.entries[i*entrySize+fingerprintSize:]
	copies := binary.LittleEndian.Uint32(count)
	if copies > 0 {
		binary.LittleEndian.PutUint32(count, copies-1)
		p.changed = true
	}
	return copies > 0, nil
}

func (t *tally) load(number int) (*page, error) {
	p, size := &t.cache[number%len(t.cache)], int64(pageLength*entrySize)
	switch {
	case p.entries == nil:
		p.entries = make([]byte, size)
	case p.number == number:
		return p, nil
	case p.changed:
		if _, err := t.file.WriteAt(p.entries, int64(p.number)*size); err != nil {
			return nil, err
		}
	}
	n, err := t.file.ReadAt(p.entries[:size], int64(number)*size)
	if err != nil && !errors.Is(err, io.EOF) { // the last page is short
		return nil, err
	}
	*p = page{number: number, entries: p.entries[:n]}
	return p, nil
}

func (t *tally) close() { files.RemoveScratch(t.file) }

// A tallyBuilder is an external merge sort. Its zero value works.
type tallyBuilder struct {
	held []fingerprint
	file *os.File
	runs []*io.SectionReader // sorted stretches of the file
	size int64
}

func (b *tallyBuilder) add(fingerprints []fingerprint) error {
	if b.held = append(b.held, fingerprints...); len(b.held) < runLength {
		return nil
	}
	return b.writeRun()
}

func (b *tallyBuilder) writeRun() (err error) {
	if b.file == nil {
		if b.file, err = files.CreateScratch("", scratchName); err != nil {
			return err
		}
	}
	slices.SortFunc(b.held, fingerprint.compare)
	out := bufio.NewWriterSize(b.file, 64<<10)
	for _, f := range b.held {
		_, _ = out.Write(f.appendTo(out.AvailableBuffer())) // Flush reports an error
	}
	length := int64(len(b.held) * fingerprintSize)
	b.runs = append(b.runs, io.NewSectionReader(b.file, b.size, length))
	b.held, b.size = b.held[:0], b.size+length
	return out.Flush()
}

func (b *tallyBuilder) finish(ctx context.Context) (*tally, error) {
	if err := b.writeRun(); err != nil {
		return nil, err
	}
	file, err := files.CreateScratch("", scratchName)
	if err != nil {
		return nil, err
	}
	t := &tally{file: file, cache: make([]page, cachedPages)}
	if err := b.mergeInto(ctx, t); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (b *tallyBuilder) mergeInto(ctx context.Context, t *tally) error {
	var runs runHeap
	for _, section := range b.runs {
		r := &run{in: bufio.NewReader(section)}
		if err := r.advance(); err == nil {
			heap.Push(&runs, r)
		} else if !errors.Is(err, io.EOF) {
			return err
		}
	}
	out := bufio.NewWriterSize(t.file, 64<<10)
	for entries := 0; len(runs) > 0 && ctx.Err() == nil; entries++ {
		f, copies := runs[0].head, uint32(0)
		for ; len(runs) > 0 && runs[0].head == f; copies++ {
			switch err := runs[0].advance(); {
			case err == nil:
				heap.Fix(&runs, 0)
			case errors.Is(err, io.EOF):
				heap.Pop(&runs)
			default:
				return err
			}
		}
		if entries%pageLength == 0 {
			t.firsts = append(t.firsts, f)
		}
		_, _ = out.Write(binary.LittleEndian.AppendUint32(f.appendTo(out.AvailableBuffer()), copies)) // Flush reports an error
	}
	return cmp.Or(context.Cause(ctx), out.Flush())
}

func (b *tallyBuilder) close() {
	if b.file != nil {
		files.RemoveScratch(b.file)
	}
}

type run struct {
	in     *bufio.Reader
	head   fingerprint
	buffer [fingerprintSize]byte
}

func (r *run) advance() error {
	_, err := io.ReadFull(r.in, r.buffer[:])
	r.head = decodeFingerprint(r.buffer[:])
	return err
}

type runHeap []*run

func (h *runHeap) Len() int           { return len(*h) }
func (h *runHeap) Less(i, j int) bool { return (*h)[i].head.compare((*h)[j].head) < 0 }
func (h *runHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *runHeap) Push(r any)         { *h = append(*h, r.(*run)) }

func (h *runHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil // nobody wants a finished run
}
