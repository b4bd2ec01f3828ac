package iris

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/mpat-go/mpat/internal/retry"
	"github.com/mpat-go/mpat/internal/web"
)

const (
	// The proxy hears of a new user about a second late.
	newUserPatience = 5 * time.Second
	newUserPoll     = 200 * time.Millisecond
)

// credentials are one temporary user of Iris's ClickHouse.
type credentials struct {
	endpoint           *url.URL
	database           string
	username, password string
	issued, renewAt    time.Time   // renewAt is zero if the lifetime is unknown
	accepted           atomic.Bool // the proxy has known this user
}

// A database is Iris's ClickHouse as the user for one measurement sees it.
type database struct {
	client      *Client
	measurement uuid.UUID // nil for none, which serves only a superuser
	credentials web.Renewable[credentials]
}

func (c *Client) database(measurement uuid.UUID) *database {
	d, _ := c.databases.LoadOrStore(measurement, &database{client: c, measurement: measurement})
	return d.(*database)
}

// asUser makes a request that the proxy answers with 401 until it knows the user,
// and again once the user has expired or the proxy has restarted.
func (d *database) asUser(ctx context.Context, request func(*credentials) error) error {
	for renewed := false; ; {
		user, err := d.user(ctx)
		if err != nil {
			return retry.Permanent(err) // it has had its own retries
		}
		known := user.accepted.Load()
		err = request(user)
		if !web.HasStatus(err, http.StatusUnauthorized) {
			return err
		}
		if !known && time.Since(user.issued) < newUserPatience {
			select {
			case <-time.After(newUserPoll):
				continue
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		d.credentials.Discard(user)
		switch {
		case !renewed:
			renewed = true
		case known:
			return fmt.Errorf("the database accepted the renewed credentials and then refused them: %w", retry.Temporary(err))
		default:
			return fmt.Errorf("the database refuses the credentials that Iris issued: %w", err)
		}
	}
}

func (d *database) user(ctx context.Context) (*credentials, error) {
	if user := d.credentials.Current(); user != nil && !user.renewAt.IsZero() && time.Now().After(user.renewAt) {
		d.credentials.Discard(user)
	}
	return d.credentials.Get(ctx, d.newUser)
}

func (d *database) newUser(ctx context.Context) (*credentials, error) {
	given, err := d.client.api.Credentials(ctx, d.measurement)
	if err != nil {
		return nil, err
	}
	user := &credentials{database: given.Database, username: given.Username, password: given.Password, issued: time.Now()}
	if user.endpoint, err = web.ParseEndpoint(given.URL); err != nil {
		return nil, fmt.Errorf("the database address that Iris gave: %w", err)
	}
	// If our clock is so far ahead that they seem expired, they are used until refused.
	if lifetime := time.Until(given.Expires); lifetime > 0 {
		user.renewAt = user.issued.Add(lifetime / 10 * 9)
	}
	return user, nil
}
