package files

import (
	"bytes"
	"errors"
	"io"

	"github.com/ulikunitz/xz"
)

// openXZ decompresses an xz stream and checks that it ends with a footer. Without the check,
// the library accepts a file that was truncated between two blocks.
func openXZ(stored io.Reader) (io.ReadCloser, error) {
	r := new(xzReader)
	var err error
	r.content, err = xz.ReaderConfig{DictCap: maxWindow}.NewReader(io.TeeReader(stored, &r.tail))
	return io.NopCloser(r), err
}

type xzReader struct {
	content *xz.Reader
	tail    tail
}

func (r *xzReader) Read(p []byte) (int, error) {
	n, err := r.content.Read(p)
	if errors.Is(err, io.EOF) && r.tail != (tail{'Y', 'Z'}) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// A tail keeps the last two bytes written to it, apart from padding with zeros.
type tail [2]byte

func (t *tail) Write(p []byte) (int, error) {
	content := bytes.TrimRight(p, "\x00")
	for _, b := range content[max(0, len(content)-2):] {
		*t = tail{t[1], b}
	}
	return len(p), nil
}
