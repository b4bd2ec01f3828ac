package mpat

import (
	"fmt"
	"time"
)

// An HTTPError is an HTTP response whose status is not a success. Every client in this module, and
// every call that reads a file from a URL, wraps an HTTPError in the error that it returns for such a
// response. Find it with [errors.AsType].
//
// No field holds a credential or the query string of a URL.
type HTTPError struct {
	Method     string
	URL        string        // without the credentials and the query string
	StatusCode int           // such as 404
	Status     string        // such as "404 Not Found"
	Message    string        // the server's reason as one short line; may be empty
	RetryAfter time.Duration // how long the server asks the client to wait; 0 if it does not say
}

// Error names the request, the status and the server's reason.
func (e *HTTPError) Error() string {
	text := fmt.Sprintf("%s %s: %s", e.Method, e.URL, e.Status)
	if e.Message != "" {
		text += ": " + e.Message
	}
	return text
}
