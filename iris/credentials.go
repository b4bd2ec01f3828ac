package iris

import (
	"context"
	"errors"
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
	credentials renewable[credentials]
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
		d.credentials.discard(user)
		switch {
		case !renewed:
			renewed = true
		case known:
			return fmt.Errorf("the database dropped its new user at once: %w", retry.Temporary(err))
		default:
			return fmt.Errorf("the database refuses the credentials that Iris issued: %w", err)
		}
	}
}

func (d *database) user(ctx context.Context) (*credentials, error) {
	if user := d.credentials.current.Load(); user != nil && !user.renewAt.IsZero() && time.Now().After(user.renewAt) {
		d.credentials.discard(user)
	}
	return d.credentials.get(ctx, d.newUser)
}

func (d *database) newUser(ctx context.Context) (*credentials, error) {
	var answer struct {
		ClickHouse struct {
			BaseURL  string `json:"base_url"`
			Database string `json:"database"`
			Username string `json:"username"`
			Password string `json:"password"`
		} `json:"clickhouse"`
		Expires apiTime `json:"clickhouse_expiration_time"`
	}
	ask := func(parameters url.Values) error { return d.client.get(ctx, "users/me/services", parameters, &answer) }
	var err error
	if d.measurement != uuid.Nil {
		err = ask(url.Values{"measurement_uuid": {d.measurement.String()}})
	}
	// A superuser can read a table whose measurement is gone. Anyone else is then denied it.
	if d.measurement == uuid.Nil || web.HasStatus(err, http.StatusNotFound) {
		err = ask(nil)
	}
	if err != nil {
		return nil, fmt.Errorf("getting database credentials: %w", err)
	}
	given := answer.ClickHouse
	if given.BaseURL == "" || given.Username == "" {
		return nil, errors.New("this Iris deployment issues no database credentials")
	}
	user := &credentials{database: given.Database, username: given.Username, password: given.Password, issued: time.Now()}
	if user.endpoint, err = web.ParseEndpoint(given.BaseURL); err != nil {
		return nil, fmt.Errorf("the database address that Iris gave: %w", err)
	}
	// If our clock is so far ahead that they seem expired, they are used until refused.
	if lifetime := time.Until(answer.Expires.value); lifetime > 0 {
		user.renewAt = user.issued.Add(lifetime / 10 * 9)
	}
	return user, nil
}
