package native

import (
	"io"
	"regexp"

	"github.com/mpat-go/mpat/internal/web"
)

// TailBytes is how much of the end of an answer is searched for an exception. ClickHouse limits an exception to 16 KiB.
const TailBytes = 32 << 10

// An Exception is the message of ClickHouse, or of its proxy, about a query that failed after the status 200 had been sent.
type Exception string

func (e Exception) Error() string { return "the database broke off: " + string(e) }

// exceptionTexts match the messages of ClickHouse, in each form that it has used, and of chproxy. Measurement data cannot forge
// a match: the longest value that a probe's reply controls is an IPv6 address, and both patterns need more than its 16 bytes.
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

// Exception returns the [Exception] at the end of what was read, or nil. Without this check, its text could be mistaken
// for the last values of the data.
func (t *Tail) Exception() error {
	for _, pattern := range exceptionTexts {
		if text := pattern.Find(t.last); text != nil {
			return Exception(web.Excerpt(text))
		}
	}
	return nil
}
