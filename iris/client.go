package iris

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat/internal/web"
	"github.com/mpat-go/mpat/iris/irisapi"
)

// The types of Iris's API. Package irisapi documents their fields and methods.
type (
	// Options configures a [Client]. Only the Username and Password are required.
	Options = irisapi.Options
	// A Measurement is one run of a probing tool.
	Measurement = irisapi.Measurement
	// An Agent is one probing machine of a measurement.
	Agent = irisapi.Agent
	// A State says how far a measurement or one of its agents has progressed.
	State = irisapi.State
	// A Query selects measurements. The zero Query matches every finished measurement:
	//
	//	iris.Query{}.Between(from, to).Tagged(regexp.MustCompile("zeph")).InState(iris.AnyState)
	Query = irisapi.Query
)

// The defaults of [Options].
const (
	DefaultEndpoint    = irisapi.DefaultEndpoint
	DefaultAttempts    = irisapi.DefaultAttempts
	DefaultRetryDelay  = irisapi.DefaultRetryDelay
	DefaultIdleTimeout = irisapi.DefaultIdleTimeout
)

// The states. A measurement whose agents ended in different ways is Finished.
const (
	Finished     = irisapi.Finished
	Created      = irisapi.Created
	Ongoing      = irisapi.Ongoing
	Canceled     = irisapi.Canceled
	AgentFailure = irisapi.AgentFailure
	AnyState     = irisapi.AnyState // in a query, matches every state
)

// The errors for requests that Iris refuses. Match them with [errors.Is].
var (
	ErrLogin    = irisapi.ErrLogin
	ErrNotFound = irisapi.ErrNotFound
)

// OptionsFromEnv reads IRIS_USERNAME, IRIS_PASSWORD and IRIS_ENDPOINT.
func OptionsFromEnv() Options { return irisapi.OptionsFromEnv() }

// A Client is one account's access to Iris. It logs in when it first needs to, and
// renews its token and its database credentials. It is safe for concurrent use.
type Client struct {
	api *irisapi.Client
	web *web.Client // for Iris's database

	databases         sync.Map    // *database by measurement UUID
	noHTTPCompression atomic.Bool // set once the database has refused the setting enable_http_compression
	link              link
}

// NewClient checks the options. It sends nothing.
func NewClient(options Options) (*Client, error) {
	api, err := irisapi.NewClient(options)
	if err != nil {
		return nil, err
	}
	service, err := web.NewClient(
		web.Options{Endpoint: options.Endpoint, HTTPClient: options.HTTPClient, Attempts: options.Attempts, RetryDelay: options.RetryDelay, IdleTimeout: options.IdleTimeout},
		web.Options{Endpoint: DefaultEndpoint, HTTPClient: web.HTTP1Client, Attempts: DefaultAttempts, RetryDelay: DefaultRetryDelay, IdleTimeout: DefaultIdleTimeout})
	if err != nil {
		return nil, err
	}
	return &Client{api: api, web: service, link: link{now: time.Now}}, nil
}

// Measurements lists the measurements that match a query, oldest first. A superuser sees all
// measurements; any other account sees its own and the public ones.
func (c *Client) Measurements(ctx context.Context, query Query) ([]Measurement, error) {
	return c.api.Measurements(ctx, query)
}

// Measurement looks up a measurement by its UUID. If it is unknown or hidden from the account,
// the error is [ErrNotFound].
func (c *Client) Measurement(ctx context.Context, id uuid.UUID) (Measurement, error) {
	return c.api.Measurement(ctx, id)
}

// Agents returns the agents of a measurement with their names, addresses and states.
// [Client.Measurements] gives only their UUIDs.
func (c *Client) Agents(ctx context.Context, measurement uuid.UUID) ([]Agent, error) {
	return c.api.Agents(ctx, measurement)
}
