// Package irisapi is a client for Iris's REST API, which lists measurements and their agents.
// It links no database code. To read the results of measurements, use package iris, which
// builds on this one and has the same names for its types.
package irisapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/mpat-go/mpat/internal/web"
)

// The defaults of [Options].
const (
	DefaultEndpoint    = "https://api.iris.dioptra.io"
	DefaultAttempts    = 5
	DefaultRetryDelay  = time.Second
	DefaultIdleTimeout = 2 * time.Minute
)

// The errors for requests that Iris refuses. Match them with [errors.Is].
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
	Attempts    int           // for each request, default DefaultAttempts; 1 turns retries off
	RetryDelay  time.Duration // before the second attempt, default DefaultRetryDelay; it doubles up to 30 s
	IdleTimeout time.Duration // silence that fails an attempt, default DefaultIdleTimeout
}

// OptionsFromEnv reads IRIS_USERNAME, IRIS_PASSWORD and IRIS_ENDPOINT.
func OptionsFromEnv() Options {
	return Options{Username: os.Getenv("IRIS_USERNAME"), Password: os.Getenv("IRIS_PASSWORD"), Endpoint: os.Getenv("IRIS_ENDPOINT")}
}

// A Client is one account's access to Iris. It logs in when it first needs to, and
// renews its token. It is safe for concurrent use.
type Client struct {
	web                *web.Client
	username, password string

	token        web.Renewable[string]
	notSuperuser atomic.Bool // the account may not list everybody's measurements
}

// NewClient checks the options. It sends nothing.
func NewClient(options Options) (*Client, error) {
	service, err := web.NewClient(
		web.Options{Endpoint: options.Endpoint, HTTPClient: options.HTTPClient, Attempts: options.Attempts, RetryDelay: options.RetryDelay, IdleTimeout: options.IdleTimeout},
		web.Options{Endpoint: DefaultEndpoint, HTTPClient: web.HTTP1Client, Attempts: DefaultAttempts, RetryDelay: DefaultRetryDelay, IdleTimeout: DefaultIdleTimeout})
	switch {
	case err != nil:
		return nil, fmt.Errorf("iris: %w", err)
	case options.Username == "" || options.Password == "":
		return nil, errors.New("iris: a username and a password are required (IRIS_USERNAME, IRIS_PASSWORD)")
	}
	return &Client{web: service, username: options.Username, password: options.Password}, nil
}

// get requests a path of the API, with retries, and decodes the JSON answer. It uses a token
// until Iris refuses it, and then logs in again. Iris does not state a token's lifetime, and a
// token keeps working while logins are suspended for maintenance.
func (c *Client) get(ctx context.Context, path string, parameters url.Values, into any) error {
	attempt := func() error {
		token, err := c.token.Get(ctx, c.login)
		if err != nil {
			return err
		}
		request := web.NewRequest(ctx, http.MethodGet, c.web.URL(path, parameters), "")
		request.Header.Set("Authorization", "Bearer "+*token)
		if err = c.call(request, into); web.HasStatus(err, http.StatusUnauthorized) {
			c.token.Discard(token)
		}
		return err
	}
	return c.web.Retry(ctx, func() error {
		if err := attempt(); !web.HasStatus(err, http.StatusUnauthorized) {
			return err
		}
		return attempt()
	})
}

func (c *Client) login(ctx context.Context) (*string, error) {
	form := url.Values{"username": {c.username}, "password": {c.password}}
	request := web.NewRequest(ctx, http.MethodPost, c.web.URL("auth/jwt/login", nil), form.Encode())
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	var answer struct {
		Token string `json:"access_token"`
	}
	err := c.call(request, &answer)
	if status, ok := errors.AsType[*web.StatusError](err); ok {
		status.Message = "" // the body can quote the form, which holds the password
	}
	switch {
	case web.HasStatus(err, http.StatusBadRequest):
		err = fmt.Errorf("%w (%w)", ErrLogin, err)
	case web.HasStatus(err, http.StatusServiceUnavailable):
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
	response, err := c.web.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if err := web.DecodeJSON(response.Body, into); err != nil {
		return fmt.Errorf("reading the answer of %s: %w", web.Redact(request.URL), err)
	}
	return nil
}
