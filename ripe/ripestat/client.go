package ripestat

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"time"

	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
)

// The defaults of [Options].
const (
	DefaultEndpoint    = "https://stat.ripe.net"
	DefaultAttempts    = 11
	DefaultRetryDelay  = 5 * time.Second
	DefaultIdleTimeout = 5 * time.Minute // RIPEstat takes two minutes to answer for the largest ASes
)

const (
	maxWorkers = 8        // concurrent requests that RIPEstat allows from one IP address
	maxAnswer  = 64 << 20 // bytes; the whole Internet's prefixes would take 30 MB
)

var sourceAppPattern = regexp.MustCompile(`^[\w-]+$`)

// Options configures a [Client]. The zero value works.
type Options struct {
	Endpoint    string        // default DefaultEndpoint
	HTTPClient  *http.Client  // default http.DefaultClient
	SourceApp   string        // names your application to the service, default "mpat"; letters, digits, - and _
	Workers     int           // requests at once, over all of the client's queries; default and at most 8
	Attempts    int           // for each AS, default DefaultAttempts; 1 turns retries off
	RetryDelay  time.Duration // between attempts, unless Retry-After asks for more; default DefaultRetryDelay
	IdleTimeout time.Duration // silence that fails an attempt, default DefaultIdleTimeout
}

// OptionsFromEnv reads MPAT_RIPE_STAT_ENDPOINT.
func OptionsFromEnv() Options { return Options{Endpoint: os.Getenv("MPAT_RIPE_STAT_ENDPOINT")} }

// A Client makes queries to RIPEstat. It is safe for concurrent use.
type Client struct {
	web       *web.Client
	sourceApp string
	slots     chan struct{}
}

// NewClient checks the options. It does not connect.
func NewClient(options Options) (*Client, error) {
	options.SourceApp = cmp.Or(options.SourceApp, "mpat")
	service, err := web.NewClient(
		web.Options{Endpoint: options.Endpoint, HTTPClient: options.HTTPClient, Attempts: options.Attempts, RetryDelay: options.RetryDelay, IdleTimeout: options.IdleTimeout},
		web.Options{Endpoint: DefaultEndpoint, Attempts: DefaultAttempts, RetryDelay: DefaultRetryDelay, IdleTimeout: DefaultIdleTimeout})
	switch {
	case err != nil:
		return nil, err
	case !sourceAppPattern.MatchString(options.SourceApp):
		return nil, fmt.Errorf("the source app %q may have only letters, digits, - and _", options.SourceApp)
	case options.Workers < 0 || options.Workers > maxWorkers:
		return nil, fmt.Errorf("cannot use %d workers: RIPEstat allows 1 to %d requests at once", options.Workers, maxWorkers)
	}
	return &Client{web: service, sourceApp: options.SourceApp, slots: make(chan struct{}, cmp.Or(options.Workers, maxWorkers))}, nil
}

// String is the endpoint without any credentials.
func (c *Client) String() string { return web.Redact(c.web.Endpoint) }

// ask requests one AS's prefixes in a snapshot, or in the newest if snapshot is zero. It holds
// one of c.slots while it waits to retry too, so that a throttled client does not start other
// requests instead.
func (c *Client) ask(ctx context.Context, asn uint32, snapshot time.Time) (a answer, err error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return a, context.Cause(ctx)
	}
	policy := c.web.Policy(ctx, fmt.Sprint("AS", asn))
	policy.MaxDelay = policy.Delay
	err = policy.Do(ctx, func() error {
		body, err := c.get(ctx, asn, snapshot)
		if err == nil {
			a, err = parseAnswer(body, asn, snapshot)
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		err = &ASError{ASN: asn, Err: err}
	}
	return a, err
}

func (c *Client) get(ctx context.Context, asn uint32, snapshot time.Time) ([]byte, error) {
	parameters := url.Values{
		"resource": {fmt.Sprint("AS", asn)}, "list_prefixes": {"true"}, "types": {"o"}, "af": {"v4,v6"},
		"noise": {"filter"}, "sourceapp": {c.sourceApp},
	}
	if !snapshot.IsZero() {
		parameters.Set("query_time", snapshot.Format(timeLayout))
	}
	response, err := c.web.Get(ctx, c.web.URL("data/ris-prefixes/data.json", parameters))
	if err != nil {
		return nil, c.withReason(err)
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the answer was cut: %w", err)
	case len(body) > maxAnswer:
		return nil, retry.Permanent(fmt.Errorf("the answer is over the limit of %d MiB", maxAnswer>>20))
	}
	return body, nil
}
