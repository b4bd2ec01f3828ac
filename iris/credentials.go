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
	// The proxy in front of Iris's ClickHouse learns of a new user about a second after the
	// API has issued it. Until then it answers 401, so the client polls.
	newUserPatience = 5 * time.Second
	newUserPoll     = 200 * time.Millisecond
)

// credentials are the login of one temporary user of Iris's ClickHouse.
type credentials struct {
	endpoint           *url.URL
	database           string
	username, password string
	issued, renewAt    time.Time   // renewAt is zero if the lifetime is unknown
	accepted           atomic.Bool // a request as this user has succeeded
}

// A database is Iris's ClickHouse, accessed as the temporary user that may read one
// measurement's tables.
type database struct {
	client      *Client
	measurement uuid.UUID // uuid.Nil for a table outside any measurement, which only a superuser can read
	credentials web.Renewable[credentials]
}

func (c *Client) database(measurement uuid.UUID) *database {
	d, _ := c.databases.LoadOrStore(measurement, &database{client: c, measurement: measurement})
	return d.(*database)
}

// asUser calls request with the current credentials, and handles status 401. The proxy answers
// 401 while it does not know a new user yet, and asUser then waits and tries again. It also
// answers 401 after the user has expired or the proxy has restarted, and asUser then renews
// the credentials, once.
func (d *database) asUser(ctx context.Context, request func(*credentials) error) error {
	for renewed := false; ; {
		user, err := d.user(ctx)
		if err != nil {
			return retry.Permanent(err) // the API client has already retried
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

// user returns the current credentials. It gets new ones if there are none, or if nine tenths
// of their lifetime have passed.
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
	// If the local clock is so far ahead that the credentials seem expired already, renewAt
	// stays zero and they are used until the proxy refuses them.
	if lifetime := time.Until(given.Expires); lifetime > 0 {
		user.renewAt = user.issued.Add(lifetime / 10 * 9)
	}
	return user, nil
}
