package iris

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
)

// DefaultEndpoint is the address of the public Iris API.
const DefaultEndpoint = "https://api.iris.dioptra.io"

// maxDocument limits an answer that is held whole: one of the API, or of a planning query.
const maxDocument = 32 << 20

// The conditions under which Iris refuses a request. Match them with [errors.Is].
var (
	ErrLogin    = errors.New("the username or password is wrong, or the account is inactive")
	ErrNotFound = errors.New("not found")
)

// Options configures a [Client]. Only the username and password are required.
type Options struct {
	Username string // the account's email address
	Password string
	Endpoint string // default DefaultEndpoint

	HTTPClient  *http.Client  // must have no Timeout, which would cut long downloads
	Attempts    int           // per request, default 5; 1 turns retries off
	RetryDelay  time.Duration // before the second attempt, default 1 s; it then doubles
	IdleTimeout time.Duration // how long a server may send nothing, default 2 minutes
}

// OptionsFromEnv reads IRIS_USERNAME, IRIS_PASSWORD and IRIS_ENDPOINT.
func OptionsFromEnv() Options {
	return Options{Username: os.Getenv("IRIS_USERNAME"), Password: os.Getenv("IRIS_PASSWORD"), Endpoint: os.Getenv("IRIS_ENDPOINT")}
}

// A Client is one account's access to Iris. It logs in when it first needs to, and
// renews its token and its database credentials. It is safe for concurrent use.
type Client struct {
	options  Options
	endpoint *url.URL

	token      renewable[string]
	databases  sync.Map    // *database by measurement UUID
	ordinary   atomic.Bool // the account may not list everybody's measurements
	noSettings atomic.Bool // the database does not let its users turn HTTP compression on
	link       link
}

// defaultHTTPClient speaks HTTP/1, which gives each worker a TCP connection of its
// own. It follows no redirect, so credentials go only where they were meant to.
var defaultHTTPClient = &http.Client{
	Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     time.Minute,
		Protocols:           onlyHTTP1(),
	},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func onlyHTTP1() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &protocols
}

// NewClient checks the options. It sends nothing.
func NewClient(options Options) (*Client, error) {
	endpoint, err := web.ParseEndpoint(cmp.Or(options.Endpoint, DefaultEndpoint))
	switch {
	case err != nil:
		return nil, fmt.Errorf("iris: %w", err)
	case options.Username == "" || options.Password == "":
		return nil, errors.New("iris: a username and a password are required (IRIS_USERNAME, IRIS_PASSWORD)")
	case options.Attempts < 0 || options.RetryDelay < 0 || options.IdleTimeout < 0:
		return nil, errors.New("iris: Attempts, RetryDelay and IdleTimeout cannot be negative")
	}
	options.HTTPClient = cmp.Or(options.HTTPClient, defaultHTTPClient)
	options.RetryDelay = cmp.Or(options.RetryDelay, time.Second)
	options.IdleTimeout = cmp.Or(options.IdleTimeout, 2*time.Minute)
	return &Client{options: options, endpoint: endpoint}, nil
}

func (c *Client) retry(ctx context.Context, attempt func() error) error {
	return retry.Policy{Attempts: c.options.Attempts, Delay: c.options.RetryDelay, Notify: func(err error, wait time.Duration) {
		mpat.Count(ctx, mpat.RetriedRequests, 1)
		mpat.Announce(ctx, fmt.Sprintf("%v; trying again in %v", err, wait.Round(time.Millisecond)))
	}}.Do(ctx, attempt)
}

// get decodes an answer of the API. A token is used until it is refused, since
// its lifetime is not told and it keeps working while logins are suspended.
func (c *Client) get(ctx context.Context, path string, parameters url.Values, into any) error {
	address := c.endpoint.JoinPath(path)
	address.RawQuery = parameters.Encode()
	attempt := func() error {
		token, err := c.token.get(ctx, c.login)
		if err != nil {
			return err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+*token)
		if err = c.call(request, into); hasStatus(err, http.StatusUnauthorized) {
			c.token.discard(token)
		}
		return err
	}
	return c.retry(ctx, func() error {
		if err := attempt(); !hasStatus(err, http.StatusUnauthorized) {
			return err
		}
		return attempt()
	})
}

func (c *Client) login(ctx context.Context) (*string, error) {
	form := url.Values{"username": {c.options.Username}, "password": {c.options.Password}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint.JoinPath("auth/jwt/login").String(), strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	var answer struct {
		Token string `json:"access_token"`
	}
	err = c.call(request, &answer)
	if status, ok := errors.AsType[*web.StatusError](err); ok {
		status.Body = nil // it can repeat the form
	}
	switch {
	case hasStatus(err, http.StatusBadRequest):
		err = retry.Permanent(ErrLogin)
	case hasStatus(err, http.StatusServiceUnavailable):
		err = fmt.Errorf("%w (Iris may be under maintenance)", err)
	case err == nil && answer.Token == "":
		err = errors.New("the answer has no token")
	}
	if err != nil {
		return nil, fmt.Errorf("logging in to Iris: %w", err)
	}
	return &answer.Token, nil
}

func (c *Client) call(request *http.Request, into any) error {
	response, err := web.Do(c.options.HTTPClient, request, c.options.IdleTimeout)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if err := decodeDocument(response.Body, into); err != nil {
		return fmt.Errorf("reading the answer of %s: %w", web.Redact(request.URL), err)
	}
	return nil
}

func decodeDocument(body io.Reader, into any) error {
	document, err := io.ReadAll(io.LimitReader(body, maxDocument+1))
	if err != nil {
		return err
	}
	if len(document) > maxDocument {
		return retry.Permanent(fmt.Errorf("it is over the limit of %d MiB", maxDocument>>20))
	}
	return json.Unmarshal(document, into)
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*web.StatusError](err)
	return ok && status.Code == code
}
