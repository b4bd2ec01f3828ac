package archive

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/mpat-go/mpat/internal/web"
)

// CAIDA's other addresses.
const (
	restrictedEndpoint    = "https://data.caida.org/datasets/topology/ark/"
	defaultPrefixEndpoint = "https://publicdata.caida.org/datasets/routing/"
)

// The defaults of [Options].
const (
	DefaultEndpoint    = "https://publicdata.caida.org/datasets/topology/ark/"
	DefaultAttempts    = 5
	DefaultRetryDelay  = time.Second
	DefaultIdleTimeout = 2 * time.Minute
)

// ErrLogin means that the archive wants a login, or refused the one given.
var ErrLogin = errors.New("the archive needs a valid login, as in ARK_USERNAME and ARK_PASSWORD")

// Options configures a [Client]. The zero value reads the public archive.
type Options struct {
	// Endpoint is the folder that holds ipv4 and ipv6, or its host alone. The default is
	// DefaultEndpoint, or with a login CAIDA's restricted archive.
	Endpoint string
	// PrefixEndpoint is the folder that holds routeviews-prefix2as. The default is
	// CAIDA's public one for CAIDA's hosts, and the same path on any other Endpoint's host.
	PrefixEndpoint string
	// Username and Password go to Endpoint's host only. They may also be part of its URL.
	Username, Password string

	HTTPClient  *http.Client  // default http.DefaultClient
	Attempts    int           // for each request, default DefaultAttempts; 1 turns retries off
	RetryDelay  time.Duration // before the second attempt, default DefaultRetryDelay; it doubles up to 30 s
	IdleTimeout time.Duration // silence that fails an attempt, default DefaultIdleTimeout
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
	web      *web.Client
	hasLogin bool
	// The folders that may hold the traces and the pfx2as files, the likeliest first.
	traceBases, prefixBases []*url.URL
}

// NewClient checks the options. It does not connect.
func NewClient(options Options) (*Client, error) {
	defaultEndpoint := DefaultEndpoint
	if options.Username != "" {
		defaultEndpoint = restrictedEndpoint
	}
	service, err := web.NewClient(
		web.Options{Endpoint: options.Endpoint, HTTPClient: options.HTTPClient, Attempts: options.Attempts, RetryDelay: options.RetryDelay, IdleTimeout: options.IdleTimeout},
		web.Options{Endpoint: defaultEndpoint, Attempts: DefaultAttempts, RetryDelay: DefaultRetryDelay, IdleTimeout: DefaultIdleTimeout})
	if err != nil {
		return nil, err
	}
	if login := service.Endpoint.User; login != nil && options.Username == "" {
		password, _ := login.Password()
		options.Username, options.Password = login.Username(), cmp.Or(password, options.Password)
	}
	if (options.Username == "") != (options.Password == "") {
		return nil, errors.New("a login needs both a user name and a password")
	}
	c := &Client{web: service, hasLogin: options.Username != ""}
	if c.hasLogin {
		service.Authorize(web.BasicAuth(options.Username, options.Password))
	}
	if err := c.setBases(asFolder(service.Endpoint), options.PrefixEndpoint); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) setBases(endpoint *url.URL, prefixEndpoint string) error {
	if endpoint.Path == "/" {
		c.traceBases = append(c.traceBases, endpoint.JoinPath("datasets/topology/ark/"))
	}
	c.traceBases = append(c.traceBases, endpoint)

	if host := endpoint.Hostname(); host == "data.caida.org" || host == "topo-data.caida.org" {
		prefixEndpoint = cmp.Or(prefixEndpoint, defaultPrefixEndpoint)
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

// explain adds [ErrLogin] to a 401, and drops the text of an error page, which says no more than its status.
func explain(err error) error {
	if status, ok := errors.AsType[*web.StatusError](err); ok {
		status.Message = ""
	}
	if web.HasStatus(err, http.StatusUnauthorized) {
		return fmt.Errorf("%w: %w", err, ErrLogin)
	}
	return err
}

// isMissing reports whether the archive has no such file or folder, or none for this client.
func isMissing(err error) bool { return web.HasStatus(err, http.StatusNotFound, http.StatusForbidden) }
