package native

import (
	"io"
	"regexp"

	"github.com/mpat-go/mpat/internal/web"
)

// TailBytes is how much of the end of an answer is searched. ClickHouse keeps an exception within 16 KiB.
const TailBytes = 32 << 10

// An Exception is what ClickHouse or its proxy said when a query failed after status 200.
type Exception string

func (e Exception) Error() string { return "the database broke off: " + string(e) }

// exceptionTexts find the message in each form that ClickHouse has used, and chproxy's.
// Both are longer than an IPv6 address, the longest value that a reply controls.
var exceptionTexts = []*regexp.Regexp{
	regexp.MustCompile(`Code: \d+\. DB::\w*Exception: .*`),
	regexp.MustCompile(`timeout for user ".*" exceeded: .*`),
}

// A Tail is a reader that remembers its last bytes, and its first error.
type Tail struct {
	Source io.Reader
	Err    error
	last   []byte // at least TailBytes, if there were that many
}

func (t *Tail) Read(p []byte) (n int, err error) {
	if t.Err != nil {
		return 0, t.Err
	}
	n, t.Err = t.Source.Read(p)
	fresh := p[max(0, n-TailBytes):n]
	if len(t.last)+len(fresh) > 2*TailBytes {
		t.last = t.last[:copy(t.last, t.last[len(t.last)+len(fresh)-TailBytes:])]
	}
	t.last = append(t.last, fresh...)
	return n, t.Err
}

// Exception returns the [Exception] at the end of what was read, or nil. Such text
// could otherwise pass for the last values of the data.
func (t *Tail) Exception() error {
	for _, pattern := range exceptionTexts {
		if text := pattern.Find(t.last); text != nil {
			return Exception(web.Excerpt(text))
		}
	}
	return nil
}
