package atlasapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
)

// The defaults of [Options].
const (
	DefaultEndpoint   = "https://atlas.ripe.net"
	DefaultWorkers    = 4
	DefaultAttempts   = 10
	DefaultRetryDelay = time.Second
)

const (
	apiPath       = "/api/v2"
	maxRetryDelay = 2 * time.Minute // RIPE asks a throttled client to wait seconds or minutes
	maxRedirects  = 10
	maxWorkers    = 16
)

// Options configures a [Client]. The zero value works.
type Options struct {
	Endpoint    string        // the host, without /api/v2; default DefaultEndpoint
	Key         string        // an API key, which only measurements that are not public need
	HTTPClient  *http.Client  // default http.DefaultClient
	Workers     int           // requests at once, for descriptions and small windows; default DefaultWorkers, at most 16
	Attempts    int           // for each request, default DefaultAttempts; 1 turns retries off
	RetryDelay  time.Duration // before the second attempt, default DefaultRetryDelay; it doubles up to two minutes
	IdleTimeout time.Duration // silence that fails an attempt, default 2 minutes
}

// OptionsFromEnv reads MPAT_ATLAS_ENDPOINT and ATLAS_API_KEY.
func OptionsFromEnv() Options {
	return Options{Endpoint: os.Getenv("MPAT_ATLAS_ENDPOINT"), Key: os.Getenv("ATLAS_API_KEY")}
}

// A Client reads from Atlas's REST API. It is safe for concurrent use.
type Client struct {
	options  Options
	endpoint *url.URL
}

// NewClient checks the options. It does not connect.
func NewClient(options Options) (*Client, error) {
	options.Key = strings.TrimSpace(options.Key)
	options.Workers = cmp.Or(options.Workers, DefaultWorkers)
	options.Attempts = cmp.Or(options.Attempts, DefaultAttempts)
	options.RetryDelay = cmp.Or(options.RetryDelay, DefaultRetryDelay)
	options.IdleTimeout = cmp.Or(options.IdleTimeout, 2*time.Minute)
	endpoint, err := web.ParseEndpoint(cmp.Or(options.Endpoint, DefaultEndpoint))
	switch {
	case err != nil:
		return nil, err
	case strings.ContainsFunc(options.Key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("the API key has a space or a character outside ASCII; give the key alone")
	case options.Workers < 0 || options.Workers > maxWorkers:
		return nil, fmt.Errorf("%d workers: want 1 to %d", options.Workers, maxWorkers)
	case options.Attempts < 0 || options.RetryDelay < 0 || options.IdleTimeout < 0:
		return nil, errors.New("the attempts, retry delay and idle timeout must not be negative")
	}
	// Atlas's manual gives the address with this path, so people will paste it that way.
	endpoint.Path = strings.TrimSuffix(strings.TrimRight(endpoint.Path, "/"), apiPath)
	options.HTTPClient = keepingKeyToHost(cmp.Or(options.HTTPClient, http.DefaultClient))
	return &Client{options: options, endpoint: endpoint}, nil
}

// keepingKeyToHost returns a copy of the client that drops the key when it is
// redirected. By itself, net/http passes it on to subdomains, other ports and plain HTTP.
func keepingKeyToHost(client *http.Client) *http.Client {
	guarded := *client
	guarded.CheckRedirect = func(next *http.Request, earlier []*http.Request) error {
		if first := earlier[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
			next.Header.Del("Authorization")
		}
		if client.CheckRedirect != nil {
			return client.CheckRedirect(next, earlier)
		}
		if len(earlier) >= maxRedirects {
			return retry.Permanent(fmt.Errorf("stopped after %d redirects", maxRedirects))
		}
		return nil
	}
	return &guarded
}

// get makes one request. The path is beneath /api/v2.
func (c *Client) get(ctx context.Context, path string, parameters url.Values) (*http.Response, error) {
	address := c.endpoint.JoinPath(apiPath, path)
	address.RawQuery = parameters.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	request.Header.Set("Accept", "application/json")
	if c.options.Key != "" {
		request.Header.Set("Authorization", "Key "+c.options.Key)
	}
	response, err := web.Do(c.options.HTTPClient, request, c.options.IdleTimeout)
	if status, refused := errors.AsType[*web.StatusError](err); refused {
		err = c.explain(status)
	}
	return response, err
}

// retry repeats an attempt, and reports each wait under the name of what is being read.
func (c *Client) retry(ctx context.Context, what string, attempt func() error) error {
	policy := retry.Policy{Attempts: c.options.Attempts, Delay: c.options.RetryDelay, MaxDelay: maxRetryDelay}
	policy.Notify = func(err error, wait time.Duration) {
		mpat.Count(ctx, mpat.RetriedRequests, 1)
		mpat.Announce(ctx, fmt.Sprintf("%s: %v; trying again in %v", what, err, wait.Round(time.Millisecond)))
	}
	err := policy.Do(ctx, attempt)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return err
}
