package ark

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/files"
)

const (
	linesSuffix = ".json.gz"
	maxBinSize  = 24 * time.Hour

	// A bin's first gzip member is empty, and its comment is called the seal. The seal gives the
	// time that the bin covers, and tells a reader that the lines are valid and sorted. It also
	// gives the file's length, so it no longer matches after another tool has appended.
	sealFormat = "mpat bin of %d seconds, sorted, %020d bytes"
)

// A binFile is a file named <start in Unix seconds>.json.gz.
type binFile struct {
	path  string
	start time.Time
}

func binPath(dir string, start int64) string {
	return filepath.Join(dir, strconv.FormatInt(start, 10)+linesSuffix)
}

// listBins returns the bins of a folder in time order, and counts its other visible entries.
func listBins(dir string) (bins []binFile, others int64, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		number, isLines := strings.CutSuffix(entry.Name(), linesSuffix)
		if start, err := strconv.ParseUint(number, 10, 48); isLines && err == nil {
			bins = append(bins, binFile{filepath.Join(dir, entry.Name()), time.Unix(int64(start), 0)})
		} else if !isHidden(entry) {
			others++
		}
	}
	slices.SortStableFunc(bins, func(a, b binFile) int { return a.start.Compare(b.start) })
	return bins, others, err
}

func isHidden(entry os.DirEntry) bool { return strings.HasPrefix(entry.Name(), ".") }

// sealedSize returns the time that the bin covers according to its seal, or 0 if it has no
// valid seal. It ignores errors, since reading the lines will report them.
func (b binFile) sealedSize() time.Duration {
	file, err := os.Open(b.path)
	if err != nil {
		return 0
	}
	defer func() { _ = file.Close() }() // it was only read
	info, statErr := file.Stat()
	first, err := gzip.NewReader(file)
	if cmp.Or(statErr, err) != nil {
		return 0
	}
	var seconds, length int64
	if _, err := fmt.Sscanf(first.Comment, sealFormat, &seconds, &length); err != nil || length != info.Size() {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

func (b binFile) lines(workers int) mpat.Source[Line] {
	return lineReader{workers: workers, strict: true, checked: b.sealedSize() != 0}.source(b.path)
}

func seal(size time.Duration, length int64) []byte {
	var member bytes.Buffer
	w, _ := gzip.NewWriterLevel(&member, gzip.NoCompression) // the level is valid
	w.Comment = fmt.Sprintf(sealFormat, size/time.Second, length)
	_ = w.Close() // a bytes.Buffer does not fail
	return member.Bytes()
}

// A pendingBin replaces a bin at commit.
type pendingBin struct {
	file  *files.Pending
	out   *files.GzipWriter
	size  time.Duration
	lines int64
	text  []byte
}

func createBin(path string, size time.Duration) (*pendingBin, error) {
	file, err := files.Create(path)
	if err != nil {
		return nil, err
	}
	if _, err := file.Write(seal(size, 0)); err != nil {
		return nil, errors.Join(err, file.Abort())
	}
	return &pendingBin{file: file, out: files.NewGzipWriter(file), size: size}, nil
}

func (b *pendingBin) write(line Line) error {
	b.lines++
	b.text = append(append(b.text[:0], line.json...), '\n')
	_, err := b.out.Write(b.text)
	return err
}

func (b *pendingBin) commit() error {
	err := b.out.Close()
	var info os.FileInfo
	if err == nil {
		info, err = b.file.Stat()
	}
	if err == nil {
		_, err = b.file.WriteAt(seal(b.size, info.Size()), 0)
	}
	if err != nil {
		return errors.Join(err, b.file.Abort())
	}
	return b.file.Commit()
}

func (b *pendingBin) abort() error {
	_ = b.out.Close() // only to end the compressors
	return b.file.Abort()
}
