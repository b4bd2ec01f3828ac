// Package text reads the small files that people write or save by hand.
package text

import (
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mpat-go/mpat/internal/files"
)

// MaxSize is the most text that [ReadFile] accepts.
const MaxSize = 16 << 20

// ErrEncoding is for callers that find U+FFFD in text that they need.
var ErrEncoding = errors.New("the text is not UTF-8; save the file as UTF-8")

var lineEnd = regexp.MustCompile(`\r\n?`)

// ReadFile returns the content of a file as UTF-8 with LF line ends. A byte order
// mark is obeyed and removed, and bytes that are no text become U+FFFD.
func ReadFile(path string) ([]byte, error) {
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())), MaxSize+1))
	if len(content) > MaxSize {
		err = fmt.Errorf("the file is over the limit of %d MiB", MaxSize>>20)
	}
	content = lineEnd.ReplaceAll(content, []byte("\n"))
	return content, files.Named(path, errors.Join(err, file.Close()))
}
