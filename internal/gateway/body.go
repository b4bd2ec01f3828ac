package gateway

import (
	"bytes"
	"io"
	"net/http"
	"os"

	"github.com/mpat-go/mpat/internal/files"
)

// memoryBytes is how much of a body is kept in memory. The rest goes to a temporary file.
const memoryBytes = 4 << 20

// A body is the complete body of a request. If an insert breaks off, the engine keeps the rows that it
// has already received. So the gateway sends it nothing until the last byte has arrived.
type body struct {
	head []byte
	rest *os.File // nil if the whole body is in head
	size int64
}

func readBody(r *http.Request) (*body, error) {
	head, err := io.ReadAll(io.LimitReader(r.Body, memoryBytes))
	b := &body{head: head, size: int64(len(head))}
	if err != nil || len(head) < memoryBytes {
		return b, err
	}
	if b.rest, err = files.CreateScratch("", "mpat-request-"); err != nil {
		return nil, err
	}
	n, err := io.Copy(b.rest, r.Body)
	if err != nil {
		b.close()
		return nil, err
	}
	b.size += n
	return b, nil
}

func (b *body) reader() io.ReadCloser {
	switch {
	case b.size == 0:
		return http.NoBody
	case b.rest == nil:
		return io.NopCloser(bytes.NewReader(b.head))
	}
	return io.NopCloser(io.MultiReader(bytes.NewReader(b.head), io.NewSectionReader(b.rest, 0, b.size-memoryBytes)))
}

func (b *body) close() {
	if b.rest != nil {
		files.RemoveScratch(b.rest)
	}
}
