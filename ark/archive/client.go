package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
)

// CAIDA's addresses.
const (
	DefaultEndpoint       = "https://publicdata.caida.org/datasets/topology/ark/"
	RestrictedEndpoint    = "https://data.caida.org/datasets/topology/ark/"
	DefaultPrefixEndpoint = "https://publicdata.caida.org/datasets/routing/"
)

// The defaults of [Options].
const (
	DefaultWorkers    = 4
	DefaultAttempts   = 8
	DefaultRetryDelay = time.Second
)

// ErrLogin means that the archive wants a login, or refused the one given.
var ErrLogin = errors.New("the archive needs a valid login, as in ARK_USERNAME and ARK_PASSWORD")

// Options configures a [Client]. The zero value reads the public archive.
type Options struct {
	// Endpoint is the folder that holds ipv4 and ipv6, or its host alone. The default is
	// DefaultEndpoint, or RestrictedEndpoint with a login.
	Endpoint string
	// PrefixEndpoint is the folder that holds routeviews-prefix2as. The default is
	// DefaultPrefixEndpoint for CAIDA's hosts, and the same place on any other Endpoint's host.
	PrefixEndpoint string
	// Username and Password go to Endpoint's host only. They may also be part of its URL.
	Username, Password string

	HTTPClient  *http.Client  // default http.DefaultClient
	Workers     int           // downloads at once, default DefaultWorkers
	Attempts    int           // for each file or listing, default DefaultAttempts; 1 turns retries off
	RetryDelay  time.Duration // before the second attempt, default DefaultRetryDelay; it doubles up to 30 s
	IdleTimeout time.Duration // silence that fails an attempt, default 1 minute
}

// OptionsFromEnv reads MPAT_ARK_ENDPOINT, MPAT_ARK_PREFIX_ENDPOINT, ARK_USERNAME and ARK_PASSWORD.
func OptionsFromEnv() Options {
	return Options{
		Endpoint: os.Getenv("MPAT_ARK_ENDPOINT"), PrefixEndpoint: os.Getenv("MPAT_ARK_PREFIX_ENDPOINT"),
		Username: os.Getenv("ARK_USERNAME"), Password: os.Getenv("ARK_PASSWORD"),
	}
}

// A Client reads one archive. It is safe for concurrent use.
type Client struct {
	options Options
	// The folders that may hold the traces and the pfx2as files, the likeliest first.
	traceBases, prefixBases []*url.URL
}

// NewClient checks the options. It does not connect.
func NewClient(options Options) (*Client, error) {
	options.Workers = cmp.Or(options.Workers, DefaultWorkers)
	options.Attempts = cmp.Or(options.Attempts, DefaultAttempts)
	options.RetryDelay = cmp.Or(options.RetryDelay, DefaultRetryDelay)
	options.IdleTimeout = cmp.Or(options.IdleTimeout, time.Minute)
	if options.Endpoint == "" && options.Username != "" {
		options.Endpoint = RestrictedEndpoint
	}
	endpoint, err := web.ParseEndpoint(cmp.Or(options.Endpoint, DefaultEndpoint))
	if err != nil {
		return nil, err
	}
	if endpoint.User != nil && options.Username == "" {
		options.Username = endpoint.User.Username()
		password, _ := endpoint.User.Password()
		options.Password = cmp.Or(password, options.Password)
	}
	switch {
	case (options.Username == "") != (options.Password == ""):
		return nil, errors.New("a login needs both a user name and a password")
	case min(options.Workers, options.Attempts) < 0 || min(options.RetryDelay, options.IdleTimeout) < 0:
		return nil, errors.New("the workers, attempts, retry delay and idle timeout must not be negative")
	}
	c := &Client{options: options}
	if options.Username != "" {
		client := *cmp.Or(options.HTTPClient, http.DefaultClient)
		client.Transport = login{cmp.Or(client.Transport, http.DefaultTransport), endpoint, options.Username, options.Password}
		c.options.HTTPClient = &client
	}
	if err := c.setBases(asFolder(endpoint)); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) setBases(endpoint *url.URL) error {
	if endpoint.Path == "/" {
		c.traceBases = append(c.traceBases, endpoint.JoinPath("datasets/topology/ark/"))
	}
	c.traceBases = append(c.traceBases, endpoint)

	prefixEndpoint := c.options.PrefixEndpoint
	if host := endpoint.Hostname(); host == "data.caida.org" || host == "topo-data.caida.org" {
		prefixEndpoint = cmp.Or(prefixEndpoint, DefaultPrefixEndpoint)
	}
	if prefixEndpoint == "" {
		for _, base := range c.traceBases {
			c.prefixBases = append(c.prefixBases, base.JoinPath("../../routing/"))
		}
		return nil
	}
	base, err := web.ParseEndpoint(prefixEndpoint)
	if err != nil {
		return fmt.Errorf("for pfx2as files, %w", err)
	}
	c.prefixBases = []*url.URL{asFolder(base)}
	return nil
}

// asFolder leaves out any login and query, so that every URL made from the result is safe to show.
func asFolder(u *url.URL) *url.URL {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: "/"}).JoinPath(u.EscapedPath(), "/")
}

// A login adds the password to each request for one scheme, host and port. Set on the
// request instead, it would follow a redirect to a subdomain or to plain HTTP.
type login struct {
	transport          http.RoundTripper
	origin             *url.URL
	username, password string
}

func (l login) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme == l.origin.Scheme && request.URL.Host == l.origin.Host {
		request = request.Clone(request.Context())
		request.SetBasicAuth(l.username, l.password)
	}
	return l.transport.RoundTrip(request)
}

// get makes one request, and returns the response if it is a success.
func (c *Client) get(ctx context.Context, address string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	if header != nil {
		request.Header = header
	}
	response, err := web.Do(c.options.HTTPClient, request, c.options.IdleTimeout)
	if status, ok := errors.AsType[*web.StatusError](err); ok {
		status.Body = nil // an error page says no more than its status, and might repeat the login
		if status.Code == http.StatusUnauthorized {
			return nil, fmt.Errorf("%w: %w", err, ErrLogin)
		}
	}
	return response, err
}

func (c *Client) retry(ctx context.Context, attempt func() error) error {
	return retry.Policy{Attempts: c.options.Attempts, Delay: c.options.RetryDelay, Notify: func(err error, wait time.Duration) {
		mpat.Count(ctx, mpat.RetriedRequests, 1)
		mpat.Announce(ctx, fmt.Sprintf("%v; trying again in %v", err, wait.Round(time.Millisecond)))
	}}.Do(ctx, attempt)
}

// statusOf returns the HTTP status that caused an error, or 0.
func statusOf(err error) int {
	if status, ok := errors.AsType[*web.StatusError](err); ok {
		return status.Code
	}
	return 0
}
