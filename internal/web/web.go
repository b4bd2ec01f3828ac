// Package web is what the HTTP clients of this module share: requests with an
// idle timeout, and errors that name no credentials.
package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// ErrIdle means that a server sent nothing for the length of the idle timeout.
var ErrIdle = errors.New("the server sent nothing")

// ParseEndpoint reads the address of a service. Its error does not repeat the
// text, which may hold a password.
func ParseEndpoint(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the endpoint must be a URL such as https://host/path")
	}
	return u, nil
}

// Redact gives a URL without its user, password and query, for messages and records.
func Redact(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// Do is [Send] followed by [Check]: it returns a response only if it is a success.
func Do(client *http.Client, request *http.Request, idle time.Duration) (*http.Response, error) {
	response, err := Send(client, request, idle)
	if err != nil {
		return nil, err
	}
	if err := Check(response); err != nil {
		return nil, err
	}
	return response, nil
}

// Send returns the response to a request, whatever its status. The wait for the
// headers, and each read of the body, fails with [ErrIdle] after idle, which must
// be positive. Time between reads does not count, and the whole has no limit.
// A nil client is [http.DefaultClient].
func Send(client *http.Client, request *http.Request, idle time.Duration) (*http.Response, error) {
	if client == nil {
		client = http.DefaultClient
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &watchedBody{ctx: ctx, cancel: cancel, idle: idle}
	body.timer = time.AfterFunc(idle, func() { cancel(fmt.Errorf("%w for %s", ErrIdle, idle)) })
	response, err := client.Do(request.WithContext(ctx))
	body.timer.Stop()
	if err != nil {
		if full, ok := errors.AsType[*url.Error](err); ok {
			err = full.Err // without the whole URL
		}
		err = body.explain(err)
		cancel(nil)
		return nil, fmt.Errorf("%s %s: %w", request.Method, Redact(request.URL), err)
	}
	body.body, response.Body = response.Body, body
	return response, nil
}

// A watchedBody cancels its request when a read takes too long.
type watchedBody struct {
	body   io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	idle   time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.idle)
	n, err := b.body.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.explain(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// explain keeps an idle timeout from passing for the caller's own cancellation.
func (b *watchedBody) explain(err error) error {
	if cause := context.Cause(b.ctx); errors.Is(cause, ErrIdle) {
		return cause
	}
	return err
}
