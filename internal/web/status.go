package web

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	maxErrorBody = 64 << 10 // bytes kept of a failed response
	maxExcerpt   = 400      // characters shown of them
)

// A StatusError is a response whose status is not 2xx.
type StatusError struct {
	Request    string // method and URL, without credentials or query
	Code       int
	Header     http.Header
	Body       []byte        // its first 64 KiB
	RetryAfter time.Duration // how long the server asks to be left alone; 0 if it does not
}

func (e *StatusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("%s: %d %s", e.Request, e.Code, http.StatusText(e.Code)))
	if excerpt := Excerpt(e.Body); excerpt != "" {
		text += ": " + excerpt
	}
	return text
}

// Temporary reports whether the status is 408, 429 or 5xx, so that a retry may help.
func (e *StatusError) Temporary() bool {
	return e.Code == http.StatusRequestTimeout || e.Code == http.StatusTooManyRequests || e.Code >= 500
}

// RetryAdvice tells package retry what the status and Retry-After say.
func (e *StatusError) RetryAdvice() (helps bool, wait time.Duration) {
	return e.Temporary(), e.RetryAfter
}

// Check returns nil for a 2xx response. Of any other it closes the body and
// returns a [*StatusError].
func Check(response *http.Response) error {
	if response.StatusCode/100 == 2 {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // the status says enough if this fails
	_ = response.Body.Close()
	failure := &StatusError{
		Request:    "request",
		Code:       response.StatusCode,
		Header:     response.Header,
		Body:       body,
		RetryAfter: retryAfter(response.Header.Get("Retry-After")),
	}
	if request := response.Request; request != nil {
		failure.Request = request.Method + " " + Redact(request.URL)
	}
	return failure
}

func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(0, time.Until(date))
	}
	return 0
}

// Excerpt turns a server's text into one short line that is safe on a terminal.
func Excerpt(text []byte) string {
	words := strings.FieldsFunc(string(text), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > maxExcerpt {
		return string(line[:maxExcerpt]) + "..."
	}
	return string(line)
}
