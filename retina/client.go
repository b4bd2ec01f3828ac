package retina

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/mpat-go/mpat"
	"github.com/mpat-go/mpat/fie"
	"github.com/mpat-go/mpat/internal/web"
	"github.com/mpat-go/mpat/store"
)

// The defaults of [Options].
const (
	DefaultEndpoint    = "http://iprl.dioptra.io/api/v1/stream"
	DefaultBatchSize   = 1000
	DefaultBuffer      = 500_000                // 40 seconds of the stream at its full rate
	DefaultRetryDelay  = 250 * time.Millisecond // short, because the FIEs that Retina sends during the wait are lost
	DefaultIdleTimeout = time.Minute
)

// maxWait is how long an FIE waits for its batch to fill.
const maxWait = time.Second

// ErrNotStream means that the endpoint answered with something other than FIEs.
var ErrNotStream = errors.New("the answer is not a Retina stream")

// Options configures a [Client]. The zero value works.
type Options struct {
	Endpoint    string        // the stream's URL, default DefaultEndpoint
	HTTPClient  *http.Client  // default http.DefaultClient; it must have no Timeout, which would cut a healthy stream
	Duration    time.Duration // how long a run lasts, which implies Follow; by default a run ends with the stream
	Follow      bool          // reconnect even after a clean end of the body; set it if a run should last until you stop it
	BatchSize   int           // a batch leaves when it has this many FIEs, or after a second; default DefaultBatchSize
	Buffer      int           // FIEs that may wait for the sink before reading pauses, default DefaultBuffer; at least BatchSize
	IdleTimeout time.Duration // silence after which a connection is given up, default DefaultIdleTimeout
	Attempts    int           // connections that may fail in a row, default no limit; 1 turns reconnecting off
	RetryDelay  time.Duration // before a reconnect, default DefaultRetryDelay; it doubles up to 30 s while reconnects fail
}

// OptionsFromEnv reads MPAT_RETINA_ENDPOINT.
func OptionsFromEnv() Options { return Options{Endpoint: os.Getenv("MPAT_RETINA_ENDPOINT")} }

// A Client reads one endpoint. It is safe for concurrent use; each run has its own connection.
type Client struct {
	options Options
	web     *web.Client
}

// NewClient checks the options. It does not connect.
func NewClient(options Options) (*Client, error) {
	service, err := web.NewClient(
		web.Options{Endpoint: options.Endpoint, HTTPClient: options.HTTPClient, Attempts: options.Attempts, RetryDelay: options.RetryDelay, IdleTimeout: options.IdleTimeout},
		web.Options{Endpoint: DefaultEndpoint, Attempts: -1, RetryDelay: DefaultRetryDelay, IdleTimeout: DefaultIdleTimeout})
	switch {
	case err != nil:
		return nil, err
	case options.BatchSize < 0 || options.Buffer < 0 || options.Duration < 0:
		return nil, errors.New("the batch size, buffer and duration must not be negative")
	case options.HTTPClient != nil && options.HTTPClient.Timeout != 0:
		return nil, errors.New("the HTTP client has a timeout, which would cut the stream; use IdleTimeout or Duration")
	}
	options.Follow = options.Follow || options.Duration > 0
	options.BatchSize = cmp.Or(options.BatchSize, DefaultBatchSize)
	options.Buffer = cmp.Or(options.Buffer, DefaultBuffer)
	return &Client{options: options, web: service}, nil
}

// Fetch writes the stream to a table, which can be queried while it grows. The run ends when
// the stream ends, when [Options.Duration] has passed, or when stop is closed; stop may be
// nil. In each case Fetch first stores all that it has received. Cancelling ctx discards what
// is not stored yet.
//
// The destination's policy takes effect when the first batch is stored, so any old rows stay
// until then. A failed insert is retried for up to [store.Options.Patience], and is never
// stored twice. [Client.FIEs] describes the rows and the handling of faults.
func (c *Client) Fetch(ctx context.Context, db *store.Store, dest store.Destination, stop <-chan struct{}) (mpat.Stats, error) {
	dest.Provenance.Source = cmp.Or(dest.Provenance.Source, c.address())
	sink := fie.Codec.Gather(db, dest, c.options.BatchSize, maxWait, c.options.Buffer)
	return c.source(true).StopOn(stop).Run(ctx, sink)
}

// FIEs returns the stream as a pipeline, for your own stages and sinks. A batch leaves when it
// has BatchSize FIEs or is a second old. If the later stages are busy, it grows to hold all
// that arrives meanwhile.
//
// Each FIE has the platform "retina". Its MeasurementID names the run, and stays the same over
// all reconnects. It is the UTC start time and a random suffix, as in
// 2026-06-11T09:30:00Z-k3f7qa.
//
// The server numbers the FIEs of each connection from 0. The client adds an offset after a
// reconnect, so that sequence numbers rise throughout the run and gaps stay visible.
//
// Before the first FIE, the run fails at once if the endpoint cannot be reached, refuses the
// request or is not a stream ([ErrNotStream]). After the first FIE, an unreachable endpoint is
// retried up to [Options.Attempts], by default without limit. The other two faults then end
// the run when they happen ten times with no FIE between them.
func (c *Client) FIEs() mpat.Pipeline[fie.FIE] {
	return c.source(false).Gather(c.options.BatchSize, maxWait, c.options.Buffer)
}

// source yields one batch for each read of the response body. Set reuse only if the receiver
// copies each batch at once, because the next read then overwrites it.
func (c *Client) source(reuse bool) mpat.Pipeline[fie.FIE] {
	return mpat.From(mpat.SourceFunc[fie.FIE](func(ctx context.Context, emit func([]fie.FIE) error) error {
		if c.options.Duration > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeoutCause(ctx, c.options.Duration, errTimeIsUp)
			defer cancel()
		}
		err := (&capture{Client: c, id: newCaptureID(), emit: emit, reuse: reuse}).run(ctx)
		if errors.Is(err, errTimeIsUp) {
			return nil
		}
		return err
	}))
}

func (c *Client) address() string { return web.Redact(c.web.Endpoint) }
