// Package web is the HTTP client beneath this module's service clients. It provides their
// common options, requests with retries and an idle timeout, downloads that resume, and errors
// that show no credentials.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/retry"
)

const userAgent = "mpat (+https://github.com/mpat-go/mpat)"

// Options holds the fields that every public client's Options has. The documentation of
// package mpat describes them.
type Options struct {
	Endpoint    string
	HTTPClient  *http.Client
	Attempts    int // may be negative only in NewClient's defaults, where that means no limit
	RetryDelay  time.Duration
	IdleTimeout time.Duration
}

// A Client makes the requests to one service. It is safe for concurrent use.
type Client struct {
	Endpoint *url.URL

	options Options
	secrets []string // credentials to remove from the error texts of servers and transports
}

// NewClient checks the options, and fills those that are zero from the defaults.
func NewClient(options, defaults Options) (*Client, error) {
	endpoint, err := ParseEndpoint(cmp.Or(options.Endpoint, defaults.Endpoint))
	if err != nil {
		return nil, err
	}
	if options.Attempts < 0 || options.RetryDelay < 0 || options.IdleTimeout < 0 {
		return nil, errors.New("the attempts, retry delay and idle timeout must not be negative")
	}
	options.HTTPClient = cmp.Or(options.HTTPClient, defaults.HTTPClient, http.DefaultClient)
	options.Attempts = cmp.Or(options.Attempts, defaults.Attempts)
	options.RetryDelay = cmp.Or(options.RetryDelay, defaults.RetryDelay)
	options.IdleTimeout = cmp.Or(options.IdleTimeout, defaults.IdleTimeout)
	return &Client{Endpoint: endpoint, options: options, secrets: secretsIn(endpoint)}, nil
}

// Authorize adds an Authorization header to every request for the endpoint's scheme, host and
// port, and to no other request. Call it before the first request.
//
// The transport adds the header. If it were set on the request, net/http would also send it
// after a redirect to a subdomain, to another port or to plain HTTP.
func (c *Client) Authorize(header string) {
	client := *c.options.HTTPClient
	client.Transport = authorizer{cmp.Or(client.Transport, http.DefaultTransport), c.Endpoint, header}
	c.options.HTTPClient, c.secrets = &client, append(c.secrets, SecretsInAuthorization(header)...)
}

type authorizer struct {
	transport http.RoundTripper
	origin    *url.URL
	header    string
}

func (a authorizer) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme == a.origin.Scheme && request.URL.Host == a.origin.Host {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", a.header)
	}
	return a.transport.RoundTrip(request)
}

// Policy returns the client's retry policy, which counts and announces each retry. A subject
// that is not empty, such as a file's name, begins the announcement.
func (c *Client) Policy(ctx context.Context, subject string) retry.Policy {
	if subject != "" {
		subject += ": "
	}
	return retry.Policy{Attempts: c.options.Attempts, Delay: c.options.RetryDelay, Notify: func(err error, wait time.Duration) {
		mpat.Count(ctx, mpat.RetriedRequests, 1)
		mpat.Announce(ctx, fmt.Sprintf("%s%v; trying again in %v", subject, err, wait.Round(time.Millisecond)))
	}}
}

// Retry calls attempt, and retries it according to [Client.Policy].
func (c *Client) Retry(ctx context.Context, attempt func() error) error {
	return c.Policy(ctx, "").Do(ctx, attempt)
}

// URL returns the address of a path beneath the endpoint, with the parameters as its query.
func (c *Client) URL(path string, parameters url.Values) *url.URL {
	base := *c.Endpoint
	base.Path = cmp.Or(base.Path, "/") // or the joined path would lack its first slash
	address := base.JoinPath(path)
	address.RawQuery = parameters.Encode()
	return address
}

// NewRequest is like [http.NewRequestWithContext], but it takes a parsed URL and so cannot
// fail. It also sets the User-Agent.
func NewRequest(ctx context.Context, method string, address *url.URL, body string) *http.Request {
	request, _ := http.NewRequestWithContext(ctx, method, "", strings.NewReader(body))
	request.URL = address
	request.Header.Set("User-Agent", userAgent)
	return request
}

// Get is [Client.Do] for a plain GET request.
func (c *Client) Get(ctx context.Context, address *url.URL) (*http.Response, error) {
	return c.Do(NewRequest(ctx, http.MethodGet, address, ""))
}

// Do is [Client.Send] followed by [Client.Check]: it returns a response only if it is a success.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	response, err := c.Send(request)
	if err == nil {
		err = c.Check(response)
	}
	if err != nil {
		return nil, err
	}
	return response, nil
}

// Send makes one attempt at a request and returns the response, whatever its status.
//
// The idle timeout applies to the wait for the headers and to each read of the body, which
// then fail with [ErrIdle]. The time between reads does not count, and the request as a whole
// has no time limit.
func (c *Client) Send(request *http.Request) (*http.Response, error) {
	response, err := c.send(request)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", request.Method, Redact(request.URL), err)
	}
	return response, nil
}

// send is Send with an error that does not name the request.
func (c *Client) send(request *http.Request) (*http.Response, error) {
	body := watch(request.Context(), c.options.IdleTimeout)
	response, err := c.options.HTTPClient.Do(request.WithContext(body.ctx))
	body.timer.Stop()
	if err != nil {
		defer body.cancel(nil)
		return nil, c.withoutURLs(body.explain(err))
	}
	body.body, response.Body = response.Body, body
	return response, nil
}
