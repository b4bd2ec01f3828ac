package ripe

import "github.com/mpat-go/mpat/ripe/ripestat"

// Options configures a [Client]. The zero value works.
type Options = ripestat.Options

// The defaults of [Options].
const (
	DefaultEndpoint    = ripestat.DefaultEndpoint
	DefaultAttempts    = ripestat.DefaultAttempts
	DefaultRetryDelay  = ripestat.DefaultRetryDelay
	DefaultIdleTimeout = ripestat.DefaultIdleTimeout
)

// An ASError names the AS whose request made a query fail.
type ASError = ripestat.ASError

// Causes of an [ASError]. Match them with [errors.Is].
var (
	ErrMaintenance = ripestat.ErrMaintenance
	ErrNoSnapshot  = ripestat.ErrNoSnapshot
)

// OptionsFromEnv reads MPAT_RIPE_STAT_ENDPOINT.
func OptionsFromEnv() Options { return ripestat.OptionsFromEnv() }

// A Client makes queries to RIPEstat, whose results can be stored in tables. It is safe for
// concurrent use.
type Client struct{ stat *ripestat.Client }

// NewClient checks the options. It does not connect.
func NewClient(options Options) (*Client, error) {
	stat, err := ripestat.NewClient(options)
	if err != nil {
		return nil, err
	}
	return &Client{stat}, nil
}
