package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
)

const maxErrorBody = 64 << 10 // bytes kept of a failed response

// A StatusError is an [mpat.HTTPError] with the header and body of the response. Clients
// need those to explain the error, but users must not get them: they may hold credentials.
type StatusError struct {
	mpat.HTTPError

	Header http.Header
	Body   []byte // its first 64 KiB
}

// Unwrap returns the error that users match.
func (e *StatusError) Unwrap() error { return &e.HTTPError }

// RetryAdvice implements retry.Advisor. Another attempt may help after 408, 429 or 5xx.
func (e *StatusError) RetryAdvice() (helps bool, wait time.Duration) {
	code := e.StatusCode
	return code == http.StatusRequestTimeout || code == http.StatusTooManyRequests || code >= 500, e.RetryAfter
}

// HasStatus reports whether an error comes from a response with one of the statuses.
func HasStatus(err error, codes ...int) bool {
	status, ok := errors.AsType[*mpat.HTTPError](err)
	return ok && slices.Contains(codes, status.StatusCode)
}

// Check returns nil for a 2xx response. For any other status it reads and closes the body, and
// returns a [*StatusError].
func (c *Client) Check(response *http.Response) error {
	if response.StatusCode/100 == 2 {
		return nil
	}
	failure := statusOf(response)
	failure.Body, _ = io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // the status says enough if this fails
	_ = response.Body.Close()
	secrets := c.secrets
	if response.Request != nil {
		secrets = slices.Concat(secrets, SecretsInAuthorization(response.Request.Header.Get("Authorization")))
	}
	failure.Message = Excerpt(failure.Body, secrets...)
	return failure
}

func statusOf(response *http.Response) *StatusError {
	code := response.StatusCode
	failure := &StatusError{Header: response.Header, HTTPError: mpat.HTTPError{
		StatusCode: code,
		Status:     strings.TrimSpace(fmt.Sprint(code, " ", http.StatusText(code))),
		RetryAfter: retryAfter(response.Header.Get("Retry-After")),
	}}
	if request := response.Request; request != nil { // a custom transport may leave Request nil
		failure.Method, failure.URL = request.Method, Redact(request.URL)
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
