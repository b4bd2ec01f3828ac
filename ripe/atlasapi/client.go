package atlasapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/mpat-go/mpat/internal/web"
)

// The defaults of [Options].
const (
	DefaultEndpoint    = "https://atlas.ripe.net"
	DefaultAttempts    = 10 // RIPE asks a throttled client to wait for seconds or minutes
	DefaultRetryDelay  = time.Second
	DefaultIdleTimeout = 2 * time.Minute
)

const (
	apiPath       = "/api/v2"
	maxRetryDelay = 2 * time.Minute
)

// Options configures a [Client]. The zero value works.
type Options struct {
	Endpoint    string        // the host, without /api/v2; default DefaultEndpoint
	Key         string        // an API key, which only measurements that are not public need
	HTTPClient  *http.Client  // default http.DefaultClient
	Attempts    int           // for each request, default DefaultAttempts; 1 turns retries off
	RetryDelay  time.Duration // before the second attempt, default DefaultRetryDelay; it doubles up to two minutes
	IdleTimeout time.Duration // silence that fails an attempt, default DefaultIdleTimeout
}

// OptionsFromEnv reads MPAT_ATLAS_ENDPOINT and ATLAS_API_KEY.
func OptionsFromEnv() Options {
	return Options{Endpoint: os.Getenv("MPAT_ATLAS_ENDPOINT"), Key: os.Getenv("ATLAS_API_KEY")}
}

// A Client reads from Atlas's REST API. It is safe for concurrent use.
type Client struct {
	web    *web.Client
	hasKey bool
}

// NewClient checks the options. It does not connect.
func NewClient(options Options) (*Client, error) {
	service, err := web.NewClient(
		web.Options{Endpoint: options.Endpoint, HTTPClient: options.HTTPClient, Attempts: options.Attempts, RetryDelay: options.RetryDelay, IdleTimeout: options.IdleTimeout},
		web.Options{Endpoint: DefaultEndpoint, Attempts: DefaultAttempts, RetryDelay: DefaultRetryDelay, IdleTimeout: DefaultIdleTimeout})
	if err != nil {
		return nil, err
	}
	// Atlas's manual gives the address with this path, so people will paste it that way.
	service.Endpoint.Path = strings.TrimSuffix(strings.TrimRight(service.Endpoint.Path, "/"), apiPath)
	key := strings.TrimSpace(options.Key)
	if strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the API key has a space or a character outside ASCII; give the key alone")
	}
	if key != "" {
		service.Authorize("Key " + key)
	}
	return &Client{web: service, hasKey: key != ""}, nil
}

// get makes one request. The path is beneath /api/v2.
func (c *Client) get(ctx context.Context, path string, parameters url.Values) (*http.Response, error) {
	request := web.NewRequest(ctx, http.MethodGet, c.web.URL(apiPath+"/"+path, parameters), "")
	request.Header.Set("Accept", "application/json")
	response, err := c.web.Do(request)
	if status, refused := errors.AsType[*web.StatusError](err); refused {
		err = c.explain(status)
	}
	return response, err
}

// retry calls attempt with retries. What names the thing being read, and begins each
// announcement and the error.
func (c *Client) retry(ctx context.Context, what string, attempt func() error) error {
	policy := c.web.Policy(ctx, what)
	policy.MaxDelay = maxRetryDelay
	err := policy.Do(ctx, attempt)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return err
}
