// Package text reads the small files that people write or save by hand.
package text

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mpat-go/mpat/internal/files"
)

// ErrEncoding is the error for a caller to return when the text that it needs contains U+FFFD,
// which [ReadFile] puts in place of invalid bytes.
var ErrEncoding = errors.New("the text is not UTF-8; save the file as UTF-8")

var lineEnd = regexp.MustCompile(`\r\n?`)

// ReadFile returns the content of a file as UTF-8 with LF line ends. A byte order mark selects
// the encoding and is removed. Invalid bytes become U+FFFD. Content of more than limit bytes
// is an error.
func ReadFile(path string, limit int) ([]byte, error) {
	file, err := files.Open(context.Background(), path)
	if err != nil {
		return nil, err
	}
	content, err := Read(file, limit)
	return content, files.Named(path, errors.Join(err, file.Close()))
}

// Read is [ReadFile] for a stream.
func Read(in io.Reader, limit int) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(unicode.UTF8.NewDecoder())), int64(limit)+1))
	if len(content) > limit {
		err = TooLarge(limit)
	}
	return lineEnd.ReplaceAll(content, []byte("\n")), err
}

// TooLarge is the error for a file over a limit of whole KiB or MiB.
func TooLarge(limit int) error {
	if limit < 1<<20 {
		return fmt.Errorf("the file is over the limit of %d KiB", limit>>10)
	}
	return fmt.Errorf("the file is over the limit of %d MiB", limit>>20)
}
